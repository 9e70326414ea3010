/* Decides which of the things that fire get a snapshot, and when. */
#pragma once

#include "saver.h"

/* For a trigger that is no user's doing, such as a slow device. */
#define NO_USER ID_UNKNOWN

struct trigger {
	uint32_t uid;
	const char *reason;	   /* from lookback_trigger() or an event; NULL with a stall */
	const struct stall *stall; /* NULL with a reason */
	const char *comm;	   /* of the stall's thread, or NULL */
	bool has_inner_tid;	   /* the stall's tid is as the program knows it */
	/* For a repeat: when it was first due. It is dropped if a snapshot has been taken since. */
	uint64_t first_due_ns;
	/* An open stall is over, and so fires only if it has had a snapshot while it lasted. */
	bool has_ended;
	bool is_event;
};

struct triggers_listener {
	/* Has a snapshot taken. Returns false if too many are under way already. */
	bool (*save)(void *context, const struct save_request *request);
	/* Has a trial taken if any is needed (see review_plan.h). Returns when to try again, or 0.
	 */
	uint64_t (*try_trial)(void *context, uint64_t now_ns);
	void *context;
};

int triggers_new(const struct recorder_parts *parts, struct triggers_listener listener,
		 struct triggers **ret, struct error *err);
void triggers_free(struct triggers *triggers);
DEFINE_AUTO(struct triggers *, triggers_free)

/*
 * Each user has a cooldown of their own, so that none can hide another's stall. A stall that gets a
 * snapshot while it is open gets another at its end, which shows who ended it. False if suppressed.
 */
bool triggers_fire(struct triggers *triggers, const struct trigger *trigger);
/* Saves at once what was waiting for --after. */
void triggers_flush(struct triggers *triggers);

struct trigger_counts {
	uint64_t fired, suppressed;
	uint64_t stalls[LATENCY_KIND_END], events, programs; /* these add up to `fired` */
};

struct trigger_counts triggers_count(const struct triggers *triggers);
