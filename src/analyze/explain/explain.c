#include "explain.h"

#include "condensed_timeline.h"
#include "long_poll_stack.h"
#include "stall_row.h"

#define CRASHES_MAX 20
#define WINDOWS_MAX (STALLS_MAX + 1)
/* A thread in the scope leaves a stack within this long. */
#define STACK_SURE_NS (30 * NS_PER_MS)
/* A crashing thread's stack is taken at most this long before it dies. */
#define CRASH_STACK_NS (100 * NS_PER_MS)

static enum history_fault fault_of(const struct summary *summary, const struct evidence *evidence)
{
	if (!evidence->history.end_ns)
		return HISTORY_IS_DAMAGED;
	if (summary->streams[STREAM_SCHED].rings)
		return HISTORY_IS_SOUND;
	if (summary->unprivileged)
		return HISTORY_NEEDED_ROOT;
	return summary->notice_count ? HISTORY_WAS_REFUSED : HISTORY_WAS_NOT_RECORDED;
}

static void measure_missing(const struct summary *summary, struct interval history,
			    struct explanation *out)
{
	const struct stall *stall = &out->found.stall;
	out->missing_ns =
		length_of(overlap_of(stall_time(stall), (struct interval){0, history.start_ns}));
	history.start_ns =
		LESSER(GREATER(history.start_ns, summary->complete_from_ns), history.end_ns);
	if ((!out->missing_ns && !out->tree.cause.type->lacks_memory) ||
	    stall->start_ns < summary->started_ns || !length_of(history))
		return;
	uint64_t held_bytes =
		summary_total(summary).capacity_bytes - summary->streams[STREAM_APP].capacity_bytes;
	/* A quarter more, since the rate of events varies; and up to a power of two. */
	double needed = 1.25 * (double)held_bytes * (double)(history.end_ns - stall->start_ns) /
			(double)length_of(history);
	for (out->memory_needed_bytes = MIB;
	     (double)out->memory_needed_bytes < needed && out->memory_needed_bytes < 1024 * GIB;)
		out->memory_needed_bytes *= 2;
}

/* The file does not list the scope's processes, but each of them leaves stacks. */
static bool is_outside_scope(const struct summary *summary, const struct evidence *evidence,
			     const struct explanation *out)
{
	const struct cause *cause = &out->tree.cause;
	const struct actor *root = cause_root(cause);
	const struct kind_facts *kind = kind_facts(out->found.stall.kind);
	bool victim_is_in_scope = kind->has_profile && !kind->of_machine;
	if (!summary->scope || strcmp(summary->scope, "all") == 0 || !root->tid ||
	    root->tid == ID_UNKNOWN || root->stack.frames || cause->ns < STACK_SURE_NS ||
	    cause->type->is_unknown || (victim_is_in_scope && root->pid == out->found.stall.pid))
		return false;
	vec_each(event, &evidence->observations)
		if (event->stack.pid == root->pid &&
		    (event->stack.user_frames || (event->what.flags & OCCURRENCE_IN_SCOPE)))
			return false;
	return true;
}

static bool explain_stall(const struct reader *reader, const struct evidence *evidence,
			  struct explanation *out)
{
	const struct summary *summary = reader_summary(reader);
	const struct stall *stall = &out->found.stall;
	enum subject subject =
		kind_facts(stall->kind)->of_machine ? SUBJECT_MACHINE : SUBJECT_THREAD;
	AUTO_VALUE(attribution_clear) struct attribution attribution = {0};
	const struct slow_request *request = out->found.has_request ? &out->found.request : NULL;
	const struct stack *polling = request ? long_poll_stack(evidence, request) : NULL;
	out->is_like_long_poll = polling;
	if (polling)
		site_returns(polling, evidence->state, out->wait_returns);
	if (!(request ? attribute_request(&attribution, evidence, request)
		      : attribute(&attribution, evidence, stall, subject)) ||
	    !cause_tree_build(&out->tree, &attribution, evidence))
		return false;
	const struct profile_facts *profile = state_profile(evidence->state, stall->kind);
	out->is_lower_bound = stall->is_open || (profile && profile->resolution_ns);
	out->id = stall_id(&out->found, summary);
	out->wall_ns = state_wall_ns(evidence->state, stall->start_ns);
	out->fault = fault_of(summary, evidence);
	out->is_outside_scope = is_outside_scope(summary, evidence, out);
	if (subject != SUBJECT_MACHINE)
		measure_missing(summary, evidence->history, out);
	out->path = pool_text(&out->tree.pool, reader_parts(reader)->main->path);
	return out->path;
}

bool explanation_is_a_stall(const struct explanation *explanation)
{
	const struct found_stall *found = &explanation->found;
	/* One that goes on while others wait behind it may as well be a deadlock. */
	bool is_long_poll = (found->request.facts.detail.flags & REQUEST_IS_AUTO) &&
			    (request_is_held(&found->request) ||
			     (explanation->is_like_long_poll &&
			      !(found->stall.is_open && found->request.victims)));
	return !is_long_poll && (!found->stall.is_open || found->is_trigger ||
				 found->stall.duration_ns >= GOES_ON_FROM_NS);
}

static bool describe_crash(const struct evidence *evidence, const char *path, struct crash *crash)
{
	uint32_t tid = crash->actor.tid;
	struct thread_stacks stacks = evidence_stacks(
		evidence, tid, crash->time_ns - LESSER(crash->time_ns, CRASH_STACK_NS));
	const struct stack *last = NULL;
	for (const struct thread_stack *at = stacks.first;
	     at != stacks.end && at->stack.time_ns <= crash->time_ns; at++)
		last = at->facts.since_ns ? NULL : &at->stack;
	crash->path = pool_text(&crash->pool, path);
	crash->wall_ns = state_wall_ns(evidence->state, crash->time_ns);
	crash->actor = actor_at(&crash->pool, evidence->state, tid, crash->time_ns);
	actor_locate(&crash->actor, &crash->pool, evidence->state,
		     site_of_stack(last, evidence->state));
	return !crash->pool.failed;
}

static int newest_first(const void *left, const void *right)
{
	const struct crash *a = left, *b = right;
	return COMPARE(b->time_ns, a->time_ns);
}

static bool add_crashes(const struct evidence *evidence, const char *path, const char *container,
			struct findings *findings)
{
	vec_each(event, &evidence->observations)
		if (event->what.kind == LATENCY_CRASH &&
		    (!container || cgroup_is_called(state_cgroup(evidence->state, event->what.pid,
								 event->time.start_ns),
						    container)) &&
		    !vec_push(&findings->crashes, (struct crash){.actor.tid = event->what.tid,
								 .time_ns = event->time.start_ns,
								 .signal = (int)event->what.key}))
			return false;
	vec_sort(&findings->crashes, newest_first);
	findings->crashes.count = LESSER(findings->crashes.count, CRASHES_MAX);
	vec_each(crash, &findings->crashes)
		if (!describe_crash(evidence, path, crash))
			return false;
	return true;
}

static int longest_first(const void *left, const void *right)
{
	const struct found_stall *a = left, *b = right;
	return COMPARE(b->stall.duration_ns, a->stall.duration_ns);
}

/* Reads the scheduler's events, and the samples that lie in one of the windows. */
static int read_history(struct reader *reader, const struct interval *windows, size_t count,
			struct timeline *timeline, struct evidence *evidence, struct error *err)
{
	const struct summary *summary = reader_summary(reader);
	uint64_t events_from_ns = evidence->history.start_ns;
	if (events_from_ns < summary->complete_from_ns) {
		events_from_ns = summary->complete_from_ns;
		if (!timeline_restore(timeline, evidence->state, events_from_ns))
			return fail_memory(err);
	}
	reader_rewind(reader, count ? 1U << STREAM_SCHED | 1U << STREAM_SAMPLES : 0);
	reader_select(reader, evidence->history.start_ns, summary_switches_until_ns(summary));
	const struct event *event;
	int r;
	while ((r = reader_next(reader, &event, err)) == 0 && event) {
		bool is_wanted = false;
		for (size_t i = 0; event->type == EVENT_SAMPLE &&
				   source_follows_time(event->sample.source) && i < count;
		     i++)
			is_wanted |= event->time_ns - windows[i].start_ns < length_of(windows[i]);
		bool is_for_timeline =
			(is_wanted || event_has_other(event)) && event->time_ns >= events_from_ns;
		if ((is_for_timeline && !timeline_add(timeline, event)) ||
		    (is_wanted && !evidence_add(evidence, event)))
			return fail_memory(err);
	}
	evidence_sort(evidence);
	return r == 0 && !timeline_finish(timeline, evidence->history.end_ns) ? fail_memory(err)
									      : r;
}

/* Each segment is compared with each window, so many stalls share the last. Returns their count. */
static size_t find_windows(const found_stalls *found, struct interval windows[WINDOWS_MAX])
{
	for (size_t i = 0; i < found->count; i++) {
		struct interval time = stall_time(&found->items[i].stall);
		struct interval *window = &windows[LESSER(i, WINDOWS_MAX - 1)];
		time.start_ns -= LESSER(time.start_ns, STALL_LEAD_NS);
		*window = i < WINDOWS_MAX
				  ? time
				  : (struct interval){LESSER(window->start_ns, time.start_ns),
						      GREATER(window->end_ns, time.end_ns)};
	}
	return LESSER(found->count, WINDOWS_MAX);
}

static int explain_either(struct reader *reader, const struct stall *interval,
			  const struct stall_choice *choice, struct findings *findings,
			  struct error *err)
{
	const struct summary *summary = reader_summary(reader);
	AUTO_VALUE(evidence_clear)
	struct evidence evidence = {.state = reader_state(reader), .precedence = precedence};
	AUTO_VEC found_stalls found = {0};
	int r = stalls_find(reader, choice, &evidence, &found, err);
	if (r < 0)
		return r;
	findings->left_out = (size_t)r;
	if (interval) {
		found.count = 0;
		if (!vec_push(&found, (struct found_stall){.stall = *interval}))
			return fail_memory(err);
	}
	vec_sort(&found, longest_first);
	struct interval windows[WINDOWS_MAX];
	size_t window_count = find_windows(&found, windows);

	uint64_t end_ns = summary->end_ns ? summary->end_ns : reader_extent(reader).end_ns;
	uint64_t start_ns =
		LESSER(summary->condensed_from_ns ?: UINT64_MAX, summary->complete_from_ns);
	evidence.history = (struct interval){LESSER(start_ns, end_ns), end_ns};
	AUTO(timeline_free)
	struct timeline *timeline = timeline_new(evidence.history.start_ns, windows, window_count);
	r = timeline ? read_history(reader, windows, window_count, timeline, &evidence, err)
		     : fail_memory(err);
	if (r < 0)
		return r;
	evidence.timeline = timeline;
	/* With a part of the events missing, a thread could seem to have run while it did not. */
	if (!summary->end_ns || reader_unreadable_events(reader))
		evidence.history = (struct interval){0};

	for (size_t i = 0; i < found.count; i++)
		if (!vec_push(&findings->stalls, (struct explanation){.found = found.items[i]}) ||
		    !explain_stall(reader, &evidence, &findings->stalls.items[i]))
			return fail_memory(err);
	const char *path = reader_parts(reader)->main->path;
	return interval || add_crashes(&evidence, path, choice->container, findings)
		       ? 0
		       : fail_memory(err);
}

int explain(struct reader *reader, const struct stall *interval, struct findings *findings,
	    struct error *err)
{
	return explain_either(reader, interval, &(struct stall_choice){0}, findings, err);
}

int explain_chosen(struct reader *reader, const struct stall_choice *choice,
		   struct findings *findings, struct error *err)
{
	return explain_either(reader, NULL, choice, findings, err);
}

void findings_keep_container(struct findings *findings, const char *name)
{
	size_t kept = 0;
	vec_each(explanation, &findings->stalls) {
		if (cgroup_is_called(explanation->tree.threads.items->actor.cgroup, name))
			findings->stalls.items[kept++] = *explanation;
		else
			cause_tree_clear(&explanation->tree);
	}
	findings->stalls.count = kept;
}

void findings_clear(struct findings *findings)
{
	vec_each(explanation, &findings->stalls)
		cause_tree_clear(&explanation->tree);
	vec_each(crash, &findings->crashes)
		pool_clear(&crash->pool);
	vec_clear(&findings->stalls);
	vec_clear(&findings->crashes);
}
