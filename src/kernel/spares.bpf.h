/*
 * For a tracepoint that runs preemptibly and has no counterpart in atomic context.
 *
 * While one run of a program is preempted, the kernel skips that program for every other task on
 * the CPU. So such a program has a spare, which runs after it and handles what it has missed.
 * An event is missed only if two other tasks are preempted at once, one in each of the two.
 */
#pragma once

#include "kernel.bpf.h"

#define HANDLED_SLOTS 1024

/* By thread id: the event that a program has handled and its spare has yet to see, or 0. */
DEFINE_MAP(lb_handled, ARRAY, __u32, __u64, HANDLED_SLOTS, 0);

static __always_inline __u64 mix_words(__u64 hash, __u64 word)
{
	return (hash ^ hash >> 32 ^ word) * 0x9e3779b97f4a7c15ULL;
}

/*
 * `event` is a hash that tells this event from the thread's others. If two threads share a slot,
 * an event may be handled twice, but is never missed.
 */
static __always_inline int must_handle(__u64 event, int is_spare)
{
	__u32 tid = bpf_get_current_pid_tgid(), index = tid % HANDLED_SLOTS;
	__u64 *handled = bpf_map_lookup_elem(&lb_handled, &index);
	__u64 mark = mix_words(event, tid) | 1;
	if (!handled)
		return 1;
	int was_handled = is_spare && *handled == mark;
	*handled = is_spare ? 0 : mark;
	return !was_handled;
}

/* Defines `name` and `name_spare`, which are attached in that order. Both call the handler. */
#define PROGRAM_WITH_SPARE(section, name, handler)      \
	SEC(section) int name(__u64 *arguments)         \
	{                                               \
		handler(arguments, 0);                  \
		return 0;                               \
	}                                               \
	SEC(section) int name##_spare(__u64 *arguments) \
	{                                               \
		handler(arguments, 1);                  \
		return 0;                               \
	}
