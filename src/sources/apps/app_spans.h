/* The spans that running programs have open. It reads other users' files, so only workers do it. */
#pragma once

#include "rules.h"
#include "state_record.h"

#define WATCHED_RINGS_MAX 4096

struct watched_ring {
	int fd;
	uint32_t pid, uid;
	uint64_t id;
};

/* All zeros is an empty one. */
struct watched_rings {
	VEC(struct watched_ring) rings;
	uint64_t pruned_ns;
};

/* `pid` and `uid` are those of the ring's announcer, as the kernel reports them. */
void watched_rings_add(struct watched_rings *watched, int folder_fd, uint64_t ring_id, uint32_t pid,
		       uint32_t uid);

/* The stall's tid is the one that the program reports, from its own pid namespace. */
typedef void (*open_span_visitor)(void *context, const struct stall *stall, uint32_t uid);

/* Visits the spans that have been open for at least `least_ns`. */
void watched_rings_visit(struct watched_rings *watched, uint64_t least_ns, open_span_visitor visit,
			 void *context);
