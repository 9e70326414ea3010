/* What BPF programs and their loaders both lay out in memory. */
#pragma once

#include "host_kernel.h"
#include "page_layout.h"

/* One CPU's writer. It has two cache lines to itself, since processors fetch them in pairs. */
struct ring_control {
	__u64 last_ns;
	__u64 events; /* counted after the commit */
	__u64 run_queue_address;
	__u32 page;	  /* the index of the open page in its map */
	__u32 used_bytes; /* starts out full, which sends the first event to the slow path */
	__u32 busy;
	/* The loader sets these three, page_count last. */
	__u32 late; /* the CPU came online after the start, and has a map of its own */
	__u32 first_page;
	__u32 page_count;
	__u64 sequence;
	__u64 switched_to; /* in the scheduler's ring: the task that this CPU's last switch chose */
	__u64 lost;
	__u64 position;	   /* of a ring whose writers preempt each other; see shared_ring.bpf.h */
	__u32 running_tid; /* in the scheduler's ring: as its last record says */
	__u32 reserved;
	__u64 switched_ns; /* in the scheduler's ring: when the last switch was */
	__u8 padding[32];
};

#define RECENT_RECORD_BITS 8

/* The scheduler's writer also remembers which records it can repeat. */
struct repeating_control {
	struct ring_control ring;
	/* By a hash of what a record says: where in the page one like it may lie. */
	__u16 recent_offsets[1 << RECENT_RECORD_BITS];
};

/* How to get from a task to its CPU's run queue and preempt counter. All zeros if it cannot. */
struct irq_layout {
	__u32 cfs_rq_offset, rq_offset;
	__s32 count_offset; /* from the run queue, or from the task if it is in that */
	__u32 hardirq_mask;
	/* From the run queue to the running monotonic and wall-clock soft timers; 0 if not known.
	 */
	__s32 soft_timers_from_queue[2];
};

/* Offsets in task_struct, and then in mm_struct. All zeros if they are not known. */
struct task_layout {
	__u32 in_execve, in_execve_mask;
	__u32 mm, thread_pointer;
	__u32 start_code, start_stack, exec_vm;
};

/* The recorder's own. Its level is 0 on the host, and then nothing else is set. */
struct pid_namespace {
	__u64 address;
	__u32 level;
	__u32 leader_offset, pid_offset;    /* in a task */
	__u32 level_offset, numbers_offset; /* in a struct pid */
};

#define UPID_BYTES 16
#define KNOWN_IDS_MAX 16384
/* A task outside that namespace has the kernel's own id, with this bit set. */
#define ID_IS_OUTSIDE (TID_LIMIT / 2)

struct inner_id {
	__u64 time_ns;
	__u32 tid, inner_tid;
};

#define CGROUP_FOLDERS_MAX 16
#define CGROUP_FOLDER_BYTES 256

struct cgroup_move {
	__u64 time_ns;
	__u32 pid, used_bytes;
	char folders[3 * CGROUP_FOLDER_BYTES]; /* of its path, innermost first, each with its NUL */
};

enum module_report_type { MODULE_LOADED, MODULE_INITIALISED, MODULE_FREED, MODULE_FUNCTION };

/* A MODULE_FUNCTION belongs to the module that the same thread reported last. */
struct module_report {
	__u64 time_ns, start, bytes;
	__u32 tid, type;
	char name[96];
};

#define SCOPE_WORDS (TID_LIMIT / 64)

struct sample_settings {
	struct irq_layout irq;
	__u32 all, by_pid, by_cgroup;
	struct task_layout task;
	__u32 takes_user_stacks;
};
