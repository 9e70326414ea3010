/* Lets liblookback build for an architecture that has no folder. It reads the kernel's clock. */
#pragma once

#define CACHE_LINE_BYTES 64
#define MACHINE_PAGE_MAX_BYTES 65536

#define read_ticks() 0ULL
#define TICKS_CLOCK_SOURCE ""
#define READING_MAX_TICKS 0
#define relax() ((void)0)
#define prefetch_for_writing(address) __builtin_prefetch(address, 1)
#define caches_flush(data, size) ((void)(data), (void)(size))
