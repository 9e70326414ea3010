/* A timer on each CPU. It finds `irqoff` by being late, and copies the stacks of long runs. */
#include "interrupts_off.bpf.h"
#include "irq_context.bpf.h"
#include "run_stacks.bpf.h"
#include "server_activity.bpf.h"

#include <linux/bpf_perf_event.h>

#define OTHER_CPUS_MAX 4

struct hrtimer {
	__s64 _softexpires;
} RELOCATED;

struct hw_perf_event {
	struct hrtimer hrtimer;
} RELOCATED;

struct perf_event {
	struct hw_perf_event hw;
} RELOCATED;

struct bpf_perf_event_data_kern {
	struct perf_event *event;
} RELOCATED;

/* From the timer itself. The time since the last tick would also count one that was skipped. */
static __always_inline __u64 lateness_ns(struct bpf_perf_event_data *context, __u64 now_ns)
{
	__u64 at = bpf_core_field_offset(struct bpf_perf_event_data_kern, event);
	const void *words[3];
	if (at != 2 * sizeof(*words) || bpf_probe_read_kernel(words, sizeof(words), context))
		return 0;
	const struct perf_event *event = words[2];
	__u64 due_ns = BPF_CORE_READ(event, hw.hrtimer._softexpires);
	return due_ns && now_ns > due_ns ? now_ns - due_ns : 0;
}

/*
 * Asks the other CPUs. If they all stood still too, the machine was paused. A short pause can fall
 * between their ticks, so unless stolen time is counted, one of them must have ticked meanwhile.
 */
static __always_inline int machine_was_paused(__u64 now_ns, __u64 late_ns, int counts_steal)
{
	__u32 own = bpf_get_smp_processor_id(), online_others = 0;
	for (__u32 i = 1; i <= OTHER_CPUS_MAX && i < settings.cpu_count; i++) {
		const struct cpu_latency *other = cpu_latency((own + i) % settings.cpu_count);
		/* It is offline. */
		if (!other || other->tick_ns + 2 * late_ns + 2 * settings.tick_ns < now_ns)
			continue;
		online_others++;
		if (other->late_end_ns + late_ns > now_ns &&
		    other->late_ns + settings.tick_ns > late_ns / 2 && other->late_ns > late_ns / 4)
			continue;
		if (other->tick_ns + late_ns / 2 +
			    (counts_steal || late_ns > 2 * settings.tick_ns ? settings.tick_ns
									    : 0) >
		    now_ns)
			return 0;
	}
	return online_others != 0;
}

/* An interrupt that was held off arrives right after the instruction that lets it in. */
static __always_inline int follows_enabling(__u64 address)
{
	code_unit code[ENABLING_REACH_UNITS] = {0};
	bpf_probe_read_kernel(code, sizeof(code), (void *)(address - sizeof(code)));
	for (unsigned i = 0; i < ENABLING_REACH_UNITS; i++)
		if (may_enable_interrupts(code[i]))
			return 1;
	return 0;
}

static __always_inline int kernel_held_it_off(struct bpf_perf_event_data *context, __u64 now_ns,
					      __u64 late_ns, __u64 stolen_ns, int counts_steal)
{
	__u64 address = context->regs.REGISTER_IP_MEMBER;
	if (!is_kernel_address(address))
		return 0;
	__u32 count = read_preempt_count(&settings.irq);
	if (!(__u32)bpf_get_current_pid_tgid() && !(count & SERVING_SOFTIRQ))
		return 0;
	return !settings.is_virtual || (stolen_ns < late_ns / 2 && follows_enabling(address) &&
					!machine_was_paused(now_ns, late_ns, counts_steal));
}

static __always_inline void check_lateness(struct bpf_perf_event_data *context,
					   struct cpu_latency *cpu)
{
	__u64 now_ns = bpf_ktime_get_ns(), late_ns = lateness_ns(context, now_ns), steal_ns = 0;
	if (settings.steal_from_queue)
		bpf_probe_read_kernel(
			&steal_ns, sizeof(steal_ns),
			(void *)(find_run_queue(&settings.irq) + settings.steal_from_queue));
	__u64 stolen_ns = steal_ns - cpu->steal_ns;
	cpu->steal_ns = steal_ns;
	/* The small delays that follow a long one must not hide it. */
	if (late_ns > cpu->late_ns || now_ns > cpu->late_end_ns + cpu->late_ns) {
		cpu->late_ns = late_ns;
		cpu->late_end_ns = now_ns;
	}
	cpu->tick_ns = now_ns;
	/* A long handler has its own record. */
	if (late_ns < control.table_floor_ns[LATENCY_IRQOFF] ||
	    cpu->long_irq_end_ns + late_ns / 2 > now_ns)
		return;
	if (kernel_held_it_off(context, now_ns, late_ns, stolen_ns, steal_ns != 0)) {
		profile_count(cpu, LATENCY_IRQOFF, late_ns);
		report_held_off(context, LATENCY_IRQOFF, now_ns, late_ns,
				context->regs.REGISTER_IP_MEMBER);
		return;
	}
	struct report *report = report_begin(LATENCY_PAUSE, now_ns, late_ns,
					     (const void *)bpf_get_current_task_btf());
	report->in_ring = 1;
	report_finish(report, LATENCY_PAUSE);
}

SEC("perf_event")
int lb_tick(struct bpf_perf_event_data *context)
{
	struct cpu_latency *cpu = this_cpu();
	if (cpu && settings.has_late_ticks)
		check_lateness(context, cpu);
	server_ticks();
	struct task_slot *slot = current_slot(1);
	if (!slot)
		return 0;
	/* In case the event that ended one of these was missed. */
	slot->state = SLOT_RUNNING;
	if (!is_kernel_address(context->regs.REGISTER_IP_MEMBER))
		slot->lock_since_ns = slot->reclaim_since_ns = 0;
	if (++slot->run_ticks >= LONG_RUN_TICKS + control.run_stack_stride)
		slot->run_ticks = LONG_RUN_TICKS;
	if (slot->run_ticks != LONG_RUN_TICKS ||
	    !is_in_scope((const void *)bpf_get_current_task_btf()))
		return 0;
	/* The next tick then takes it. */
	if (cpu && LOAD(cpu->is_copying_crash))
		slot->run_ticks--;
	else
		copy_raw_stack(context, 0);
	return 0;
}
