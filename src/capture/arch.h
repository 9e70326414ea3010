/* All that capture knows of the processor. Both BPF programs and their loaders include this. */
#pragma once

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)

/* x86 keeps stores in order, so holding the compiler back makes a store a release. */
#define bpf_order_stores() __asm__ volatile("" ::: "memory")

/* The per-CPU variable that holds the preempt counter: by itself, or as a member. */
#define PREEMPT_COUNT_VARIABLE "__preempt_count"
#define PREEMPT_COUNT_HOLDER "pcpu_hot"
#define PREEMPT_COUNT_MEMBER "preempt_count"
/* The top bit of the counter is a flag. */
#define PREEMPT_COUNT_BITS 0x7fffffffU

#else
#error "lookback records on x86-64 only"
#endif
