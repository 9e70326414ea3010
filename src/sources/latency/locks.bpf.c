/* The profile `lock`. A spinning wait belongs to its CPU, and a sleeping one to its thread. */
#include "lock_waits.bpf.h"

static __always_inline __u64 end_wait(struct cpu_latency *cpu, __u64 lock)
{
	__u64 since_ns = cpu->spin_ns;
	if (since_ns && cpu->spin_lock == lock) {
		cpu->spin_ns = 0;
		return since_ns;
	}
	struct task_slot *slot = current_slot(0);
	if (!slot || slot->lock != (__u32)lock)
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
	report_take_stack(report, arguments, ROW_FRAMES);
	report_key_by_caller(report, 0);
	report_rank(report, BY_KEY | BY_PROCESS);
	report->in_ring = ns >= control.ring_floor_ns[LATENCY_LOCK] && spend_on_stack(now_ns, ns);
	report_finish(report, LATENCY_LOCK);
	return 0;
}

/*
 * The kernel skips lb_lock_end() on a CPU where a run of it has been interrupted or preempted. This
 * runs after it, and gives up such a wait, which would otherwise seem to go on.
 */
SEC("tp_btf/contention_end")
int lb_lock_end_spare(__u64 *arguments)
{
	struct cpu_latency *cpu = this_cpu();
	if (cpu && end_wait(cpu, arguments[0]))
		profile_miss(LATENCY_LOCK);
	return 0;
}

/* Programs are attached in the order of this file, so no wait begins whose end would go unseen. */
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
	struct lock_wait *wait = lock_wait_entry(slot->tid);
	if (wait)
		*wait = (struct lock_wait){
			.tid = slot->tid, .flags = flags, .address = arguments[0]};
	__u32 before = slot->lock;
	STORE(slot->lock, (__u32)arguments[0]);
	/* A real-time kernel can wait for one lock within the wait for another. */
	if (slot->lock_since_ns && before != LOAD(slot->lock))
		profile_miss(LATENCY_LOCK);
	/* A mutex announces each turn from spinning to sleeping. */
	if (!slot->lock_since_ns || before != LOAD(slot->lock))
		slot->lock_since_ns = bpf_ktime_get_ns();
	return 0;
}
