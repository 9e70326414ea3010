/* What the programs remember of each thread. */
#pragma once

#include "report.bpf.h"
#include "ring.bpf.h"

/* The loader sizes them. */
DEFINE_MAP(lb_slots, ARRAY, __u32, struct task_slot, 1, BPF_F_MMAPABLE);
DEFINE_MAP(lb_slot_marks, ARRAY, __u32, struct slot_marks, 1, BPF_F_MMAPABLE);

static __always_inline void slot_mark(__u32 index, __u8 is_used)
{
	__u32 word = index / MARKS_PER_WORD;
	struct slot_marks *marks = bpf_map_lookup_elem(&lb_slot_marks, &word);
	if (marks)
		STORE(marks->is_used[index % MARKS_PER_WORD], is_used);
}

/* Returns its index, or -1 if every place that it may have is taken. */
SUBPROGRAM int slot_search(__u32 tid, __u32 may_create)
{
	for (__u32 probe = 0; probe < SLOT_PROBES; probe++) {
		__u32 index = slot_index(tid, probe, settings.slot_mask);
		const struct task_slot *slot = bpf_map_lookup_elem(&lb_slots, &index);
		if (slot && slot->tid == tid)
			return (int)slot_index(tid, probe, settings.slot_mask);
	}
	for (__u32 probe = 0; may_create && probe < SLOT_PROBES; probe++) {
		__u32 index = slot_index(tid, probe, settings.slot_mask);
		struct task_slot *slot = bpf_map_lookup_elem(&lb_slots, &index);
		__u32 before = slot ? __sync_val_compare_and_swap(&slot->tid, 0, tid) : 1;
		if (slot && (!before || before == tid)) {
			slot_mark(slot_index(tid, probe, settings.slot_mask), 1);
			return (int)slot_index(tid, probe, settings.slot_mask);
		}
	}
	if (may_create)
		profile_miss(LATENCY_RUNQ);
	return -1;
}

/* NULL for the idle task. */
static __always_inline struct task_slot *slot_of(__u32 tid, int may_create)
{
	if (!tid || !settings.slot_mask)
		return NULL;
	__u32 index = tid & settings.slot_mask;
	struct task_slot *slot = bpf_map_lookup_elem(&lb_slots, &index);
	if (!slot || !unlikely(slot->tid != tid))
		return slot;
	index = slot_search(tid, may_create);
	return bpf_map_lookup_elem(&lb_slots, &index);
}

static __always_inline void slot_free(struct task_slot *slot)
{
	slot_mark(slot_search(slot->tid, 0), 0);
	slot->state = SLOT_RUNNING;
	slot->pid = slot->in_scope = slot->run_ticks = slot->serves = 0;
	slot->lock_since_ns = slot->reclaim_since_ns = slot->reclaim_unreported_ns = 0;
	slot->place = slot->place_grace = 0;
	bpf_order_stores();
	STORE(slot->tid, 0);
}

static __always_inline struct task_slot *current_slot(int may_create)
{
	return slot_of(current_tid(), may_create);
}
