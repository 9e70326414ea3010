/* The profile `io`: from when a driver gets a request until its last byte is done. */
#include "latency.bpf.h"

struct gendisk {
	int major, first_minor;
	char disk_name[32];
} RELOCATED;

struct request_queue {
	struct gendisk *disk;
} RELOCATED;

struct request {
	struct request_queue *q;
	unsigned int __data_len;
} RELOCATED;

SHARED_ARRAY(lb_requests, struct request_slot, REQUEST_SLOTS);

static __always_inline struct request_slot *request_slot(__u64 request, __u32 probe)
{
	__u32 index = slot_index(request * 0x9e3779b97f4a7c15ULL >> 40, probe, REQUEST_SLOTS - 1);
	return bpf_map_lookup_elem(&lb_requests, &index);
}

/* Returns the probe at which the slot holds `wanted`, which then becomes `request`; or -1. */
SUBPROGRAM int request_search(__u64 request, __u64 wanted)
{
	for (int probe = 0; probe < SLOT_PROBES; probe++) {
		struct request_slot *slot = request_slot(request, probe);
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

static __always_inline struct request_slot *find_request(__u64 pointer, int may_create)
{
	__u64 request = as_number(pointer);
	int probe = request_search(request, request);
	if (probe < 0 && may_create)
		probe = request_search(request, 0);
	return probe < 0 ? NULL : request_slot(request, probe);
}

static __always_inline void release(struct request_slot *slot)
{
	slot->since_ns = 0;
	bpf_order_stores();
	STORE(slot->request, 0);
}

SEC("tp_btf/block_rq_issue")
int lb_io_issue(__u64 *arguments)
{
	const struct gendisk *disk = ((const struct request *)arguments[0])->q->disk;
	if (!disk)
		return 0;
	struct request_slot *slot = find_request(arguments[0], 1);
	if (!slot) {
		profile_miss(LATENCY_IO);
		return 0;
	}
	slot->who.what.kind = LATENCY_IO;
	slot->who.what.key = (__u64)disk->major << 32 | (__u32)disk->first_minor;
#pragma unroll
	for (int i = 0; i < OCCURRENCE_NAME_BYTES / 4; i++)
		((__u32 *)slot->who.what.name)[i] = ((const __u32 *)disk->disk_name)[i];
	describe_task(&slot->who, (const void *)bpf_get_current_task_btf());
	/* Pairs with the watcher, which looks at the time first. */
	bpf_order_stores();
	STORE(slot->since_ns, bpf_ktime_get_ns());
	return 0;
}

SEC("tp_btf/block_rq_requeue")
int lb_io_requeue(__u64 *arguments)
{
	struct request_slot *slot = find_request(arguments[0], 0);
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
	struct request_slot *slot = find_request(arguments[0], 0);
	if (!slot)
		return 0;
	__u64 now_ns = bpf_ktime_get_ns(),
	      ns = now_ns > slot->since_ns ? now_ns - slot->since_ns : 0;
	profile_count(cpu, LATENCY_IO, ns);
	struct report *report = report_begin(LATENCY_IO, now_ns, ns, NULL);
	if (report)
		report->who = slot->who;
	release(slot);
	if (!report)
		return 0;
	report->who.what.duration_ns = ns;
	report_rank(report, BY_KEY | BY_PROCESS);
	report->in_ring = ns >= control.ring_floor_ns[LATENCY_IO] && spend_on_stack(now_ns, ns);
	report_finish(report, LATENCY_IO);
	return 0;
}
