/* The kernel that we run on, as a recovery sees it. */
#pragma once

#include "pins.h"
#include "recovery_input.h"
#include "seed.h"

static const struct running_machine this_machine = {.visit_pinned = pins_visit_pages,
						    .read_tasks = seed_tasks};
