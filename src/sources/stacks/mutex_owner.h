/* Reads who holds the pthread mutex for which a thread waits, from the mutex itself. */
#pragma once

#include "thread_look.h"

/* The host's id of that thread; 0 unless this is surely such a wait. It may block. */
uint32_t mutex_owner(const struct thread_look *look);
