/* Learns from the running kernel where BPF programs find what they read without relocations. */
#pragma once

#include "bpf_shared.h"
#include "fail.h"

#include <stdbool.h>

struct kernel_layout {
	struct btf *btf; /* NULL if the kernel has none */
	struct irq_layout irq;
	__u32 counter_type_id;
	__s32 steal_from_queue, timers_from_queue[2]; /* as in struct latency_settings */
	struct task_layout task;
};

/* Fills in all that it can. Fails if interrupts cannot be told from tasks, with the cause. */
int kernel_layout_learn(struct kernel_layout *layout, struct error *err);
void kernel_layout_clear(struct kernel_layout *layout);
bool kernel_has_tracepoint(const struct kernel_layout *layout, const char *name);
