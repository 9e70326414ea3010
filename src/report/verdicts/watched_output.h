/* Says what a recorder was watching for and what it was not, for when it has found no stall. */
#pragma once

#include "reader.h"

/* `state` has the profiles and the services. */
void show_watched(const struct summary *summary, const struct state *state);
