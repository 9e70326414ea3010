/*
 * The second stage of an explanation. It divides a stall's time among the providers' claims, by
 * their precedence, and follows each edge to divide the other thread's time in the same way.
 */
#pragma once

#include "idmap.h"
#include "provider.h"
#include "resumed_waits.h"

/* The most edges that are followed from the stall's own subject. */
#define CHAIN_MAX 32

/*
 * All the pieces of one thread's time that have the same cause, or the same edge. An edge is the
 * parent of the shares of the thread to which it leads, and their times add up to its own.
 */
struct share {
	uint32_t parent; /* an index; NO_INDEX for the first share, which is the whole stall */
	unsigned depth;	 /* that of its stretches */
	uint64_t ns;
	struct interval hull;  /* from the start of its first piece to the end of its last */
	size_t activity_count; /* in how many runs or waits its pieces lie */
	/* Its longest piece, and the activity in which that lay. */
	struct claim claim;
	struct segment segment;
};

/* It borrows from the evidence. All zeros is an empty one. */
struct attribution {
	enum subject subject;
	VEC(struct share) shares; /* each comes after its parent */
	struct idmap share_by_key;
	uint64_t use_ns[USE_END];
	struct resumed_waits resumed[CHAIN_MAX + 1]; /* by depth */
	bool failed;
};

/* False if memory ran out. */
bool attribute(struct attribution *attribution, const struct evidence *evidence,
	       const struct stall *stall, enum subject subject);
/* The time in which the stall's own thread had the request counts as that thread's, with no edge.
 */
bool attribute_request(struct attribution *attribution, const struct evidence *evidence,
		       const struct slow_request *request);
void attribution_clear(struct attribution *attribution);
