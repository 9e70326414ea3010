/* Reads the preempt counter from a timer interrupt, to learn which of its bits mean "hardirq". */
#include "irq_context.bpf.h"

const volatile struct irq_layout layout;

/* The bits that were set at every tick. */
__u32 common_bits = PREEMPT_COUNT_BITS;
__u32 ticks = 0;
/* Unless its offsets are zeros, the ticks fill in the rest, from the task that they interrupt. */
struct pid_namespace own_namespace = {0};

static __always_inline void find_namespace(struct pid_namespace *found)
{
	__u64 pid = kernel_word(bpf_get_current_task() + found->pid_offset);
	found->level = kernel_word(pid + found->level_offset);
	found->address = kernel_word(pid + found->numbers_offset + found->level * UPID_BYTES +
				     sizeof(__u64));
}

SEC("perf_event")
int lb_calibrate(void *context)
{
	common_bits &= read_preempt_count(&layout);
	if (own_namespace.pid_offset)
		find_namespace(&own_namespace);
	ticks++;
	return 0;
}
