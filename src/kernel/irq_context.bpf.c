/* Reads the preempt counter from a timer interrupt, to learn which of its bits mean "hardirq". */
#include "irq_context.bpf.h"

const volatile struct irq_layout layout;

/* The bits that were set at every tick. */
__u32 common_bits = PREEMPT_COUNT_BITS;
__u32 ticks = 0;

SEC("perf_event")
int lb_calibrate(void *context)
{
	__u32 count = 0;
	bpf_probe_read_kernel(&count, sizeof(count), (void *)find_preempt_count(&layout));
	common_bits &= count;
	ticks++;
	return 0;
}
