/* Reads from a program's lock which thread holds it. It may block, so only workers do it. */
#pragma once

#include "thread_look.h"

/* For a thread in the system call futex. 0 if that is no lock with an owner. It adds to the flags
 * of its stack what kind of lock it is. */
uint32_t futex_owner(const struct thread_look *look, uint16_t *stack_flags);
/* The host's id for a thread of the same process, which knows itself by this one; or 0. */
uint32_t futex_owner_on_host(const struct thread_look *look, uint32_t inner_tid);
