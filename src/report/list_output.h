/* Writes a line for each snapshot in a folder, oldest first, for `list`. */
#pragma once

#include "reports.h"

int show_list(const char *dir, bool must_exist, bool is_json, struct error *err);
