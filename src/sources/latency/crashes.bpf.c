/* A thread is about to die of a fault or an abort, and its memory is still there. */
#include "run_stacks.bpf.h"

/* SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV and SIGSYS */
#define CRASH_SIGNALS (1U << 4 | 1U << 5 | 1U << 6 | 1U << 7 | 1U << 8 | 1U << 11 | 1U << 31)

struct sigaction {
	void (*sa_handler)(int);
} RELOCATED;

struct k_sigaction {
	struct sigaction sa;
} RELOCATED;

SEC("tp_btf/signal_deliver")
int lb_crash(__u64 *arguments)
{
	const struct task_struct *task = (const void *)bpf_get_current_task_btf();
	__u32 signal = arguments[0];
	if (signal > 31 || !(CRASH_SIGNALS >> signal & 1) ||
	    ((const struct k_sigaction *)arguments[2])->sa.sa_handler || !is_in_scope(task))
		return 0;
	/* A real-time kernel leaves interrupts on here, so keep lb_tick() out of the ring. */
	struct cpu_latency *cpu = this_cpu();
	if (cpu) {
		STORE(cpu->is_copying_crash, 1);
		copy_raw_stack(arguments, 0);
		STORE(cpu->is_copying_crash, 0);
	}
	struct report *report = report_begin(LATENCY_CRASH, bpf_ktime_get_ns(), 0, task);
	report->who.what.key = signal;
	report->in_ring = 1;
	report_finish(report, LATENCY_CRASH);
	return 0;
}
