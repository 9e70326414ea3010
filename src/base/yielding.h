/*
 * Lets a worker run only while a CPU has nothing else to do. The kernel would otherwise give it
 * whole time slices, each of which delays some server's request by milliseconds.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * For a process with one thread, and with CAP_SYS_NICE. It yields until it ends, or until it has
 * been kept from a CPU for 10 ms. It goes on as it is where it could not come back.
 */
void yielding_begin(void);
bool is_yielding(void);
/* For a child that has inherited it; 0 is the caller. */
void yielding_end(pid_t pid);
