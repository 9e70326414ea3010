/* The few kernel types that we read. libbpf fits their offsets to the running kernel. */
#pragma once

#include "bpf_shared.h"

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#define RELOCATED __attribute__((preserve_access_index))
#define unlikely(condition) __builtin_expect(!!(condition), 0)

struct thread_info {
	__u32 cpu;
} RELOCATED;

struct upid {
	int nr;
} RELOCATED;

struct pid {
	unsigned int level;
	struct upid numbers[1];
} RELOCATED;

struct task_struct {
	struct pid *thread_pid;
	struct thread_info thread_info;
	int prio;
	int exit_state;
	int pid, tgid;
} RELOCATED;

char LICENSE[] SEC("license") = "Dual MIT/GPL";
