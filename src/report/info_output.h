/* Writes what a snapshot holds and what it lost, for `info`. */
#pragma once

#include "reports.h"

/* Reads to the end, so that the figures are those of what is really there. */
int show_info(struct reader *reader, const char *path, bool is_json, struct error *err);
