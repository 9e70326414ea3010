/* Lets liblookback build for an architecture that has no folder. It reads the kernel's clock. */
#pragma once

#define CACHE_LINE_BYTES 64

#define read_ticks() 0ULL
#define TICKS_CLOCK_SOURCE ""
#define relax() ((void)0)
#define prefetch_for_writing(address) __builtin_prefetch(address, 1)
#define caches_flush(data, size) ((void)(data), (void)(size))
