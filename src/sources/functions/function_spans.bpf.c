/*
 * Times functions of unmodified programs, by probes on their instructions. Nothing is written to a
 * program's stack. A call and its end meet by their frame, so they need not nest, nor share a
 * thread.
 */
#include "breakpoint_shared.h"
#include "latency.bpf.h"
#include "timed_calls_shared.h"
#include "uprobe.bpf.h"

DEFINE_SHARED_RING(spans);

DEFINE_MAP(lb_call_places, HASH, __u64, struct call_place, CALL_PLACES_MAX, 0);
DEFINE_MAP(lb_calls, HASH, struct call_key, struct open_call, OPEN_CALLS_MAX, 0);
/* Each has an enum site_state. */
DEFINE_MAP(lb_file_sites, HASH, struct return_site, __u32, 4096, 0);
DEFINE_MAP(lb_seen_sites, LRU_HASH, struct return_site, __u32, 8192, 0);
/* When each goroutine last began to panic or to exit. */
DEFINE_MAP(lb_go_unwound, LRU_HASH, struct goroutine_key, __u64, 4096, 0);

DEFINE_QUEUE(lb_site_asks, 16 * 1024);

/* A bit for each span. */
__u32 go_spans = 0, spans_with_sites = 0;

/* The registers at a breakpoint. */
struct hit {
	__u64 ip, sp, goroutine;
	__u64 link; /* if a call leaves its return address in a register */
	__u32 pid, tid;
};

struct call_mark {
	struct span_caller caller;
	__u64 fields[2];
};

/* Go's own assembly may use the goroutine's register for something else. */
static __always_inline struct call_key key_of(const struct hit *hit, __u32 span, __u64 frame)
{
	struct call_key key = {.pid = hit->pid, .span = span, .frame = frame};
	struct go_stack stack;
	if ((go_spans >> span & 1) &&
	    !bpf_probe_read_user(&stack, sizeof(stack), (void *)hit->goroutine) &&
	    frame >= stack.low && frame < stack.high) {
		key.goroutine = hit->goroutine;
		key.frame = stack.high - frame;
	}
	return key;
}

/* That of a call which has just begun or just ended, and whose frame is there. */
static __always_inline __u64 return_address_of(const struct hit *hit, __u64 frame)
{
	__u64 address = RETURN_POPS_BYTES ? 0 : hit->link;
	if (RETURN_POPS_BYTES)
		bpf_probe_read_user(&address, sizeof(address), (void *)frame);
	return address;
}

/* Ends a call whose return was not seen. It has no duration, and so is never a stall. */
SUBPROGRAM int call_drop(const struct call_key *given, __u64 start_ns, __u32 is_lost)
{
	if (!given)
		return 0;
	/* Linux 6.1 takes a key only from the stack. */
	struct call_key own = *given, *key = &own;
	const struct open_call *open = bpf_map_lookup_elem(&lb_calls, key);
	if (!open || open->start_ns != start_ns)
		return 0;
	struct call_mark mark = {.caller = {.pid = key->pid, .tid = open->tid},
				 .fields = {1, start_ns}};
	int is_missed = is_lost || !open->end_shows;
	if (bpf_map_delete_elem(&lb_calls, key))
		return 0;
	if (is_missed)
		profile_miss(LATENCY_SPAN);
	ring_write_sized(spans,
			 call_record_type(key->span, is_missed ? CALL_MISSED : CALL_ABANDONED),
			 &mark, sizeof(mark));
	return 0;
}

/* Whether a probe is set where the call returns to. If not, the worker is asked for one. */
static __always_inline int site_is_probed(const struct hit *hit, __u32 span, __u64 return_address)
{
	struct return_site site = {.span = span, .address = return_address - hit->ip};
	if (bpf_map_lookup_elem(&lb_file_sites, &site))
		return 1;
	site = (struct return_site){.pid = hit->pid, .span = span, .address = return_address};
	const __u32 *state = bpf_map_lookup_elem(&lb_seen_sites, &site), requested = SITE_REQUESTED;
	if (state)
		return *state == SITE_PROBED;
	if (!bpf_map_update_elem(&lb_seen_sites, &site, &requested, BPF_NOEXIST) &&
	    bpf_ringbuf_output(&lb_site_asks, &site, sizeof(site), 0))
		bpf_map_delete_elem(&lb_seen_sites, &site);
	return 0;
}

SUBPROGRAM int call_begin(const struct hit *hit, __u32 span, __u32 may_end_elsewhere)
{
	if (!hit)
		return 0;
	struct call_key key = key_of(hit, span, hit->sp);
	struct open_call *open = bpf_map_lookup_elem(&lb_calls, &key);
	if (open && open->restarts) {
		open->restarts = 0;
		return 0;
	}
	/* The earlier call's frame now holds this call, so the earlier one has ended unseen. */
	if (open)
		call_drop(&key, open->start_ns, 0);
	struct open_call call = {.tid = hit->tid,
				 .return_address = return_address_of(hit, hit->sp)};
	call.end_shows = !may_end_elsewhere || site_is_probed(hit, span, call.return_address);
	bpf_map_update_elem(&lb_calls, &key, &call, BPF_NOEXIST);
	open = bpf_map_lookup_elem(&lb_calls, &key);
	if (!open) {
		profile_miss(LATENCY_SPAN);
		return 0;
	}
	struct span_caller caller = {.pid = hit->pid, .tid = hit->tid};
	open->start_ns = ring_write_sized(spans, call_record_type(span, CALL_BEGIN), &caller,
					  sizeof(caller));
	return 0;
}

SUBPROGRAM int call_restart(const struct hit *hit, __u32 span)
{
	if (!hit)
		return 0;
	struct call_key key = key_of(hit, span, hit->sp);
	struct open_call *open = bpf_map_lookup_elem(&lb_calls, &key);
	if (open)
		open->restarts = 1;
	return 0;
}

static __always_inline void count_call(__u32 span, __u64 start_ns, __u64 now_ns)
{
	__u64 ns = now_ns > start_ns ? now_ns - start_ns : 0;
	struct cpu_latency *cpu = this_cpu();
	if (cpu)
		profile_count(cpu, LATENCY_SPAN, ns);
	__u32 stripe = bpf_get_smp_processor_id() % CALL_STRIPES;
	histogram_count(&control.calls[stripe][span % FUNCTION_SPANS_MAX], ns);
	struct report *report =
		report_begin(LATENCY_SPAN, now_ns, ns, (const void *)bpf_get_current_task_btf());
	report->who.what.key = span;
	report_rank(report, BY_KEY | BY_PROCESS);
	report_finish(report, LATENCY_SPAN);
}

/* A handler that has caught an exception may jump there too, but has used the stack by then. */
static __always_inline int has_just_returned(const struct hit *hit, const struct open_call *open)
{
	__u64 popped = return_address_of(hit, hit->sp - RETURN_POPS_BYTES);
	return popped == open->return_address && hit->ip - popped <= RETURN_SITE_BYTES;
}

SUBPROGRAM int call_end(const struct hit *hit, __u32 span, __u32 at_return_site)
{
	if (!hit)
		return 0;
	struct call_key key = key_of(hit, span, hit->sp - (at_return_site ? RETURN_POPS_BYTES : 0));
	const struct open_call *open = bpf_map_lookup_elem(&lb_calls, &key);
	if (!open || (at_return_site && !has_just_returned(hit, open)))
		return 0;
	__u64 start_ns = open->start_ns, now_ns;
	struct call_mark mark = {.caller = {.pid = hit->pid, .tid = hit->tid},
				 .fields = {0, open->tid}};
	if (bpf_map_delete_elem(&lb_calls, &key))
		return 0;
	if (key.goroutine || mark.fields[1] != hit->tid)
		now_ns = ring_write_timed(spans, call_record_type(span, CALL_END_MOVED), &mark,
					  sizeof(mark), start_ns,
					  offsetof(struct call_mark, fields));
	else
		now_ns = ring_write_timed(spans, call_record_type(span, CALL_END), &mark,
					  sizeof(mark) - sizeof(__u64), start_ns,
					  offsetof(struct call_mark, fields));
	count_call(span, start_ns, now_ns);
	return 0;
}

/* One instruction can be a return site, an entry and a return, in that order. */
SUBPROGRAM int call_step(const struct hit *hit, const struct call_place *place, __u32 span)
{
	if (!place)
		return 0;
	if (place->is_return_site && (spans_with_sites >> span & 1))
		call_end(hit, span, 1);
	if (place->begins >> span & 1)
		call_begin(hit, span, place->may_end_elsewhere >> span & 1);
	if (place->restarts >> span & 1)
		call_restart(hit, span);
	if (place->ends >> span & 1)
		call_end(hit, span, 0);
	return 0;
}

SEC("uprobe")
int lb_call(struct saved_registers *registers)
{
	use_thread_stack(registers);
	const struct task_struct *task = (const void *)bpf_get_current_task_btf();
	struct hit hit = {.ip = registers->values[REGISTER_IP],
			  .sp = registers->values[REGISTER_SP],
			  .goroutine = registers->values[REGISTER_GOROUTINE],
			  .link = registers->values[REGISTER_RETURN_ADDRESS],
			  .pid = pid_of(task),
			  .tid = tid_of(task)};
	__u64 key = breakpoint_key(bpf_get_attach_cookie(registers), hit.ip);
	const struct call_place *place = bpf_map_lookup_elem(&lb_call_places, &key);
	if (!place || !is_in_scope(task))
		return 0;
	if (place->unwinds_goroutine) {
		struct goroutine_key unwound = {.pid = hit.pid, .goroutine = hit.goroutine};
		__u64 now_ns = bpf_ktime_get_ns();
		bpf_map_update_elem(&lb_go_unwound, &unwound, &now_ns, BPF_ANY);
	}
	__u32 spans = place->begins | place->ends | place->restarts |
		      (place->is_return_site ? spans_with_sites : 0);
	for (__u32 span = 0; span < FUNCTION_SPANS_MAX && spans >> span; span++)
		call_step(&hit, place, span);
	return 0;
}

/* The recorder runs this itself, so that the ring's pages have only the kernel for a writer. */
SEC("syscall")
int lb_call_found(const struct call_finding *context)
{
	struct call_finding finding = *context;
	if (finding.outcome != CALL_IS_OVERDUE)
		return call_drop(&finding.key, finding.start_ns, finding.outcome == CALL_IS_LOST);
	struct open_call *open = bpf_map_lookup_elem(&lb_calls, &finding.key);
	if (open && open->start_ns == finding.start_ns)
		open->overdue_tid = finding.tid;
	return 0;
}
