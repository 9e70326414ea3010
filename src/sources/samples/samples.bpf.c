/* CPU samples with stacks. It uses no relocations, so that it loads on a kernel without BTF. */
#include "irq_context.bpf.h"
#include "ring.bpf.h"
#include "scope.bpf.h"

#include <linux/bpf_perf_event.h>

#define STACK_BYTES (STACK_MAX_FRAMES * sizeof(__u64))

const volatile struct sample_settings settings;

DEFINE_RING(samples);

/* The kernel follows frame pointers, which much code lacks. So a worker unwinds these copies. */
DEFINE_RING(copies);
#define RAW_RING RING(copies)
#include "raw_stacks.bpf.h"

/*
 * A counter with a period can fire far more often than a timer, so copies are this far apart on
 * average. A few may come at once, since a timer that was late fires again early.
 */
#define COPY_GAP_NS 500000
#define COPIES_AT_ONCE 4

struct stacks {
	__u64 kernel[STACK_MAX_FRAMES], user[STACK_MAX_FRAMES];
	__u64 copy_due_ns; /* when the next would be, if all had kept their gap */
};

/* Only this program uses it, and the kernel never nests sampling programs. */
DEFINE_MAP(lb_stacks, PERCPU_ARRAY, __u32, struct stacks, 1, 0);

DEFINE_MAP(lb_cgroup, CGROUP_ARRAY, __u32, __u32, 1, 0);

struct sample_record {
	struct sized_record header;
	struct sample_body body;
};

static __always_inline int is_wanted(__u32 pid)
{
	if (!pid) {
		/* The idle task is of interest only while it does work for a device. */
		return settings.all && settings.irq.hardirq_mask &&
		       (read_preempt_count(&settings.irq) & SERVING_SOFTIRQ);
	}
	return settings.all || (settings.by_pid && scope_has(pid)) ||
	       (settings.by_cgroup && bpf_current_task_under_cgroup(&lb_cgroup, 0) == 1);
}

static __always_inline __u64 take_stack(void *context, __u64 *frames, __u64 flags)
{
	long bytes = bpf_get_stack(context, frames, STACK_BYTES, flags);
	return bytes > 0 ? (__u64)bytes / sizeof(__u64) : 0;
}

SUBPROGRAM int copy_frames(struct page *page, __u64 at, const struct stacks *stacks, __u64 first,
			   __u64 count)
{
	if (!page || !stacks)
		return 0;
	for (__u64 i = 0; i < STACK_MAX_FRAMES && i < count; i++) {
		__u64 from = (first + i) * sizeof(__u64), to = at + i * sizeof(__u64);
		barrier_var(from);
		barrier_var(to);
		if (from > sizeof(*stacks) - sizeof(__u64) || to > PAGE_DATA_BYTES - sizeof(__u64))
			break;
		*(__u64 *)(page->data + to) = *(const __u64 *)((const __u8 *)stacks + from);
	}
	return 0;
}

static __always_inline int may_copy(struct stacks *stacks, __u64 now_ns)
{
	if (stacks->copy_due_ns > now_ns + (COPIES_AT_ONCE - 1ULL) * COPY_GAP_NS)
		return 0;
	stacks->copy_due_ns =
		(stacks->copy_due_ns > now_ns ? stacks->copy_due_ns : now_ns) + COPY_GAP_NS;
	return 1;
}

SEC("perf_event")
int lb_sample(struct bpf_perf_event_data *context)
{
	__u64 ids = current_ids();
	__u32 zero = 0;
	struct stacks *stacks = bpf_map_lookup_elem(&lb_stacks, &zero);
	struct ring_writer writer = RING(samples);
	if (!stacks || !is_wanted(ids >> 32) || !ring_claim(&writer))
		return 0;
	__u64 kernel_frames = take_stack(context, stacks->kernel, 0);
	__u64 user_frames = task_is_in_exec(&settings.task, bpf_get_current_task())
				    ? 0
				    : take_stack(context, stacks->user, BPF_F_USER_STACK);
	__u32 bytes = sizeof(struct sample_record) + (kernel_frames + user_frames) * sizeof(__u64);
	if (!ring_reserve(&writer, bytes, sizeof(struct sample_record))) {
		ring_drop(&writer);
		return 0;
	}
	*(struct sample_record *)(writer.page->data + writer.used_bytes) = (struct sample_record){
		.header = {.head = record_head(TAG_SIZED, writer.delta_ns),
			   .type = SAMPLE_RECORD,
			   .bytes = bytes},
		.body = {.period = context->sample_period,
			 .pid = ids >> 32,
			 .tid = (__u32)ids,
			 .source = bpf_get_attach_cookie(context),
			 .kernel_frames = kernel_frames,
			 .user_frames = user_frames},
	};
	__u64 at = writer.used_bytes + sizeof(struct sample_record);
	copy_frames(writer.page, at, stacks, 0, kernel_frames);
	copy_frames(writer.page, at + kernel_frames * sizeof(__u64), stacks, STACK_MAX_FRAMES,
		    user_frames);
	__u64 now_ns = writer.control->last_ns;
	ring_commit(&writer, bytes);
	struct ring_writer copies = RAW_RING;
	if (settings.takes_user_stacks && user_frames && ring_find(&copies) &&
	    may_copy(stacks, now_ns))
		copy_raw_stack(context, now_ns);
	return 0;
}
