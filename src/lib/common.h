/*
 * What all the library's files share. Their code may run in a signal handler, inside malloc(), or
 * before libc is ready. So it takes no lock, and calls nothing but string functions, the vDSO and
 * syscall(), which unlike open() and close() is no cancellation point.
 */
#pragma once

#include "app_layout.h"
#include "host_cpu.h"
#include "lookback.h"
#include "page_protocol.h"

#include <sys/syscall.h>
#include <unistd.h>

/* For what one file offers to another. In the static library, it meets the program's own names. */
#define PRIVATE(name) __asm__("lookback_" #name "_") __attribute__((visibility("hidden")))

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define ADD(place, value) __atomic_fetch_add(&(place), value, __ATOMIC_RELAXED)
#define SWAP_IF(place, expected, value)                                                      \
	({                                                                                   \
		__typeof__(place) seen = (expected);                                         \
		__atomic_compare_exchange_n(&(place), &seen, value, false, __ATOMIC_SEQ_CST, \
					    __ATOMIC_SEQ_CST);                               \
	})
#define likely(condition) __builtin_expect(!!(condition), 1)
#define COLD __attribute__((cold, noinline))
#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL
