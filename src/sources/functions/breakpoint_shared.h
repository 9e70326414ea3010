/* How a program that runs at a breakpoint knows which one it is. */
#pragma once

#include <linux/types.h>

#define BREAKPOINT_PLACE_BITS 12
#define BREAKPOINT_IS_RETURN (1ULL << 63)

/*
 * The cookie tells the event, and the address's place within its page tells the rest, since that is
 * the same in the file. A return probe sees another address, and so has an event to itself.
 */
static inline __u64 breakpoint_key(__u64 cookie, __u64 address)
{
	return cookie & BREAKPOINT_IS_RETURN
		       ? cookie
		       : cookie | (address & ((1U << BREAKPOINT_PLACE_BITS) - 1));
}
