/* The profile `lock`. A spinning wait belongs to its CPU, and a sleeping one to its thread. */
#include "latency.bpf.h"

#define LOCK_SPINS 0x1
#define LOCK_IS_MUTEX 0x20

SEC("tp_btf/contention_begin")
int lb_lock_begin(__u64 *arguments)
{
	__u32 flags = arguments[1];
	if ((flags & (LOCK_SPINS | LOCK_IS_MUTEX)) == LOCK_SPINS) {
		struct cpu_latency *cpu = this_cpu();
		if (!cpu)
			return 0;
		/* Of waits within each other, the inner one is measured. */
		if (cpu->spin_ns)
			profile_miss(LATENCY_LOCK);
		cpu->spin_lock = arguments[0];
		cpu->spin_ns = bpf_ktime_get_ns();
		return 0;
	}
	struct task_slot *slot = current_slot(1);
	if (!slot)
		return 0;
	__u64 before = slot->lock;
	STORE(slot->lock, arguments[0]);
	/* A mutex announces each turn from spinning to sleeping. */
	if (!slot->lock_since_ns || before != LOAD(slot->lock))
		slot->lock_since_ns = bpf_ktime_get_ns();
	return 0;
}

static __always_inline __u64 end_wait(struct cpu_latency *cpu, __u64 lock)
{
	__u64 since_ns = cpu->spin_ns;
	if (since_ns && cpu->spin_lock == lock) {
		cpu->spin_ns = 0;
		return since_ns;
	}
	struct task_slot *slot = current_slot(0);
	if (!slot || slot->lock != lock)
		return 0;
	since_ns = slot->lock_since_ns;
	slot->lock_since_ns = 0;
	return since_ns;
}

SEC("tp_btf/contention_end")
int lb_lock_end(__u64 *arguments)
{
	const struct task_struct *task = (const void *)bpf_get_current_task_btf();
	struct cpu_latency *cpu = this_cpu();
	__u64 since_ns = cpu ? end_wait(cpu, arguments[0]) : 0;
	if (!cpu || !since_ns || !is_in_scope(task))
		return 0;
	__u64 now_ns = bpf_ktime_get_ns(), ns = now_ns > since_ns ? now_ns - since_ns : 0;
	profile_count(cpu, LATENCY_LOCK, ns);
	if (ns < control.table_floor_ns[LATENCY_LOCK])
		return 0;
	struct report *report = report_begin(LATENCY_LOCK, now_ns, ns, task);
	if (!report)
		return 0;
	report_got_frames(report,
			  bpf_get_stack(arguments, report->frames, ROW_FRAMES * sizeof(__u64), 0));
	report_key_by_caller(report, 0);
	report_rank(report, BY_KEY | BY_PROCESS);
	report->in_ring = ns >= control.ring_floor_ns[LATENCY_LOCK] && spend_on_stack(now_ns, ns);
	report_finish(report, LATENCY_LOCK);
	return 0;
}
