/* The profile `io`: from when a driver gets a request until its last byte is done. */
#include "latency.bpf.h"

struct gendisk {
	int major, first_minor;
	char disk_name[32];
} RELOCATED;

struct request_queue {
	struct gendisk *disk;
} RELOCATED;

enum mq_rq_state { MQ_RQ_IDLE };

struct request {
	struct request_queue *q;
	unsigned int __data_len;
	enum mq_rq_state state;
	__u64 start_time_ns; /* when it was allocated; 0 if the queue keeps no statistics */
} RELOCATED;

DEFINE_MAP(lb_io_slots, ARRAY, __u32, struct io_slot, IO_SLOTS, BPF_F_MMAPABLE);

static __always_inline struct io_slot *io_slot(__u64 request, __u32 probe)
{
	__u32 index = slot_index(request * 0x9e3779b97f4a7c15ULL >> 40, probe, IO_SLOTS - 1);
	return bpf_map_lookup_elem(&lb_io_slots, &index);
}

/* Returns the probe at which the slot holds `wanted`, which then becomes `request`; or -1. */
SUBPROGRAM int io_search(__u64 request, __u64 wanted)
{
	for (int probe = 0; probe < SLOT_PROBES; probe++) {
		struct io_slot *slot = io_slot(request, probe);
		if (slot && slot->request == wanted &&
		    (wanted || !__sync_val_compare_and_swap(&slot->request, 0, request)))
			return probe;
	}
	return -1;
}

/* The verifier allows arithmetic on an address only once it has lost track of it. */
static __always_inline __u64 as_number(__u64 pointer)
{
	barrier_var(pointer);
	const struct task_struct *volatile base = bpf_get_current_task_btf();
	return pointer - (__u64)base + bpf_get_current_task();
}

static __always_inline struct io_slot *find_io(__u64 pointer, int may_create)
{
	__u64 request = as_number(pointer);
	int probe = io_search(request, request);
	if (probe < 0 && may_create)
		probe = io_search(request, 0);
	return probe < 0 ? NULL : io_slot(request, probe);
}

static __always_inline __u64 disk_key(__u32 major, __u32 first_minor)
{
	return (__u64)major << 32 | first_minor;
}

static __always_inline void release(struct io_slot *slot)
{
	slot->since_ns = 0;
	bpf_order_stores();
	STORE(slot->request, 0);
}

SEC("tp_btf/block_rq_requeue")
int lb_io_requeue(__u64 *arguments)
{
	struct io_slot *slot = find_io(arguments[0], 0);
	if (slot)
		release(slot);
	return 0;
}

SEC("tp_btf/block_rq_complete")
int lb_io_complete(__u64 *arguments)
{
	const struct request *request = (void *)arguments[0];
	struct cpu_latency *cpu = this_cpu();
	if (!cpu || (__u32)arguments[2] < request->__data_len)
		return 0;
	struct io_slot *slot = find_io(arguments[0], 0);
	if (!slot)
		return 0;
	/* Runs were skipped, and the slot is left over from an earlier use of the request. */
	__u64 since_ns = LOAD(slot->since_ns);
	if (!since_ns || since_ns < request->start_time_ns) {
		release(slot);
		profile_miss(LATENCY_IO);
		return 0;
	}
	__u64 now_ns = bpf_ktime_get_ns(), ns = now_ns > since_ns ? now_ns - since_ns : 0;
	profile_count(cpu, LATENCY_IO, ns);
	struct report *report = report_begin(LATENCY_IO, now_ns, ns, NULL);
	report->who = slot->who;
	release(slot);
	report->who.what.duration_ns = ns;
	report_rank(report, BY_KEY | BY_PROCESS);
	report->in_ring = ns >= control.ring_floor_ns[LATENCY_IO] && spend_on_stack(now_ns, ns);
	report_finish(report, LATENCY_IO);
	return 0;
}

/* Programs are attached in the order of this file, so no wait begins whose end would go unseen. */
SEC("tp_btf/block_rq_issue")
int lb_io_issue(__u64 *arguments)
{
	const struct gendisk *disk = ((const struct request *)arguments[0])->q->disk;
	if (!disk)
		return 0;
	struct io_slot *slot = find_io(arguments[0], 1);
	if (!slot) {
		profile_miss(LATENCY_IO);
		return 0;
	}
	slot->who.what.kind = LATENCY_IO;
	slot->who.what.key = disk_key(disk->major, disk->first_minor);
#pragma unroll
	for (int i = 0; i < OCCURRENCE_NAME_BYTES / 4; i++)
		((__u32 *)slot->who.what.name)[i] = ((const __u32 *)disk->disk_name)[i];
	describe_task(&slot->who, (const void *)bpf_get_current_task_btf());
	/* Pairs with the watcher, which looks at the time first. */
	bpf_order_stores();
	STORE(slot->since_ns, bpf_ktime_get_ns());
	return 0;
}

/* Returns whether the request is still with its driver. Its memory may have been freed. */
static __always_inline int is_in_flight(const struct io_slot *slot, __u64 since_ns)
{
	const struct request *request = (const void *)slot->request;
	const struct gendisk *disk = BPF_CORE_READ(request, q, disk);
	return BPF_CORE_READ(request, state) != MQ_RQ_IDLE &&
	       BPF_CORE_READ(request, start_time_ns) <= since_ns &&
	       disk_key(BPF_CORE_READ(disk, major), BPF_CORE_READ(disk, first_minor)) ==
		       slot->who.what.key;
}

/*
 * The watcher runs this on a slot that seems overdue, since the kernel skips lb_io_complete() on a
 * CPU where a run of it has been interrupted or preempted. Returns 1 if the wait is real.
 */
SEC("syscall")
int lb_check_io(const struct io_query *query)
{
	__u32 index = query->index;
	__u64 since_ns = query->since_ns;
	struct io_slot *slot = bpf_map_lookup_elem(&lb_io_slots, &index);
	if (!slot)
		return 0;
	if (is_in_flight(slot, since_ns))
		return 1;
	/* The slot stays that request's, since the kernel may be issuing it again right now. */
	if (__sync_val_compare_and_swap(&slot->since_ns, since_ns, 0) == since_ns)
		profile_miss(LATENCY_IO);
	return 0;
}
