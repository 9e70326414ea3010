/* A thread as a finding shows it. The finding owns its memory, so no file need stay open. */
#pragma once

#include "code_site.h"
#include "name_table.h"

/* Owns copies. One that fails gives NULL and sets `failed`. All zeros is an empty one. */
struct pool {
	struct name_table texts;
	VEC(void *) blocks;
	bool failed;
};

/* Accepts NULL. Equal texts are stored once. */
const char *pool_text(struct pool *pool, const char *text);
void pool_clear(struct pool *pool);

/* What is not known is ID_UNKNOWN or NULL. */
struct actor {
	uint32_t pid, tid;
	uint32_t inner_pid; /* in its pid namespace; 0 if that is the host's */
	const char *comm, *process;
	struct recorded_cgroup cgroup;
	const char *name;     /* that its runtime has for it */
	const char *no_names; /* why some of its frames have none, and what to do about it */
	bool is_real_time;    /* known only of one that took a CPU from another */
	/* Where it was, as in struct code_site. */
	const char *function, *caller, *steady_function;
	const char *file;
	uint32_t line;
	const char *source; /* to follow the function's name, as in struct source_text */
	struct frame_list stack;
};

/* Who had this id at that time. */
struct actor actor_at(struct pool *pool, const struct state *state, uint32_t tid, uint64_t time_ns);
void actor_locate(struct actor *actor, struct pool *pool, const struct state *state,
		  struct code_site site);
