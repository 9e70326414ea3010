/* Burns CPU time in a function whose name a test knows. */
#pragma once

#include <time.h>

static inline long long clock_read_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

#define DEFINE_SPIN(name)                                                                 \
	void name(long ms);                                                               \
	__attribute__((noinline)) void name(long ms)                                      \
	{                                                                                 \
		long long end_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + ms * 1000000; \
		while (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)                   \
			for (volatile int i = 0; i < 100000; i++)                         \
				continue;                                                 \
	}
