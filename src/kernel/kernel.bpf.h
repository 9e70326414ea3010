/* The few kernel types that we read. libbpf fits their offsets to the running kernel. */
#pragma once

#include "bpf_shared.h"

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#define RELOCATED __attribute__((preserve_access_index))
#define unlikely(condition) __builtin_expect(!!(condition), 0)
/* For what a header defines: several files may be linked into one object. */
#define SHARED __weak
/* The verifier walks such a function once, however often it is called. */
#define SUBPROGRAM __weak __noinline

#define DEFINE_MAP(name, map_type, key_type, value_type, count, flags) \
	struct {                                                       \
		__uint(type, BPF_MAP_TYPE_##map_type);                 \
		__uint(map_flags, flags);                              \
		__uint(max_entries, count);                            \
		__uint(key_size, sizeof(key_type));                    \
		__uint(value_size, sizeof(value_type));                \
	} name SEC(".maps") SHARED

#define DEFINE_QUEUE(name, bytes)                   \
	struct {                                    \
		__uint(type, BPF_MAP_TYPE_RINGBUF); \
		__uint(max_entries, bytes);         \
	} name SEC(".maps") SHARED

#define PF_FORKNOEXEC 0x40
#define PF_KTHREAD 0x00200000

struct list_head {
	struct list_head *next;
} RELOCATED;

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

struct cfs_rq {
	struct task_group *tg;
	__u64 throttled_clock_pelt_time;
	int throttle_count;
} RELOCATED;

struct sched_entity {
	struct cfs_rq *cfs_rq;
} RELOCATED;

struct kernfs_node {
	__u64 id;
	const char *name;
} RELOCATED;

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
} RELOCATED;

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
	struct cgroup_root {
		int hierarchy_id;
	} RELOCATED *root;
} RELOCATED;

struct task_group {
	struct cgroup_subsys_state css;
	struct task_group *parent;
	struct cfs_bandwidth {
		__s64 period;
		__u64 quota;
		int nr_throttled;
	} RELOCATED cfs_bandwidth;
} RELOCATED;

struct css_set {
	struct cgroup_subsys_state *subsys[1];
	struct cgroup *dfl_cgrp;
} RELOCATED;

struct cred {
	struct {
		__u32 val;
	} euid;
} RELOCATED;

struct sigpending {
	struct {
		unsigned long sig[1];
	} signal;
} RELOCATED;

struct signal_struct {
	struct sigpending shared_pending;
} RELOCATED;

struct uprobe_task {
	unsigned int depth;
} RELOCATED;

struct task_struct {
	struct pid *thread_pid;
	struct thread_info thread_info;
	unsigned int __state, flags;
	int prio;
	int exit_state;
	int pid, tgid;
	unsigned in_iowait : 1, in_execve : 1;
	int on_cpu;
	__u64 start_time;
	struct sched_entity se;
	struct css_set *cgroups;
	struct task_struct *real_parent, *group_leader;
	const struct cred *cred;
	struct sigpending pending;
	struct signal_struct *signal;
	struct {
		unsigned long sig[1];
	} blocked;
	struct mm_struct *mm;
	struct files_struct *files;
	struct uprobe_task *utask;
	struct reclaim_state *reclaim_state;
	struct capture_control *capture_control;
	char comm[16];
} RELOCATED;

/* 0 if it cannot be read. */
static __always_inline __u64 kernel_word(__u64 address)
{
	__u64 word = 0;
	bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
	return word;
}

char LICENSE[] SEC("license") SHARED = "Dual MIT/GPL";
