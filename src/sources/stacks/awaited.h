/* What a thread waits for, beyond what its stack says. It may block, so only workers ask. */
#pragma once

#include "live_process.h"
#include "runtime.h"
#include "thread_look.h"

/* What is not known is zero. */
struct awaited {
	uint32_t lock_owner;
	uint16_t stack_flags;  /* which say what kind of lock that is */
	bool is_memory_locked; /* whoever reads its memory now would have to wait */
	struct raw_awaited object;
};

struct awaited awaited_find(const struct latency *latency, const struct task_slot *slot,
			    const struct thread_look *look);
/* Adds what its runtime knows, if it has one. `wait` must be all zeros, and gets its script. */
void awaited_ask_runtime(struct live_processes *processes, const struct thread_look *look,
			 struct awaited *awaited, struct runtime_wait *wait);
