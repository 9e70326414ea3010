/* Says why each stall in a snapshot happened. */
#pragma once

#include "cause_tree.h"
#include "stalls.h"

/* Why a whole snapshot cannot say what any thread was doing. */
enum history_fault {
	HISTORY_IS_SOUND,
	HISTORY_IS_DAMAGED,
	HISTORY_NEEDED_ROOT,
	HISTORY_WAS_REFUSED, /* for a reason that the snapshot's notices give */
	HISTORY_WAS_NOT_RECORDED,
};

/* It owns all its data, and may be moved by assignment. */
struct explanation {
	struct found_stall found;
	uint64_t id;
	struct cause_tree tree;
	const char *path; /* of its snapshot */
	uint64_t wall_ns; /* of its start; 0 if that is not known */
	enum history_fault fault;
	uint64_t missing_ns;	      /* of the stall, from before the history */
	uint64_t memory_needed_bytes; /* for the history to cover it; 0 if no size would */
	bool is_lower_bound; /* its duration, since it had not ended or was found by a late tick */
	bool is_outside_scope; /* the root, which is why it has no stack */
	/* Of a request whose thread's wait was a long poll, or may yet prove to be one: */
	bool is_like_long_poll;
	uint64_t wait_returns[2]; /* the innermost return addresses in the program's own code */
};

static inline uint64_t known_ns(const struct explanation *explanation)
{
	return explanation->found.stall.duration_ns - explanation->missing_ns;
}

/*
 * Whether it belongs in a journal or a summary. A long poll does not, and nor does what had only
 * just crossed its threshold when the snapshot was taken for another reason: a later one has it.
 */
bool explanation_is_a_stall(const struct explanation *explanation);

/* It too owns all its data. */
struct crash {
	struct actor actor;
	uint64_t time_ns, wall_ns;
	int signal;
	const char *path; /* of its snapshot */
	struct pool pool;
};

/* All zeros is an empty one. */
struct findings {
	VEC(struct explanation) stalls; /* longest first */
	VEC(struct crash) crashes;
	size_t left_out; /* about how many more were over their thresholds, but shorter */
};

/* Explains one interval if that is given, and else finds the stalls. The findings may outlive the
 * reader. */
int explain(struct reader *reader, const struct stall *interval, struct findings *findings,
	    struct error *err);
/* The same for a choice of the stalls. */
int explain_chosen(struct reader *reader, const struct stall_choice *choice,
		   struct findings *findings, struct error *err);
/* Drops the stalls whose victim has proved to be elsewhere; see place_is_called(). */
void findings_keep_container(struct findings *findings, const char *name);
void findings_clear(struct findings *findings);
