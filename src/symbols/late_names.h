/* Names, on the machine that reads a snapshot, what the one that recorded it could not. */
#pragma once

#include "state.h"

/* Appends the records of the symbols and lines that debug files here have for those addresses. */
void late_names_find(const struct state *state, struct bytes *records);
