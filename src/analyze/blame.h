/*
 * Divides a thread's time among its causes. A wait that another thread ended is that thread's time
 * in turn, so the result is a tree of threads, each with what it did itself.
 */
#pragma once

#include "causes.h"
#include "evidence.h"
#include "idmap.h"

/* Many pieces of time, and the longest of them. */
struct pieces {
	uint64_t ns, longest_ns;
	struct interval hull;
	struct segment segment; /* of the longest */
	const struct clue *clue;
};

/* A thread for which its parent waited. The first is the victim. */
struct link {
	uint32_t parent, tid;
	struct pieces waits; /* the parent's */
	const struct wait_reason *reason;
};

/* What a link's thread did itself. */
struct share {
	uint32_t link, depth;
	enum cause_kind kind;
	uint32_t culprit; /* who had the CPU or the mutex instead, or ID_UNKNOWN */
	int culprit_prio;
	struct pieces pieces;
};

/* The victim's own time. */
struct split {
	uint64_t running_ns, runnable_ns, blocked_ns, interrupted_ns, unknown_ns;
};

/* Start with the first three members. */
struct blame {
	const struct timeline *timeline;
	const struct evidence *evidence;
	struct interval history;
	VEC(struct link) links;
	VEC(struct share) shares;
	struct idmap link_by_key, share_by_key;
	struct split split;
	bool failed;
};

/* False if memory ran out. */
bool blame_thread(struct blame *blame, uint32_t tid, struct interval time);
void blame_clear(struct blame *blame);
