/* What each CPU was doing when the history ends. */
#pragma once

#include "actor.h"
#include "reader.h"

struct last_moment {
	uint32_t cpu;
	struct actor actor;  /* with the stack of the CPU's last sample, if that is of this task */
	uint64_t sample_ns;  /* when that was taken */
	uint64_t since_ns;   /* when it got the CPU; 0 if that was before the history */
	uint64_t seen_ns;    /* the CPU's last event */
	uint64_t end_ns;     /* up to when its events are known */
	uint64_t unknown_ns; /* how much longer those of other CPUs are */
	const char *event;   /* the last of -e while it had the CPU, or NULL */
	uint64_t event_ns;
};

/* It owns all its data. All zeros is an empty one. */
struct last_moments {
	VEC(struct last_moment) cpus; /* by number */
	struct pool pool;
};

int last_moments_find(struct reader *reader, struct last_moments *moments, struct error *err);
void last_moments_clear(struct last_moments *moments);
