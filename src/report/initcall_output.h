/* Writes the initcalls, for `top`. */
#pragma once

#include "initcalls.h"
#include "reports.h"

void show_initcalls_text(const struct initcalls *initcalls, uint64_t rows);
/* As a member of the open object. */
void show_initcalls_json(struct json *json, const struct initcalls *initcalls, uint64_t rows);
