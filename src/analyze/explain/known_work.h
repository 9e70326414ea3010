/* Ways of using a CPU that a function's name alone would not give away. */
#pragma once

#include "waits.h"

extern const struct wait_reason yielding_work;

/* What most of the thread's stacks in this time show it doing, or NULL. */
const struct wait_reason *known_work(const struct evidence *evidence, uint32_t tid,
				     struct interval time);
