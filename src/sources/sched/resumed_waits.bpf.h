/*
 * Notices when a thread goes back to the wait that it has just left, as after a timeout. The last
 * of those waits gets an event, which says when the first began.
 */
#pragma once

#include "server_activity.bpf.h"

#define DESCRIPTOR_MAX 0xffffff
#define ENDS_RESUMED_WAIT 1

/* A condition variable's waiters take turns between the two halves of one word. */
static __always_inline __u32 wait_place_of(const struct task_struct *task)
{
	const unsigned long long *registers = registers_of(task);
	__u64 object = registers[REGISTER_FIRST_ARGUMENT];
	return (place_of(registers) ^ hash_word(object > DESCRIPTOR_MAX ? object >> 3 : object)) >>
	       2;
}

/*
 * A sleep of `ns` ends. Returns for how long the thread had waited at the same place before that
 * sleep, with the bit ENDS_RESUMED_WAIT if this sleep, however short, may be the last of those.
 */
SUBPROGRAM __u64 wait_note_place(struct task_slot *slot, __u32 place, __u32 is_timeout,
				 __u64 now_ns, __u64 ns)
{
	if (!slot)
		return 0;
	__u32 grace = slot->place_grace;
	int is_same = place == slot->place;
	if (!is_same && grace && ns < BRIEF_WAIT_NS) {
		slot->place_grace = grace - 1;
		return 0;
	}
	if (!is_same)
		slot->place_since = (now_ns - ns) >> PLACE_TIME_SHIFT;
	int is_resumed = is_same && grace;
	grace = is_timeout		       ? PLACE_GRACE
		: ns >= control.sleep_floor_ns ? PLACE_GRACE - 1
		: is_resumed		       ? grace - 1
					       : 0;
	/* Only an event can tell a reader how a wait ended, unless it was by a timer. */
	slot->place = grace ? place : 0;
	slot->place_grace = grace;
	return slot_ns_at_place(slot, now_ns - ns) | (is_resumed && !is_timeout);
}

static __always_inline __u64 wait_ends(struct task_slot *slot, const struct task_struct *task,
				       enum wake_context from, __u64 now_ns, __u64 ns)
{
	int is_timeout = from == WAKE_TIMER || from == WAKE_SOFT_TIMER;
	if (!unlikely(is_timeout || ns >= control.sleep_floor_ns || slot->place) ||
	    !slot->in_scope || (task->flags & PF_KTHREAD))
		return 0;
	return wait_note_place(slot, wait_place_of(task), is_timeout, now_ns, ns);
}
