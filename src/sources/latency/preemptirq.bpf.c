/* Exact `irqoff` and `preemptoff`, on a kernel that has their tracepoints. Idling is neither. */
#include "interrupts_off.bpf.h"

static __always_inline __u64 now_unless_idle(void)
{
	return (__u32)bpf_get_current_pid_tgid() ? bpf_ktime_get_ns() : 0;
}

static __always_inline void end(void *context, enum latency_kind kind, struct cpu_latency *cpu,
				__u64 *since, __u64 address)
{
	__u64 since_ns = *since, now_ns = since_ns ? now_unless_idle() : 0;
	*since = 0;
	if (now_ns <= since_ns)
		return;
	profile_count(cpu, kind, now_ns - since_ns);
	if (now_ns - since_ns >= control.table_floor_ns[kind])
		report_held_off(context, kind, now_ns, now_ns - since_ns, address);
}

SEC("tp_btf/irq_disable")
int lb_irqoff_begin(__u64 *arguments)
{
	struct cpu_latency *cpu = this_cpu();
	if (cpu) {
		cpu->irqoff_address = arguments[0];
		cpu->irqoff_ns = now_unless_idle();
	}
	return 0;
}

SEC("tp_btf/irq_enable")
int lb_irqoff_end(__u64 *arguments)
{
	struct cpu_latency *cpu = this_cpu();
	if (cpu)
		end(arguments, LATENCY_IRQOFF, cpu, &cpu->irqoff_ns, cpu->irqoff_address);
	return 0;
}

SEC("tp_btf/preempt_disable")
int lb_preemptoff_begin(__u64 *arguments)
{
	struct cpu_latency *cpu = this_cpu();
	if (cpu) {
		cpu->preemptoff_address = arguments[0];
		cpu->preemptoff_ns = now_unless_idle();
	}
	return 0;
}

SEC("tp_btf/preempt_enable")
int lb_preemptoff_end(__u64 *arguments)
{
	struct cpu_latency *cpu = this_cpu();
	if (cpu)
		end(arguments, LATENCY_PREEMPTOFF, cpu, &cpu->preemptoff_ns,
		    cpu->preemptoff_address);
	return 0;
}

/* The idle task keeps preemption off from the switch to it until the switch away. */
SEC("tp_btf/sched_switch")
int lb_preemptoff_idle(__u64 *arguments)
{
	struct cpu_latency *cpu = this_cpu();
	if (cpu && !((const struct task_struct *)arguments[2])->pid)
		cpu->preemptoff_ns = 0;
	return 0;
}
