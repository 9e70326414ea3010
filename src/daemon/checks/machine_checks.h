/* Finds out what works on this machine, by a short recording with stacks of this process alone. */
#pragma once

#include <stdbool.h>

/* Shows the results, and returns false if a check has failed. `persist_dir` may be NULL. */
bool check_machine(const char *dir, const char *persist_dir, bool is_json);
