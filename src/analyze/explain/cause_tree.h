/*
 * The third stage of an explanation: the largest causes of a stall, and the threads that lead to
 * them. It owns all its data, and everything that is said of the stall is rendered from it.
 */
#pragma once

#include "actor.h"
#include "attribution.h"
#include "connections.h"

/* The victim, or a thread for which its parent waited. Only those of the chain have stacks. */
struct tree_thread {
	uint32_t parent;	       /* an index; NO_INDEX for the victim */
	enum edge_basis basis;	       /* how it is known that the parent waited for it */
	uint64_t ns;		       /* for how long the parent did */
	struct interval hull, longest; /* around all the pieces of that time, and the longest one */
	struct actor actor;
	const struct wait_reason *wait; /* in the chain: what it waited on in turn, or NULL */
};

/* The limit that throttled a thread. It is not known if `cgroup` is NULL. */
struct cause_limit {
	const char *cgroup; /* the start of its name */
	uint64_t quota_ns, period_ns;
	struct actor spender; /* the thread that used most of it */
	uint64_t spender_ns, spent_ns;
};

struct cause {
	const struct cause_type *type;
	uint32_t thread; /* the index of the one whose time this was */
	uint64_t ns;
	struct interval hull, longest; /* as in struct tree_thread */
	size_t activity_count;	       /* in how many runs or waits */
	bool is_alike;		       /* it counts together with the main cause */
	uint32_t cpu;
	struct actor actor, other; /* that thread, and one that the cause names */
	/* At most one of these is set, and is its detail. */
	const char *name; /* of an interrupt's handler, or a kernel function */
	const struct wait_reason *wait;
	const char *file; /* whose pages it waited for, or NULL */
	struct cause_connection connection;
	struct cause_limit limit;
	uint64_t memory_limit_bytes; /* of the cgroup that made it reclaim, or 0 */
};

/* What a cause's type may look at to complete it. */
struct cause_scene {
	const struct evidence *evidence;
	const struct share *share;
	struct pool *pool;
};

#define OTHER_CAUSES_MAX 4

/* All zeros is an empty one. It may be moved by assignment. */
struct cause_tree {
	/* First the chain, which leads from the victim to the main cause and is never empty. */
	VEC(struct tree_thread) threads;
	size_t chain_length;
	struct cause cause;
	/* The main cause together with those like it, such as the other workers of a pool. */
	uint64_t alike_ns;
	size_t alike_count;    /* of their culprits */
	uint64_t stretched_ns; /* if it is work: for how long other threads kept it off its CPU */
	struct cause others[OTHER_CAUSES_MAX]; /* the next largest, without stacks */
	size_t other_count;
	uint64_t use_ns[USE_END]; /* the victim's own time */
	struct pool pool;
};

/* False if memory ran out. */
bool cause_tree_build(struct cause_tree *tree, const struct attribution *attribution,
		      const struct evidence *evidence);
void cause_tree_clear(struct cause_tree *tree);
/* The first thread of the chain that waited for a lock, or NULL. */
const struct tree_thread *cause_tree_lock_waiter(const struct cause_tree *tree);
/* The same for the same main cause, whatever the ids, addresses and times, and on any machine. */
uint64_t cause_tree_fingerprint(const struct cause_tree *tree);

static inline const struct actor *cause_root(const struct cause *cause)
{
	return cause->type->other_role == OTHER_IS_MENTIONED ? &cause->actor : &cause->other;
}

static inline const char *cause_detail(const struct cause *cause)
{
	return cause->wait ? cause->wait->what : cause->name;
}
