#include "slow_requests.h"

#include "units.h"

#include <stdio.h>

/* An open one's record was written for an earlier snapshot if it is older than this. */
#define OPEN_RECORD_AGE_MAX_NS (500 * NS_PER_MS)
/* The victims of one stall end within this long of each other, or a tenth of the stall. */
#define RELEASE_GAP_NS (20 * NS_PER_MS)
/* Only so many of the longest groups at one time take members, which keeps the work linear. */
#define LEADERS_MAX 128

bool slow_requests_add(slow_requests *all, const struct event *event)
{
	const struct occurrence *what = &event->occurrence;
	struct interval time = occurrence_time(event);
	struct slow_request new = {
		.facts = event_request(event), .service_key = what->key, .last_tid = what->tid};
	const struct request_detail *detail = &new.facts.detail;
	bool is_mostly_answered =
		time.end_ns - detail->resume_ns > detail->aside_ns - time.start_ns;
	new.stall = (struct stall){.kind = what->kind,
				   .pid = what->pid,
				   .tid = is_mostly_answered ? what->tid : detail->reader_tid,
				   .start_ns = time.start_ns,
				   .duration_ns = what->duration_ns,
				   .is_open = detail->outcome == REQUEST_OPEN};
	snprintf(new.stall.name, sizeof(new.stall.name), "%s", what->name);
	new.upstream = endpoint_text(&detail->upstream);
	return vec_push(all, new);
}

static int by_identity_then_longest(const void *left, const void *right)
{
	const struct slow_request *a = left, *b = right;
	return COMPARE(a->stall.start_ns, b->stall.start_ns)			    ?:
	       COMPARE(a->service_key, b->service_key)				    ?:
	       COMPARE(a->facts.detail.connection, b->facts.detail.connection) ?:
	       COMPARE(a->stall.is_open, b->stall.is_open)			    ?:
	       COMPARE(b->stall.duration_ns, a->stall.duration_ns);
}

static bool is_same(const struct slow_request *a, const struct slow_request *b)
{
	return a->stall.start_ns == b->stall.start_ns && a->service_key == b->service_key &&
	       a->facts.detail.connection == b->facts.detail.connection;
}

void slow_requests_keep_last(slow_requests *all, uint64_t end_ns)
{
	vec_sort(all, by_identity_then_longest);
	size_t kept = 0;
	vec_each(each, all)
		if (!(kept && is_same(&all->items[kept - 1], each)) &&
		    !(each->stall.is_open &&
		      stall_time(&each->stall).end_ns + OPEN_RECORD_AGE_MAX_NS < end_ns))
			all->items[kept++] = *each;
	all->count = kept;
}

/*
 * A request tells more than its loop, and the one that was being worked on more than those that
 * queued behind it. So it leads even where their times are a little longer.
 */
static uint64_t weight_of(const struct slow_request *request)
{
	bool leads = request->stall.kind != LATENCY_LOOP &&
		     request->stall.duration_ns >= request->facts.detail.threshold_ns;
	return request->stall.duration_ns / 4 * (!leads ? 2 : request_was_queued(request) ? 3 : 4);
}

static int weightiest_first(const void *left, const void *right)
{
	return COMPARE(weight_of(right), weight_of(left)) ?: by_identity_then_longest(left, right);
}

static bool belongs_to(const struct slow_request *member, const struct slow_request *leader)
{
	struct interval own = stall_time(&member->stall), led = stall_time(&leader->stall);
	uint64_t gap_ns = GREATER(RELEASE_GAP_NS, length_of(led) / 10);
	if (request_is_held(member) || request_is_held(leader) ||
	    2 * length_of(overlap_of(own, (struct interval){led.start_ns, leader->last_end_ns})) <
		    LESSER(length_of(own), length_of(led)))
		return false;
	bool ends_with_it =
		own.end_ns + gap_ns >= led.end_ns && own.end_ns <= leader->last_end_ns + gap_ns;
	bool has_same_upstream = strcmp(member->upstream.text, leader->upstream.text) == 0;
	if (member->stall.tid == leader->stall.tid && !*member->upstream.text && has_same_upstream)
		return true;
	return member->service_key == leader->service_key && ends_with_it && has_same_upstream;
}

static void join(struct slow_request *leader, const struct slow_request *member)
{
	const struct request_detail *detail = &member->facts.detail;
	leader->has_breach |= member->stall.duration_ns >= detail->threshold_ns;
	if (member->stall.kind == LATENCY_LOOP)
		return;
	leader->first_start_ns =
		LESSER(leader->first_start_ns ?: UINT64_MAX, member->stall.start_ns);
	leader->last_end_ns = GREATER(leader->last_end_ns, stall_time(&member->stall).end_ns);
	bool is_ahead = member == leader ||
			(request_was_queued(leader) && member->stall.tid == leader->stall.tid);
	leader->victims += !is_ahead || request_was_queued(member);
	/* A newcomer can take a lock and hand it on, and so look like news for a long poll. */
	if (!(detail->flags & REQUEST_WOKEN_IDLY) && (detail->flags & REQUEST_IN_FUTEX))
		leader->facts.detail.flags &= (uint8_t)~REQUEST_WOKEN_IDLY;
}

/* Numbers the stretches of time in which requests overlap. They are in the order of their starts.
 */
static void find_stretches(slow_requests *all)
{
	uint64_t end_ns = 0;
	uint32_t count = 0;
	vec_each(each, all) {
		each->stretch = NO_INDEX;
		if (request_is_held(each))
			continue;
		count += each->stall.start_ns >= end_ns;
		end_ns = GREATER(end_ns, stall_time(&each->stall).end_ns);
		each->stretch = count;
	}
}

static int by_stretch_then_weight(const void *left, const void *right)
{
	const struct slow_request *a = left, *b = right;
	return COMPARE(a->stretch, b->stretch) ?: weightiest_first(a, b);
}

void slow_requests_group(slow_requests *all, uint64_t end_ns)
{
	slow_requests_keep_last(all, end_ns);
	find_stretches(all);
	vec_sort(all, by_stretch_then_weight);
	uint32_t leaders[LEADERS_MAX];
	size_t count = 0;
	for (uint32_t index = 0; index < all->count; index++) {
		struct slow_request *each = &all->items[index];
		count = index && each->stretch == each[-1].stretch ? count : 0;
		each->last_end_ns = stall_time(&each->stall).end_ns;
		size_t at = 0;
		while (at < count && !belongs_to(each, &all->items[leaders[at]]))
			at++;
		each->leader = at < count ? leaders[at] : index;
		if (at == count && count < LEADERS_MAX && !request_is_held(each))
			leaders[count++] = index;
		join(&all->items[each->leader], each);
	}
}

const struct slow_request *slow_requests_upstream(const slow_requests *all,
						  const struct slow_request *caller)
{
	const struct request_detail *call = &caller->facts.detail;
	struct interval waiting = {call->aside_ns, call->resume_ns};
	vec_each(each, all) {
		const struct endpoint *peer = &each->facts.detail.peer;
		/* Ports alone could be those of a connection to another machine. */
		if (each->stall.start_ns != caller->stall.start_ns &&
		    each->stall.kind == LATENCY_REQUEST && call->upstream.family &&
		    each->facts.detail.connection == call->upstream_connection &&
		    (peer->family == FAMILY_UNIX) == (call->upstream.family == FAMILY_UNIX) &&
		    each->stall.start_ns >= caller->stall.start_ns &&
		    2 * length_of(overlap_of(stall_time(&each->stall), waiting)) >
			    length_of(waiting))
			return each;
	}
	return NULL;
}
