/*
 * The profiles `irq` and `softirq`. Handlers of one sort never interrupt each other, but on a
 * real-time kernel one thread's soft interrupt can preempt another's.
 */
#include "latency.bpf.h"

struct irqaction {
	const char *name;
} RELOCATED;

/* Counts it, and begins its report. */
static __always_inline void end_handler(struct report *report, enum latency_kind kind,
					struct cpu_latency *cpu, __u64 since_ns)
{
	__u64 now_ns = bpf_ktime_get_ns(), ns = now_ns - since_ns;
	if ((__s64)ns < 0)
		ns = 0;
	profile_count(cpu, kind, ns);
	report_init(report, kind, now_ns, ns, NULL);
	report->in_ring = ns >= control.ring_floor_ns[kind];
}

static __always_inline void finish_handler(void *context, struct report *report,
					   enum latency_kind kind)
{
	int is_worst = report_rank(report, BY_KEY);
	if (is_worst || report->in_ring)
		describe_task(&report->who, (const void *)bpf_get_current_task_btf());
	if (is_worst && report_is_in_scope(report))
		report_take_stack(report, context, ROW_FRAMES);
	report_finish(report, kind);
}

SEC("tp_btf/irq_handler_entry")
int lb_irq_entry(__u64 *arguments)
{
	struct cpu_latency *cpu = this_cpu();
	if (cpu)
		cpu->irq_ns = bpf_ktime_get_ns();
	return 0;
}

SEC("tp_btf/irq_handler_exit")
int lb_irq_exit(__u64 *arguments)
{
	struct cpu_latency *cpu = this_cpu();
	struct report *report = &(struct report){0};
	if (!cpu || !cpu->irq_ns)
		return 0;
	end_handler(report, LATENCY_IRQ, cpu, cpu->irq_ns);
	cpu->irq_ns = 0;
	const struct irqaction *action = (void *)arguments[1];
	struct occurrence *what = &report->who.what;
	if (settings.can_read_kernel)
		bpf_probe_read_kernel_str(what->name, sizeof(what->name), action->name);
	/* Several handlers may share a number. */
	what->key = (__u32)arguments[0] |
		    *(const __u64 *)what->name * 0x9e3779b97f4a7c15ULL >> 32 << 32;
	if (report->in_ring)
		cpu->long_irq_end_ns = report->end_ns;
	finish_handler(arguments, report, LATENCY_IRQ);
	return 0;
}

SEC("tp_btf/softirq_entry")
int lb_softirq_entry(__u64 *arguments)
{
	struct cpu_latency *cpu = this_cpu();
	if (!cpu)
		return 0;
	/* In this order, so that the time is never an earlier thread's. */
	STORE(cpu->softirq_tid, current_tid());
	STORE(cpu->softirq_ns, bpf_ktime_get_ns());
	return 0;
}

/* /proc/softirqs lists them in this order on every kernel, for the sake of tools. */
static const char softirq_names[16][16]
	__attribute__((aligned(8))) = {"HI",	   "TIMER",   "NET_TX", "NET_RX",  "BLOCK",
				       "IRQ_POLL", "TASKLET", "SCHED",	"HRTIMER", "RCU"};

SEC("tp_btf/softirq_exit")
int lb_softirq_exit(__u64 *arguments)
{
	struct cpu_latency *cpu = this_cpu();
	struct report *report = &(struct report){0};
	if (!cpu)
		return 0;
	__u64 since_ns = LOAD(cpu->softirq_ns);
	if (!since_ns || LOAD(cpu->softirq_tid) != current_tid()) {
		profile_miss(LATENCY_SOFTIRQ);
		return 0;
	}
	cpu->softirq_ns = 0;
	end_handler(report, LATENCY_SOFTIRQ, cpu, since_ns);
	report->who.what.key = (__u32)arguments[0];
	__builtin_memcpy(report->who.what.name, softirq_names[arguments[0] & 15],
			 sizeof(*softirq_names));
	finish_handler(arguments, report, LATENCY_SOFTIRQ);
	return 0;
}
