/* Learns from the running kernel where BPF programs find what they read without relocations. */
#pragma once

#include "bpf_shared.h"
#include "fail.h"

#include <stdbool.h>

struct kernel_layout {
	bool has_btf;
	struct irq_layout irq;
	__u32 in_execve_offset, in_execve_mask;
};

/* Fills in all that it can. Fails if interrupts cannot be told from tasks, with the cause. */
int kernel_layout_learn(struct kernel_layout *layout, struct error *err);
