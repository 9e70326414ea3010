#include "stalls.h"

#include "span_pairs.h"

#include <stdio.h>

struct search {
	const struct summary *summary;
	const struct state *state;
	uint64_t end_ns;
	struct stall_choice choice;
	found_stalls breaches, worst; /* each has room for all that can be added */
	size_t left_out;
};

static void search_clear(struct search *search)
{
	vec_clear(&search->breaches);
	vec_clear(&search->worst);
}

static bool ends_after(const struct stall *stall, uint64_t time_ns)
{
	return stall->is_open || stall_time(stall).end_ns > time_ns;
}

/* Whether the two are one stall, seen twice: a wait for a CPU within a span, for example. */
static bool is_within(const struct stall *inner, const struct stall *outer)
{
	return inner->tid == outer->tid && inner->pid == outer->pid &&
	       inner->duration_ns <= outer->duration_ns &&
	       2 * length_of(overlap_of(stall_time(inner), stall_time(outer))) > inner->duration_ns;
}

/* Requests and loops are grouped beforehand, and each says more than a wait at the same time. */
static bool gives_way(const struct found_stall *one, const struct found_stall *other)
{
	if (one->has_request)
		return false;
	struct stall whole = other->stall;
	/* Its thread may have been stuck since a little before it arrived. */
	if (other->has_request && !request_is_held(&other->request) &&
	    one->stall.kind != LATENCY_SPAN && one->stall.start_ns < whole.start_ns) {
		uint64_t lead_ns = LESSER(whole.start_ns - one->stall.start_ns, whole.duration_ns);
		whole.start_ns -= lead_ns;
		whole.duration_ns += lead_ns;
	}
	return is_within(&one->stall, &whole) &&
	       !(other->has_request &&
		 (request_is_held(&other->request) || one->stall.kind == LATENCY_SPAN));
}

/* A request that nobody has read yet has no process. */
static bool is_elsewhere(const struct search *search, const struct stall *stall)
{
	const char *container = search->choice.container;
	struct interval time = stall_time(stall);
	return container && stall->pid && stall->pid != ID_UNKNOWN &&
	       !cgroup_is_called(state_cgroup(search->state, stall->pid, time.start_ns),
				 container) &&
	       !cgroup_is_called(state_cgroup(search->state, stall->pid, time.end_ns), container);
}

/* Keeps the longest stalls, longest first, and none that lies within another. */
static void keep(struct search *search, found_stalls *list, const struct found_stall *new)
{
	/* One that has just ended may still have a newer one within it. */
	uint64_t since_ns = search->choice.since_ns;
	if (!ends_after(&new->stall, since_ns - LESSER(since_ns, new->stall.duration_ns)) ||
	    is_elsewhere(search, &new->stall))
		return;
	size_t kept = 0;
	for (size_t i = 0; i < list->count; i++)
		if (gives_way(new, &list->items[i]))
			return;
	for (size_t i = 0; i < list->count; i++)
		if (!gives_way(&list->items[i], new))
			list->items[kept++] = list->items[i];
	size_t at = kept;
	for (; at && list->items[at - 1].stall.duration_ns < new->stall.duration_ns; at--)
		list->items[at] = list->items[at - 1];
	list->items[at] = *new;
	list->count = LESSER(kept + 1, search->choice.most);
	search->left_out += new->is_breach &&kept == search->choice.most;
}

static void offer(struct search *search, const struct stall *stall, const struct wait_reason *lock,
		  uint64_t threshold_ns)
{
	struct found_stall found = {
		.stall = *stall, .is_breach = stall->duration_ns >= threshold_ns, .lock = lock};
	if (found.is_breach)
		keep(search, &search->breaches, &found);
	else if (threshold_ns == UINT64_MAX && stall->duration_ns >= STALL_LEAST_NS)
		keep(search, &search->worst, &found);
}

#define HELD_SHOWN_MAX 3

static void offer_requests(struct search *search, const slow_requests *all)
{
	size_t held_count = 0;
	vec_each(each, all) {
		const struct request_detail *detail = &each->facts.detail;
		if (&all->items[each->leader] != each)
			continue;
		/* Under `auto` a held reply is no stall. It is shown only if there is nothing else.
		 */
		bool is_excused = request_is_held(each) && (detail->flags & REQUEST_IS_AUTO);
		struct found_stall found = {.stall = each->stall,
					    .is_breach = each->has_breach && !is_excused,
					    .has_request = true,
					    .request = *each};
		if (found.is_breach)
			keep(search, &search->breaches, &found);
		else if ((each->has_breach || detail->threshold_ns == UINT64_MAX) &&
			 (!request_is_held(each) || held_count++ < HELD_SHOWN_MAX))
			keep(search, &search->worst, &found);
	}
}

static void on_span(void *context, const struct stall *span)
{
	struct search *search = context;
	uint64_t threshold_ns = slow_threshold(&search->summary->rules, LATENCY_SPAN, span->name);
	/* Some spans last as long as their program. */
	if (!span->is_open || threshold_ns != UINT64_MAX)
		offer(search, span, NULL, threshold_ns);
}

/* Short spans may have overwritten a long one's beginning, but its program keeps its worst. */
static void offer_worst_spans(struct search *search)
{
	const struct summary *summary = search->summary;
	const struct offender *row;
	for (size_t i = 0; (row = state_offender_at(search->state, i)); i++) {
		uint64_t end_ns = row->stack.time_ns;
		struct stall span = {.kind = LATENCY_SPAN,
				     .pid = row->facts.pid,
				     .tid = row->facts.tid,
				     .start_ns = end_ns - LESSER(row->facts.max_ns, end_ns),
				     .duration_ns = LESSER(row->facts.max_ns, end_ns)};
		if (row->facts.kind != LATENCY_SPAN || row->facts.by_process ||
		    span.start_ns < summary->started_ns ||
		    span.start_ns >= summary->streams[STREAM_APP].complete_from_ns ||
		    end_ns <= summary->complete_from_ns || end_ns > search->end_ns)
			continue;
		snprintf(span.name, sizeof(span.name), "%s", row->name);
		on_span(search, &span);
	}
}

/* `stall->name` is the device's, the handler's or the caller's. */
static uint64_t threshold_of(const struct search *search, const struct stall *stall)
{
	uint64_t end_ns = stall->start_ns + stall->duration_ns;
	const struct thread *thread = state_thread(search->state, stall->tid, end_ns);
	const struct thread *process = state_thread(search->state, stall->pid, end_ns);
	return slow_threshold_of(&search->summary->rules,
				 &(struct slow_query){.kind = stall->kind,
						      .name = stall->name,
						      .thread = thread ? thread->name : NULL,
						      .process = process ? process->name : NULL});
}

static void on_occurrence(struct search *search, const struct event *event)
{
	const struct occurrence *what = &event->occurrence;
	const struct kind_facts *facts = kind_facts(what->kind);
	if (kind_is(what->kind, KIND_HAS_SERVICES) ||
	    (what->flags & (OCCURRENCE_IS_SUM | (facts->of_machine ? 0 : OCCURRENCE_IS_OURS))) ||
	    (!facts->of_machine && !(what->flags & OCCURRENCE_IN_SCOPE)))
		return;
	struct stall stall = {.kind = what->kind,
			      .pid = what->pid,
			      .tid = what->tid,
			      .start_ns = occurrence_time(event).start_ns,
			      .duration_ns = what->duration_ns};
	const struct symbol *caller =
		facts->key == KEY_ADDRESS
			? kernel_frame(search->state, what->key, event->time_ns).symbol
			: NULL;
	snprintf(stall.name, sizeof(stall.name), "%s", caller ? caller->name : what->name);
	if (what->kind == LATENCY_SLEEP &&
	    wait_reason(&event->stack, search->state) == &file_lock_wait) {
		stall.kind = LATENCY_LOCK;
		snprintf(stall.name, sizeof(stall.name), "%s", file_lock_wait.what);
		offer(search, &stall, &file_lock_wait, UINT64_MAX);
	} else if (kind_is(what->kind, KIND_HAS_PROFILE)) {
		uint64_t threshold_ns = threshold_of(search, &stall);
		/* Unless it was asked for, a stranger's slow request is no stall of ours. */
		if (threshold_ns != UINT64_MAX ||
		    (what->flags & (OCCURRENCE_IN_SCOPE | OCCURRENCE_IS_OURS)) ==
			    OCCURRENCE_IN_SCOPE)
			offer(search, &stall, NULL, threshold_ns);
	}
}

/* Waits for a lock, and uninterruptible ones that have not ended, show only in stacks. */
static void on_stack(struct search *search, const struct evidence *evidence,
		     const struct thread_stack *seen)
{
	const struct stack_facts *facts = &seen->facts;
	uint64_t seen_ns = seen->stack.time_ns;
	/* A lock of the kernel's has events of its own. */
	const struct wait_reason *lock = facts->lock_owner && !(facts->flags & STACK_ON_LOCK)
						 ? owned_lock_reason(seen, search->state)
						 : NULL;
	if (facts->since_ns >= LESSER(seen_ns, search->end_ns) ||
	    (!lock && !(facts->flags & STACK_BLOCKED)))
		return;
	const struct observation *ended = evidence_first(evidence, SERIES_WAITS, facts->tid,
							 (struct interval){seen_ns - 1, seen_ns});
	if (ended && !lock)
		return;
	uint64_t end_ns = ended ? ended->time.end_ns : LESSER(seen_ns, search->end_ns);
	struct stall stall = {.kind = lock ? LATENCY_LOCK : LATENCY_BLOCKED,
			      .pid = facts->pid,
			      .tid = facts->tid,
			      .start_ns = facts->since_ns,
			      .duration_ns = end_ns - facts->since_ns,
			      .is_open = !ended};
	snprintf(stall.name, sizeof(stall.name), "%s", lock ? lock->what : "");
	if (end_ns > search->summary->complete_from_ns)
		offer(search, &stall, lock, lock ? UINT64_MAX : threshold_of(search, &stall));
}

/* The file may know more of it than the trigger did, such as its end. */
static void add_reported(found_stalls *list, const slow_requests *requests,
			 const struct stall *trigger, bool is_trigger)
{
	struct found_stall own = {.stall = *trigger, .is_trigger = is_trigger, .is_breach = true};
	vec_each(each, requests) {
		if (each->stall.kind != trigger->kind || each->stall.start_ns != trigger->start_ns)
			continue;
		own.has_request = true;
		own.request = requests->items[each->leader];
		own.stall = own.request.stall;
	}
	trigger = &own.stall;
	for (size_t i = 0; i < list->count; i++) {
		const struct stall *known = &list->items[i].stall;
		bool is_part = list->items[i].has_request
				       ? gives_way(&own, &list->items[i])
				       : known->kind == trigger->kind &&
						 is_within(trigger, known) &&
						 !strcmp(known->name, trigger->name);
		if (stall_is_same(known, trigger) || is_part) {
			list->items[i].is_trigger |= is_trigger;
			return;
		}
	}
	list->items[list->count++] = own;
}

static void add_all_reported(struct search *search, const slow_requests *requests)
{
	const struct summary *summary = search->summary;
	for (size_t i = 0; i < search->choice.reported_count; i++) {
		const struct stall *stall = &search->choice.reported[i];
		enum stream stream = stall->kind == LATENCY_SPAN ? STREAM_APP : STREAM_LATENCY;
		if (!ends_after(stall, summary->streams[stream].complete_from_ns))
			add_reported(&search->breaches, requests, stall, false);
	}
	if (summary->has_stall && summary->stall.kind != LATENCY_CRASH)
		add_reported(&search->breaches, requests, &summary->stall, true);
}

static void drop_old(const struct search *search, found_stalls *list)
{
	const struct stall_choice *choice = &search->choice;
	size_t kept = 0;
	vec_each(each, list)
		if ((each->is_trigger || ends_after(&each->stall, choice->since_ns)) &&
		    !(choice->known_ids &&
		      idmap_get(choice->known_ids, stall_id(each, search->summary)) ==
			      choice->known_mark))
			list->items[kept++] = *each;
	list->count = kept;
}

uint64_t stall_id(const struct found_stall *found, const struct summary *summary)
{
	const struct stall *stall = &found->stall;
	/* Which request of a group leads it, and which process has one, is known only at its end.
	 */
	uint64_t words[] = {hash_text(0, summary->boot_id),
			    found->request.first_start_ns ?: stall->start_ns,
			    kind_is(stall->kind, KIND_HAS_SERVICES) ? 0 : stall->pid};
	return hash_words(words, ARRAY_SIZE(words)) ?: 1;
}

int stalls_find(struct reader *reader, const struct stall_choice *choice, struct evidence *evidence,
		found_stalls *ret, struct error *err)
{
	AUTO_VALUE(search_clear)
	struct search search = {.summary = reader_summary(reader),
				.state = reader_state(reader),
				.end_ns = reader_extent(reader).end_ns,
				.choice = *choice};
	search.choice.most = choice->most ?: STALLS_MAX;
	size_t room = search.choice.most + choice->reported_count + 1;
	search.breaches.items = calloc(room, sizeof(struct found_stall));
	search.worst.items = calloc(room, sizeof(struct found_stall));
	if (!search.breaches.items || !search.worst.items)
		return fail_memory(err);
	uint64_t least_ns =
		LESSER(slow_least(&search.summary->rules, KIND_BIT(LATENCY_SPAN)), STALL_LEAST_NS);
	AUTO_VALUE(span_pairs_clear)
	struct span_pairs spans = {.least_ns = least_ns, .found = on_span, .context = &search};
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
	offer_worst_spans(&search);
	evidence_sort(evidence);
	for (size_t i = 0; i < state_stack_count(search.state); i++)
		on_stack(&search, evidence, state_stack_at(search.state, i));
	slow_requests_group(&evidence->requests, search.end_ns);
	offer_requests(&search, &evidence->requests);
	add_all_reported(&search, &evidence->requests);
	bool has_rules = search.summary->rules.count;
	found_stalls *found = search.breaches.count || (choice->wants_breaches && has_rules)
				      ? &search.breaches
				      : &search.worst;
	drop_old(&search, found);
	*ret = (found_stalls){.items = TAKE(found->items), .count = found->count, .capacity = room};
	return (int)LESSER(search.left_out, INT_MAX);
}
