/* The instructions that liblookback needs. They must be safe in a signal handler. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/auxv.h>

#define CACHE_LINE_BYTES 64
#define MACHINE_PAGE_MAX_BYTES 65536

#define read_system_register(name)                               \
	({                                                       \
		uint64_t value;                                  \
		__asm__ volatile("mrs %0, " name : "=r"(value)); \
		value;                                           \
	})

/* The generic timer, and the name that the kernel's clock source has when it uses that timer. */
#define read_ticks() read_system_register("cntvct_el0")
#define TICKS_CLOCK_SOURCE "arch_sys_counter"
/* A quarter of a microsecond. The timer runs at anything from 19 MHz to 1 GHz. */
#define READING_MAX_TICKS (read_system_register("cntfrq_el0") / 4000000 + 1)
/* For a loop that waits for another CPU. */
#define relax() __asm__ volatile("yield")
#define prefetch_for_writing(address) __builtin_prefetch(address, 1)

/* Returns once these bytes are in memory, which matters if that is persistent. */
static __attribute__((noinline, unused)) void caches_flush(const void *data, size_t size)
{
	int reaches_persistence = (getauxval(AT_HWCAP) & HWCAP_DCPOP) != 0;
	for (const char *line = (const char *)data - (uintptr_t)data % CACHE_LINE_BYTES;
	     line < (const char *)data + size; line += CACHE_LINE_BYTES) {
		/* The first is `dc cvap`, which the assembler takes only for newer processors. */
		if (reaches_persistence)
			__asm__ volatile("sys #3, c7, c12, #1, %0" ::"r"(line) : "memory");
		else
			__asm__ volatile("dc cvac, %0" ::"r"(line) : "memory");
	}
	__asm__ volatile("dsb sy" ::: "memory");
}
