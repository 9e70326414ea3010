#include "open_waits.h"

#include "clocks.h"
#include "open_calls.h"
#include "open_requests.h"
#include "scheduler.skel.h"
#include "skipped_runs.h"
#include "thread_look.h"

#include <bpf/bpf.h>

struct round {
	uint64_t now_ns;
	uint64_t due_ns[LATENCY_KIND_END];
	uint64_t oldest_ns; /* of the waits that it has seen in a table, due or not */
	uint64_t next_ns;   /* when to visit again */
	bool needs_proof;   /* that a timed call has not been abandoned */
	open_wait_visitor visit;
	void *context;
};

static bool is_due(struct round *round, enum latency_kind kind, uint64_t since_ns)
{
	if (since_ns && round->due_ns[kind] != NEVER_NS)
		round->oldest_ns = LESSER(round->oldest_ns, since_ns);
	return since_ns && since_ns < round->now_ns &&
	       round->now_ns - since_ns >= round->due_ns[kind];
}

static void offer(const struct round *round, struct task_occurrence who, uint64_t since_ns)
{
	who.what.duration_ns = round->now_ns - since_ns;
	round->visit(round->context, &who, since_ns);
}

static void offer_wait(struct round *round, const struct task_slot *slot, enum latency_kind kind,
		       uint64_t since_ns)
{
	if (is_due(round, kind, since_ns))
		offer(round,
		      (struct task_occurrence){
			      .what = {.pid = slot->pid, .tid = slot->tid, .kind = kind}},
		      since_ns);
}

static void visit_slots(const struct latency *latency, struct round *round)
{
	const struct task_slot *slots = latency->slots.data;
	each_used_slot(i, latency) {
		if (!slots[i].tid || !slots[i].in_scope)
			continue;
		struct task_slot slot = *(const volatile struct task_slot *)&slots[i];
		if (slot.state == SLOT_RUNNABLE || slot.state == SLOT_BLOCKED)
			offer_wait(round, &slot,
				   slot.state == SLOT_BLOCKED ? LATENCY_BLOCKED : LATENCY_RUNQ,
				   slot.since_ns);
		offer_wait(round, &slot, LATENCY_LOCK, slot.lock_since_ns);
		offer_wait(round, &slot, LATENCY_RECLAIM, slot.reclaim_since_ns);
	}
}

static void visit_io(const struct latency *latency, struct round *round)
{
	const struct io_slot *slots = latency->io_slots.data;
	for (const struct io_slot *slot = slots; slot < slots + IO_SLOTS; slot++) {
		/* Pairs with the store in lb_io_issue(). */
		uint64_t since_ns = __atomic_load_n(&slot->since_ns, __ATOMIC_ACQUIRE);
		if (!is_due(round, LATENCY_IO, since_ns))
			continue;
		struct task_occurrence who = slot->who;
		who.table_index = (uint32_t)(slot - slots);
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (__atomic_load_n(&slot->since_ns, __ATOMIC_RELAXED) == since_ns)
			offer(round, who, since_ns);
	}
}

static void offer_request(void *round, struct task_occurrence who, uint64_t since_ns)
{
	offer(round, who, since_ns);
}

static void offer_call(void *context, const struct call_key *key, const struct open_call *call)
{
	struct round *round = context;
	if (is_due(round, LATENCY_SPAN, call->start_ns) &&
	    (call->overdue_tid || !round->needs_proof))
		offer(round,
		      (struct task_occurrence){
			      .what = {.key = key->span,
				       .pid = key->pid,
				       .tid = call->overdue_tid ? call->overdue_tid : call->tid,
				       .kind = LATENCY_SPAN}},
		      call->start_ns);
}

/* None of these kinds began before `since_ns`. */
static void plan_visit(const struct latency *latency, struct round *round, unsigned kinds,
		       uint64_t since_ns)
{
	each_profiled_kind(kind)
		if ((kinds & KIND_BIT(kind)) && round->due_ns[kind] != NEVER_NS)
			round->next_ns =
				LESSER(round->next_ns, since_ns + round->due_ns[kind] +
							       latency->control->least_ns[kind] /
								       POLLS_PER_THRESHOLD);
}

/* A table is too large to read while even its oldest wait cannot be due. */
static void visit_table(const struct latency *latency, struct round *round, unsigned kinds,
			void (*visit)(const struct latency *latency, struct round *round),
			uint64_t *oldest_ns)
{
	bool may_be_due = false;
	each_profiled_kind(kind)
		may_be_due |= (kinds & KIND_BIT(kind)) &&
			      round->now_ns - *oldest_ns >= round->due_ns[kind];
	if (may_be_due) {
		round->oldest_ns = round->now_ns;
		visit(latency, round);
		*oldest_ns = round->oldest_ns;
	}
	plan_visit(latency, round, kinds, *oldest_ns);
}

static void visit_services(const struct latency *latency, struct round *round,
			   enum latency_kind kind)
{
	uint64_t next_ns =
		open_requests_visit(latency, kind, round->due_ns[kind], offer_request, round);
	round->next_ns = LESSER(round->next_ns, next_ns);
	plan_visit(latency, round, KIND_BIT(kind), round->now_ns);
}

uint64_t open_waits_visit(const struct latency *latency, struct oldest_waits *oldest,
			  unsigned kinds, unsigned percent, uint64_t extra_ns,
			  open_wait_visitor visit, void *context)
{
	struct round round = {.now_ns = monotonic_ns(),
			      .next_ns = NEVER_NS,
			      .needs_proof = extra_ns >= OPEN_GRACE_NS,
			      .visit = visit,
			      .context = context};
	unsigned ruled = 0;
	each_profiled_kind(kind) {
		uint64_t least_ns =
			kinds & KIND_BIT(kind) ? latency->control->least_ns[kind] : NEVER_NS;
		round.due_ns[kind] =
			least_ns == NEVER_NS ? NEVER_NS : least_ns * percent / 100 + extra_ns;
		ruled |= least_ns == NEVER_NS ? 0 : KIND_BIT(kind);
	}
	/* These come first, since they say more than the wait that is their cause. */
	each_profiled_kind(kind)
		if (kind_is(kind, KIND_HAS_SERVICES) && round.due_ns[kind] < round.now_ns)
			visit_services(latency, &round, kind);
	visit_table(latency, &round,
		    ruled & (KIND_BIT(LATENCY_RUNQ) | KIND_BIT(LATENCY_BLOCKED) |
			     KIND_BIT(LATENCY_LOCK) | KIND_BIT(LATENCY_RECLAIM)),
		    visit_slots, &oldest->of_threads_ns);
	visit_table(latency, &round, ruled & KIND_BIT(LATENCY_IO), visit_io, &oldest->of_io_ns);
	if (ruled & KIND_BIT(LATENCY_SPAN))
		open_calls_visit(latency, offer_call, &round);
	return round.next_ns;
}

void open_waits_note_skips(const struct latency *latency)
{
	for (unsigned end = 0; end < END_PROGRAM_COUNT; end++) {
		struct skip_note *note = &latency->control->skips[end];
		uint64_t count = skipped_runs_by_fd(latency->end_fds[end]);
		if (count != note->count)
			*note = (struct skip_note){.count = count, .noticed_ns = monotonic_ns()};
	}
}

static bool was_skipped_since(const struct latency *latency, enum end_program end,
			      uint64_t since_ns)
{
	return latency->control->skips[end].noticed_ns >= since_ns;
}

static bool io_is_open(const struct latency *latency, const struct task_occurrence *who,
		       uint64_t since_ns)
{
	if (!latency->settings.can_read_kernel)
		return !was_skipped_since(latency, END_IO, since_ns);
	struct io_query query = {.since_ns = since_ns, .index = who->table_index};
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &query, .ctx_size_in = sizeof(query));
	return bpf_prog_test_run_opts(bpf_program__fd(latency->bpf->progs.lb_check_io), &run) ==
		       0 &&
	       run.retval;
}

/* A slot goes on showing a wait if the kernel has skipped the run that should have ended it. */
static bool thread_is_waiting(const struct latency *latency, const struct thread_report *thread,
			      enum latency_kind kind, uint64_t since_ns)
{
	switch (kind) {
	case LATENCY_SPAN:
		return true;
	case LATENCY_RECLAIM:
		return thread->is_reclaiming;
	case LATENCY_BLOCKED:
		return !thread->is_on_cpu && !thread->is_runnable;
	case LATENCY_LOCK:
		return !thread->is_on_cpu &&
		       !(was_skipped_since(latency, END_LOCK, since_ns) &&
			 was_skipped_since(latency, END_LOCK_SPARE, since_ns));
	default:
		return !thread->is_on_cpu;
	}
}

uint64_t open_wait_confirm(const struct latency *latency, struct task_occurrence *who,
			   uint64_t since_ns)
{
	struct occurrence what = who->what;
	if (kind_is(what.kind, KIND_HAS_SERVICES))
		return open_request_confirm(latency, who, since_ns);
	if (what.kind == LATENCY_IO)
		return io_is_open(latency, who, since_ns) ? latency_threshold(latency, who)
							  : UINT64_MAX;
	struct thread_look look;
	if (!look_at_thread(latency, what.tid == ID_UNKNOWN ? what.pid : what.tid, &look) ||
	    (look.report.who.what.flags & OCCURRENCE_IS_OURS) ||
	    !thread_is_waiting(latency, &look.report, what.kind, since_ns))
		return UINT64_MAX;
	*who = look.report.who;
	who->what = what;
	if (what.kind == LATENCY_SPAN)
		return latency->control->span_ns[what.key % FUNCTION_SPANS_MAX];
	if (kind_is(what.kind, KIND_NAMES_FUNCTION))
		who->what.key = find_caller(latency->control, look.frames,
					    (uint32_t)look.frame_count, true);
	return latency_threshold(latency, who);
}
