/*
 * A review explains a snapshot's new stalls, for the journal. Stalls that take no snapshot are
 * reviewed in a trial one, in memory, which is stored only if it shows a new cause. This keeps what
 * the next review must know, and limits what trials cost.
 */
#pragma once

#include "kinds.h"

#define SUPPRESSED_STALLS_MAX 64
#define KEPT_TRIALS_MAX 32

/* All zeros is an empty one. */
struct review_plan {
	/* Those that took no snapshot, since the last one began. */
	struct stall stalls[SUPPRESSED_STALLS_MAX];
	struct stall_owner {
		uint32_t uid;
		bool may_keep_trial;
	} owners[SUPPRESSED_STALLS_MAX];
	size_t count;

	uint64_t last_stall_ns, reviewed_until_ns;
	uint64_t spent_until_ns; /* until when earlier trials have used up their allowance */
	struct kept_trial {
		uint32_t uid;
		uint64_t time_ns;
	} kept[KEPT_TRIALS_MAX]; /* the latest first */
};

/* `cooldown_ns` is 0 if the user's next snapshot is sure to come, so that no trial need be kept. */
void review_plan_add(struct review_plan *plan, const struct stall *stall, uint32_t uid,
		     uint64_t cooldown_ns, uint64_t now_ns);
/* Whether a snapshot may hold a stall that has not been reviewed. */
bool review_is_needed(const struct review_plan *plan);
/* Stalls that had ended by then have been. */
uint64_t review_since_ns(const struct review_plan *plan);
/* The earliest time for the next trial. */
uint64_t review_next_trial_ns(const struct review_plan *plan);
void review_plan_charge(struct review_plan *plan, uint64_t cpu_ns, uint64_t now_ns);
void review_plan_note_kept(struct review_plan *plan, uint32_t uid, uint64_t now_ns);
/* When the last trial was stored for this user, or 0. */
uint64_t review_last_kept_ns(const struct review_plan *plan, uint32_t uid);
/* Whose trigger a stall was, or NULL. */
const struct stall_owner *review_plan_owner(const struct review_plan *plan,
					    const struct stall *stall);
