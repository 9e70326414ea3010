#include "stalls.h"

#include "causes.h"
#include "span_pairs.h"

#include <stdio.h>

struct search {
	const struct summary *summary;
	const struct state *state;
	uint64_t end_ns;
	struct found_stalls breaches, worst;
};

/* The same trouble seen twice, as a wait for a CPU within a span. */
static bool is_within(const struct stall *inner, const struct stall *outer)
{
	return inner->tid == outer->tid && inner->pid == outer->pid &&
	       inner->duration_ns <= outer->duration_ns &&
	       2 * length_of(overlap_of(stall_time(inner), stall_time(outer))) > inner->duration_ns;
}

/* Keeps the longest, in order. */
static void keep(struct found_stalls *list, const struct found_stall *new)
{
	size_t kept = 0;
	for (size_t i = 0; i < list->count; i++)
		if (is_within(&new->stall, &list->items[i].stall))
			return;
	for (size_t i = 0; i < list->count; i++)
		if (!is_within(&list->items[i].stall, &new->stall))
			list->items[kept++] = list->items[i];
	size_t at = kept;
	for (; at && list->items[at - 1].stall.duration_ns < new->stall.duration_ns; at--)
		list->items[at] = list->items[at - 1];
	list->items[at] = *new;
	list->count = LESSER(kept + 1, STALLS_MAX);
}

static void offer(struct search *search, const struct stall *stall, uint64_t threshold_ns)
{
	if (stall->duration_ns >= threshold_ns)
		keep(&search->breaches, &(struct found_stall){*stall, .is_breach = true});
	else if (threshold_ns == UINT64_MAX && stall->duration_ns >= STALL_LEAST_NS)
		keep(&search->worst, &(struct found_stall){*stall});
}

static void on_span(void *context, const struct stall *span)
{
	struct search *search = context;
	uint64_t threshold_ns = slow_threshold(&search->summary->rules, LATENCY_SPAN, span->name);
	/* Some spans last as long as their program. */
	if (!span->is_open || threshold_ns != UINT64_MAX)
		offer(search, span, threshold_ns);
}

/* A rule may name the device or handler, the caller, the thread or the process. */
static uint64_t threshold_of(const struct search *search, const struct event *event,
			     const char *own_name)
{
	const struct slow_rules *rules = &search->summary->rules;
	enum latency_kind kind = event->occurrence.kind;
	const struct thread *process =
		state_thread(search->state, event->occurrence.pid, event->time_ns);
	bool names_tasks = !kind_facts(kind)->of_machine || kind_facts(kind)->key == KEY_ADDRESS;
	const char *names[] = {own_name, names_tasks && event->thread ? event->thread->name : "",
			       names_tasks && process ? process->name : ""};
	uint64_t any_ns = slow_threshold(rules, kind, "");
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (slow_threshold(rules, kind, names[i]) != any_ns)
			return slow_threshold(rules, kind, names[i]);
	return any_ns;
}

static void on_occurrence(struct search *search, const struct event *event)
{
	const struct occurrence *what = &event->occurrence;
	const struct kind_facts *facts = kind_facts(what->kind);
	if ((what->flags & (OCCURRENCE_IS_SUM | (facts->of_machine ? 0 : OCCURRENCE_IS_OURS))) ||
	    (!facts->of_machine && !(what->flags & OCCURRENCE_IN_SCOPE)))
		return;
	struct stall stall = {what->kind, what->pid, what->tid, occurrence_time(event).start_ns,
			      what->duration_ns};
	const struct symbol *caller =
		facts->key == KEY_ADDRESS
			? kernel_frame(search->state, what->key, event->time_ns).symbol
			: NULL;
	snprintf(stall.name, sizeof(stall.name), "%s", caller ? caller->name : what->name);
	if (what->kind == LATENCY_SLEEP &&
	    wait_reason(&event->stack, search->state) == &file_lock_wait) {
		stall.kind = LATENCY_LOCK;
		snprintf(stall.name, sizeof(stall.name), "%s", file_lock_wait.what);
		offer(search, &stall, UINT64_MAX);
	} else if (what->kind < PROFILE_COUNT) {
		uint64_t threshold_ns = threshold_of(search, event, stall.name);
		/* Unless it was asked for, a stranger's slow request is no stall of ours. */
		if (threshold_ns != UINT64_MAX ||
		    (what->flags & (OCCURRENCE_IN_SCOPE | OCCURRENCE_IS_OURS)) ==
			    OCCURRENCE_IN_SCOPE)
			offer(search, &stall, threshold_ns);
	}
}

/* Waits for a mutex, and uninterruptible ones that have not ended, show only in stacks. */
static void on_stack(struct search *search, const struct evidence *evidence,
		     const struct thread_stack *seen)
{
	const struct stack_facts *facts = &seen->facts;
	uint64_t seen_ns = seen->stack.time_ns;
	if (facts->since_ns >= LESSER(seen_ns, search->end_ns) ||
	    (!facts->mutex_owner && !(facts->flags & STACK_BLOCKED)))
		return;
	struct clues ended = evidence_find(evidence, LANE_WAITS, facts->tid,
					   (struct interval){seen_ns - 1, seen_ns});
	bool has_ended = ended.first != ended.end;
	if (has_ended && !facts->mutex_owner)
		return;
	uint64_t end_ns = has_ended ? ended.first->time.end_ns : LESSER(seen_ns, search->end_ns);
	struct stall stall = {facts->mutex_owner ? LATENCY_LOCK : LATENCY_BLOCKED,
			      facts->pid,
			      facts->tid,
			      facts->since_ns,
			      end_ns - facts->since_ns,
			      !has_ended};
	snprintf(stall.name, sizeof(stall.name), "%s", facts->mutex_owner ? mutex_wait.what : "");
	if (end_ns > search->summary->complete_from_ns)
		offer(search, &stall,
		      facts->mutex_owner ? UINT64_MAX
					 : slow_threshold(&search->summary->rules, stall.kind, ""));
}

/* The file may know more of it than the trigger did, such as its end. */
static void add_trigger(struct found_stalls *list, const struct stall *trigger)
{
	for (size_t i = 0; i < list->count; i++) {
		const struct stall *known = &list->items[i].stall;
		bool is_same = known->kind == trigger->kind && known->pid == trigger->pid &&
			       known->start_ns == trigger->start_ns;
		if (is_same || (known->kind == trigger->kind && is_within(trigger, known) &&
				!strcmp(known->name, trigger->name))) {
			list->items[i].is_trigger = true;
			return;
		}
	}
	list->items[list->count++] = (struct found_stall){*trigger, true, true};
}

int stalls_find(struct reader *reader, struct evidence *evidence, struct found_stalls *ret,
		struct error *err)
{
	struct search search = {reader_summary(reader), reader_state(reader),
				reader_extent(reader).end_ns};
	uint64_t least_ns =
		LESSER(slow_least(&search.summary->rules, KIND_BIT(LATENCY_SPAN)), STALL_LEAST_NS);
	AUTO_VALUE(span_pairs_clear) struct span_pairs spans = {least_ns, on_span, &search};
	reader_rewind(reader, 1U << STREAM_LATENCY | 1U << STREAM_APP | 1U << STREAM_SPANS);
	const struct event *event;
	int r;
	while ((r = reader_next(reader, &event, err)) == 0 && event) {
		if (event_is_occurrence(event))
			on_occurrence(&search, event);
		if (event->type == EVENT_APP
			    ? !span_pairs_add(&spans, event)
			    : event_is_occurrence(event) && !evidence_add(evidence, event))
			return fail_memory(err);
	}
	if (r < 0)
		return r;
	span_pairs_finish(&spans, search.state, search.end_ns);
	evidence_sort(evidence);
	for (size_t i = 0; i < state_stack_count(search.state); i++)
		on_stack(&search, evidence, state_stack_at(search.state, i));
	if (search.summary->has_stall && search.summary->stall.kind != LATENCY_CRASH)
		add_trigger(&search.breaches, &search.summary->stall);
	*ret = search.breaches.count ? search.breaches : search.worst;
	return 0;
}
