/* A request moves between threads. Each stage of its time is that of the thread which had it. */
#include "cause_tree.h"
#include "goroutines.h"
#include "long_poll_stack.h"

#define UPSTREAMS_MAX 4
/* A reply wakes its client within this long of the time at which it counts as sent. */
#define REPLY_SKEW_NS (2 * NS_PER_MS)

static void add_connection(struct cause *cause, const struct cause_scene *scene)
{
	cause->connection = connection_of_upstream(scene->evidence, scene->share->claim.request);
}

static const struct cause_type cause_idle = {
	.name = "idle",
	.phrase = "holding the reply back with nothing to do for it, as in a long poll",
	.advice = "unless it is a long poll, look for a timer or a queue within the server",
	.is_external = true};
static const struct cause_type cause_upstream = {
	.name = "network",
	.phrase = "waiting for another server",
	.detailed_phrase = "waiting for an answer from {detail}",
	.advice = "run `lookback explain` where {detail} is served",
	.complete = add_connection};
static const struct cause_type cause_unseen_wait = {
	.name = "wait",
	.phrase = "waiting for something within its process that is not known, such as a "
		  "goroutine's lock",
	.advice =
		"take the runtime's own profile of locks and blocking, such as Go's /debug/pprof/mutex"};
static const struct wait_reason upstream_wait = {.name = "upstream",
						 .what = "a request of its own",
						 .cause = &cause_upstream,
						 .link = "waited for an answer from"};

static void claim_for_thread(struct stretch *stretch, struct interval time, uint32_t tid,
			     const struct wait_reason *reason)
{
	if (tid && tid != ID_UNKNOWN)
		CLAIM(stretch, .time = time,
		      .basis = reason ? BASIS_SOCKET_PEER : BASIS_SAME_REQUEST, .reason = reason,
		      .other_tid = tid, .use = USE_BLOCKED);
}

static void claim_stages(struct stretch *stretch, const struct slow_request *request,
			 struct interval rest, unsigned upstreams)
{
	const struct evidence *evidence = stretch->evidence;
	const struct request_detail *detail = &request->facts.detail;
	const struct wait_reason *reason = upstreams ? &upstream_wait : NULL;
	bool is_idle = request_is_held(request) ||
		       (detail->outcome == REQUEST_ANSWERED && long_poll_stack(evidence, request));
	bool is_idle_in_thread = is_idle && (detail->flags & REQUEST_IN_FUTEX);
	claim_for_thread(stretch,
			 take_until(&rest, is_idle_in_thread ? detail->read_ns : detail->aside_ns),
			 detail->reader_tid, reason);
	struct interval aside =
		take_until(&rest, is_idle_in_thread ? UINT64_MAX : detail->resume_ns);
	const struct slow_request *called =
		upstreams < UPSTREAMS_MAX ? slow_requests_upstream(&evidence->requests, request)
					  : NULL;
	if (called && !is_idle) {
		struct interval there = overlap_of(aside, stall_time(&called->stall));
		claim_stages(stretch, called, there, upstreams + 1);
	} else if (is_idle) {
		CLAIM(stretch, .time = aside, .cause = &cause_idle, .use = USE_BLOCKED);
	} else if (detail->upstream.family) {
		CLAIM(stretch, .time = aside, .cause = &cause_upstream, .use = USE_BLOCKED,
		      .handler = request->upstream.text, .request = request);
	} else if (detail->helper_tid && (detail->flags & REQUEST_MOVED_FREELY)) {
		claim_for_busy_threads(stretch, request, aside, reason);
	} else if (detail->helper_tid) {
		claim_for_thread(stretch, aside, detail->helper_tid, reason);
	} else if (2 * length_of(aside) > request->stall.duration_ns) {
		CLAIM(stretch, .time = aside, .cause = &cause_unseen_wait, .use = USE_BLOCKED);
	} else {
		claim_for_thread(stretch, aside, request->last_tid, reason);
	}
	claim_for_thread(stretch, rest, request->last_tid, reason);
}

PROVIDER(request_stages)
{
	claim_stages(stretch, stretch->request, stretch->time, 0);
}

/* The request that the wait's waker answered as it did so, or NULL. */
static const struct slow_request *answered_request(const struct stretch *stretch)
{
	const struct slow_request *best = NULL;
	uint64_t best_ns = REPLY_SKEW_NS;
	vec_each(each, &stretch->evidence->requests) {
		uint64_t end_ns = stall_time(&each->stall).end_ns;
		uint64_t skew_ns = GREATER(end_ns, stretch->wait_end_ns) -
				   LESSER(end_ns, stretch->wait_end_ns);
		if (each->last_tid == stretch->segment->tid &&
		    each->stall.kind == LATENCY_REQUEST && skew_ns < best_ns) {
			best = each;
			best_ns = skew_ns;
		}
	}
	return best;
}

/* A proxy or an event loop serves others meanwhile, so a client's wait follows its own request. */
PROVIDER(answered_requests)
{
	const struct wait *wait = &stretch->wait;
	if (!wait->ended || !wait->trusts_waker || wait->cause == &cause_lock ||
	    wait->reason == &futex_wait ||
	    (stretch->segment->context != WAKE_TASK &&
	     !wait_ended_by_loopback(wait, stretch->evidence->state)))
		return;
	const struct slow_request *request = answered_request(stretch);
	const struct request_detail *detail = request ? &request->facts.detail : NULL;
	if (!detail || 2 * (detail->resume_ns - detail->aside_ns) <= request->stall.duration_ns)
		return;
	claim_stages(stretch, request, stall_time(&request->stall), 1);
}
