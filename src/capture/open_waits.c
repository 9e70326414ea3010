#include "open_waits.h"

#include "clocks.h"
#include "scheduler.skel.h"

#include <bpf/bpf.h>

#define CALLERS_VISITED_MAX 16384

bool look_at_thread(const struct latency *latency, uint32_t tid, struct thread_look *ret)
{
	union bpf_iter_link_info which = {.task.tid = tid};
	LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &which,
		    .iter_info_len = sizeof(which));
	AUTO_CLOSE int link = tid ? bpf_link_create(bpf_program__fd(latency->bpf->progs.lb_look_at),
						    0, BPF_TRACE_ITER, &options)
				  : -1;
	AUTO_CLOSE int thread = link < 0 ? -1 : bpf_iter_create(link);
	ssize_t bytes =
		thread < 0 ? 0 : read(thread, ret, offsetof(struct thread_look, frame_count));
	if (bytes < (ssize_t)offsetof(struct thread_look, frames))
		return false;
	ret->frame_count =
		((size_t)bytes - offsetof(struct thread_look, frames)) / sizeof(*ret->frames);
	return true;
}

struct round {
	uint64_t now_ns;
	uint64_t due_ns[PROFILE_COUNT];
	open_wait_visitor visit;
	void *context;
};

static bool is_due(const struct round *round, enum latency_kind kind, uint64_t since_ns)
{
	return since_ns && since_ns < round->now_ns &&
	       round->now_ns - since_ns >= round->due_ns[kind];
}

static void offer(const struct round *round, struct suspect who, uint64_t since_ns)
{
	who.what.duration_ns = round->now_ns - since_ns;
	round->visit(round->context, &who, since_ns);
}

static void offer_wait(const struct round *round, const struct task_slot *slot,
		       enum latency_kind kind, uint64_t since_ns)
{
	if (is_due(round, kind, since_ns))
		offer(round, (struct suspect){{.pid = slot->pid, .tid = slot->tid, .kind = kind}},
		      since_ns);
}

static void visit_slots(const struct latency *latency, const struct round *round)
{
	const struct task_slot *slots = latency->slots.data;
	for (uint32_t i = 0; i <= latency->settings.slot_mask; i++) {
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

static void visit_requests(const struct latency *latency, const struct round *round)
{
	const struct request_slot *slots = latency->requests.data;
	for (const struct request_slot *slot = slots; slot < slots + REQUEST_SLOTS; slot++) {
		/* Pairs with the store in lb_io_issue(). */
		uint64_t since_ns = __atomic_load_n(&slot->since_ns, __ATOMIC_ACQUIRE);
		if (!is_due(round, LATENCY_IO, since_ns))
			continue;
		struct suspect who = slot->who;
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (__atomic_load_n(&slot->since_ns, __ATOMIC_RELAXED) == since_ns)
			offer(round, who, since_ns);
	}
}

static void visit_calls(const struct latency *latency, const struct round *round)
{
	int fd = bpf_map__fd(latency->bpf->maps.lb_calls);
	uint32_t tid = 0;
	for (int i = 0; i < CALLERS_VISITED_MAX && bpf_map_get_next_key(fd, &tid, &tid) == 0; i++) {
		struct open_calls open = {0};
		bpf_map_lookup_elem(fd, &tid, &open);
		for (uint32_t depth = 0; depth < LESSER(open.depth, OPEN_CALLS_MAX); depth++) {
			const struct open_call *call = &open.calls[depth];
			if (is_due(round, LATENCY_SPAN, call->start_ns))
				offer(round,
				      (struct suspect){{.key = call->span,
							.pid = open.pid,
							.tid = tid,
							.kind = LATENCY_SPAN}},
				      call->start_ns);
		}
	}
}

void open_waits_visit(const struct latency *latency, unsigned kinds, unsigned percent,
		      uint64_t extra_ns, open_wait_visitor visit, void *context)
{
	struct round round = {monotonic_ns(), .visit = visit, .context = context};
	unsigned ruled = 0;
	for (unsigned kind = 0; kind < PROFILE_COUNT; kind++) {
		uint64_t least_ns =
			kinds & KIND_BIT(kind) ? latency->control->least_ns[kind] : NEVER_NS;
		round.due_ns[kind] =
			least_ns == NEVER_NS ? NEVER_NS : least_ns * percent / 100 + extra_ns;
		ruled |= least_ns == NEVER_NS ? 0 : KIND_BIT(kind);
	}
	if (ruled & (KIND_BIT(LATENCY_RUNQ) | KIND_BIT(LATENCY_BLOCKED) | KIND_BIT(LATENCY_LOCK) |
		     KIND_BIT(LATENCY_RECLAIM)))
		visit_slots(latency, &round);
	if (ruled & KIND_BIT(LATENCY_IO))
		visit_requests(latency, &round);
	if ((ruled & KIND_BIT(LATENCY_SPAN)) && latency->config->spans.count)
		visit_calls(latency, &round);
}

uint64_t open_wait_confirm(const struct latency *latency, struct suspect *who)
{
	struct occurrence what = who->what;
	if (what.kind == LATENCY_IO)
		return latency_threshold(latency, who);
	struct thread_look look;
	if (!look_at_thread(latency, what.tid, &look) ||
	    (look.report.who.what.flags & OCCURRENCE_IS_OURS) ||
	    (look.report.is_on_cpu && what.kind != LATENCY_SPAN && what.kind != LATENCY_RECLAIM))
		return UINT64_MAX;
	*who = look.report.who;
	who->what = what;
	if (what.kind == LATENCY_SPAN)
		return latency->control->span_ns[what.key % FUNCTION_SPANS_MAX];
	if (kind_facts(what.kind)->key == KEY_ADDRESS)
		who->what.key = find_caller(latency->control, look.frames,
					    (uint32_t)look.frame_count, true);
	return latency_threshold(latency, who);
}
