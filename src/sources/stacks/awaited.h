/* What a thread waits for, beyond what its stack says. It may block, so only workers ask. */
#pragma once

#include "thread_look.h"

/* What is not known is zero. */
struct awaited {
	uint32_t lock_owner;
	uint8_t stack_flags;   /* which say what kind of lock that is */
	bool is_memory_locked; /* whoever reads its memory now would have to wait */
	struct raw_awaited object;
};

struct awaited awaited_find(const struct latency *latency, const struct task_slot *slot,
			    const struct thread_look *look);
