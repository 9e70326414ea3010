/* Tells a thread that holds a long poll from one that sleeps or waits for a lock. */
#pragma once

#include "evidence.h"

/*
 * The stack of its thread's wait on a futex, if that may be a long poll's; else NULL. The recorder
 * has seen how the wait ended, if it has. The stack rules out what is plainly a sleep or a lock.
 */
const struct stack *long_poll_stack(const struct evidence *evidence,
				    const struct slow_request *request);
