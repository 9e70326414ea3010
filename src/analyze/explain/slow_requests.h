/* The slow requests and late event loops of one snapshot, and which of them are one stall. */
#pragma once

#include "request.h"
#include "timeline.h"

struct slow_request {
	struct stall stall; /* its thread is the one that had it longest */
	struct request_facts facts;
	struct endpoint_text upstream;
	uint64_t service_key;
	uint32_t last_tid; /* which answered it */
	uint32_t stretch;  /* of time: requests in different ones do not overlap. NO_INDEX if it is
			      held */
	uint32_t leader;   /* once grouped: the index of the one that stands for its stall */
	/* Of a leader, about its whole group: */
	uint32_t victims; /* those that waited for the stall to end, perhaps itself too */
	uint64_t first_start_ns, last_end_ns; /* of its requests. The first is 0 if it has none */
	bool has_breach;
};

typedef VEC(struct slow_request) slow_requests;

/* Takes an event of a kind that has services. False if memory ran out. */
bool slow_requests_add(slow_requests *all, const struct event *event);
/* Each snapshot gives the open ones a record, and they get another when they end. This leaves the
 * last of each, in the order of their starts. `end_ns` is the recording's. */
void slow_requests_keep_last(slow_requests *all, uint64_t end_ns);
/* Does that, and groups them. Within a stretch, the longest come first. */
void slow_requests_group(slow_requests *all, uint64_t end_ns);

/* The request that this one's call to an upstream became there, or NULL. */
const struct slow_request *slow_requests_upstream(const slow_requests *all,
						  const struct slow_request *caller);

static inline bool request_is_held(const struct slow_request *request)
{
	return request->facts.detail.flags & REQUEST_IS_HELD;
}

/* The time in which it had yet to be read. */
static inline uint64_t request_queued_ns(const struct slow_request *request)
{
	return request->facts.detail.read_ns - request->stall.start_ns;
}

static inline bool request_was_queued(const struct slow_request *request)
{
	return 2 * request_queued_ns(request) > request->stall.duration_ns;
}
