/* Scope-owned resources, and the few macros that every file wants. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define ROUND_UP(value, step) (((value) + (step)-1) / (step) * (step))

/* Makes AUTO(destructor) available for variables of the pointer type `type`. */
#define DEFINE_AUTO(type, destructor)                                       \
	static inline void destructor##_at_exit(__typeof__(type) *variable) \
	{                                                                   \
		if (*variable)                                              \
			destructor(*variable);                              \
	}

#define AUTO(destructor) __attribute__((cleanup(destructor##_at_exit)))
/* For a struct held by value, whose destructor takes its address. */
#define AUTO_VALUE(destructor) __attribute__((cleanup(destructor)))
#define AUTO_FREE __attribute__((cleanup(free_at_exit)))
#define AUTO_CLOSE __attribute__((cleanup(close_fd)))

/* Hands a pointer or a descriptor over to a new owner. */
#define TAKE(variable)                                   \
	({                                               \
		__typeof__(variable) taken = (variable); \
		(variable) = NULL;                       \
		taken;                                   \
	})

static inline int take_fd(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}

static inline void free_at_exit(void *variable)
{
	free(*(void **)variable);
}

/* Closes *fd unless it is negative, and keeps errno. */
static inline void close_fd(int *fd)
{
	int saved = errno;
	if (*fd >= 0)
		close(take_fd(fd));
	errno = saved;
}
