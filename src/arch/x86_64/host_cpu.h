/* The instructions that liblookback needs. They must be safe in a signal handler. */
#pragma once

#include <cpuid.h>
#include <stddef.h>
#include <stdint.h>

#define CACHE_LINE_BYTES 64
#define MACHINE_PAGE_MAX_BYTES 4096

/* The cycle counter, and the name that the kernel's clock source has when it uses that counter. */
#define read_ticks() __builtin_ia32_rdtsc()
#define TICKS_CLOCK_SOURCE "tsc"
#define READING_MAX_TICKS 600
/* For a loop that waits for another CPU. */
#define relax() __builtin_ia32_pause()
#define prefetch_for_writing(address) __asm__ volatile("prefetchw %0" ::"m"(*(address)))

/* Returns once these bytes are in memory, which matters if that is persistent. */
static __attribute__((noinline, unused)) void caches_flush(const void *data, size_t size)
{
	static enum { UNKNOWN, EVICTS, KEEPS } chosen;
	if (!__atomic_load_n(&chosen, __ATOMIC_RELAXED)) {
		unsigned a, b = 0, c, d;
		__get_cpuid_count(7, 0, &a, &b, &c, &d);
		__atomic_store_n(&chosen, b & bit_CLWB ? KEEPS : EVICTS, __ATOMIC_RELAXED);
	}
	int keeps = __atomic_load_n(&chosen, __ATOMIC_RELAXED) == KEEPS;
	for (const char *line = (const char *)data - (uintptr_t)data % CACHE_LINE_BYTES;
	     line < (const char *)data + size; line += CACHE_LINE_BYTES) {
		if (keeps)
			__asm__ volatile("clwb %0" ::"m"(*line) : "memory");
		else
			__asm__ volatile("clflush %0" ::"m"(*line) : "memory");
	}
	__asm__ volatile("sfence" ::: "memory");
}
