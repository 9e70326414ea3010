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

#define PF_FORKNOEXEC 0x40
#define PF_KTHREAD 0x00200000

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
	__u64 throttled_clock_pelt_time;
	int throttle_count;
} RELOCATED;

struct sched_entity {
	struct cfs_rq *cfs_rq;
} RELOCATED;

struct kernfs_node {
	__u64 id;
} RELOCATED;

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
} RELOCATED;

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
} RELOCATED;

struct css_set {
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
	struct sched_entity se;
	struct css_set *cgroups;
	struct task_struct *real_parent, *group_leader;
	const struct cred *cred;
	struct sigpending pending;
	struct signal_struct *signal;
	struct {
		unsigned long sig[1];
	} blocked;
	struct uprobe_task *utask;
	char comm[16];
} RELOCATED;

char LICENSE[] SEC("license") SHARED = "Dual MIT/GPL";
