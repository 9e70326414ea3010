/* What the latency programs and their loader both lay out in memory, and both compute. */
#pragma once

#include "bpf_shared.h"
#include "profile_layout.h"
#include "raw_stack_layout.h"

#define NEVER_NS (~0ULL)

enum slot_state { SLOT_RUNNING, SLOT_RUNNABLE, SLOT_SLEEPING, SLOT_BLOCKED, SLOT_STOPPED };

/* What one thread is doing. It takes the first free one of SLOT_PROBES places, until it dies. */
struct task_slot {
	__u32 tid; /* 0 while free */
	__u8 state, in_scope, was_throttled, run_ticks;
	__u64 since_ns;
	__u32 pid;
	__u32 woken_running_ns; /* the low bits of when a wake-up found it still on its CPU */
	__u32 throttle_mark;
	__u16 cpu;
	__u8 reclaim_is_marked; /* is_reclaiming() held when the reclaim began */
	__u8 serves;		/* it has a struct server_thread */
	__u64 lock_since_ns, reclaim_since_ns;
	__u32 lock; /* the low half of its address */
	__u32 reclaim_unreported_ns;
	/* Where it has been waiting again and again, and the low bits of since when. */
	__u32 place : 30;
	__u32 place_grace : 2; /* see PLACE_GRACE */
	__u32 place_since;
};

/*
 * So many short waits may follow a timeout before the place is forgotten, and one fewer a long
 * wait. They may be for a condition variable's mutex, or be ended by a signal or a needless
 * wake-up.
 */
#define PLACE_GRACE 3

/* The unit of place_since is about a microsecond. */
#define PLACE_TIME_SHIFT 10

/* For how long before this time the thread had been waiting at its place. */
static inline __u64 slot_ns_at_place(const struct task_slot *slot, __u64 time_ns)
{
	return (__u64)((__u32)(time_ns >> PLACE_TIME_SHIFT) - slot->place_since)
	       << PLACE_TIME_SHIFT;
}

/* A byte for each slot, set while it is in use. A scan reads these, and passes over most slots. */
#define MARKS_PER_WORD 8
struct slot_marks {
	__u8 is_used[MARKS_PER_WORD];
};

#define SLOT_PROBES 8
/* A thread that so many ticks find running, with no sleep between, is in a long run. */
#define LONG_RUN_TICKS 2

static inline __u32 slot_index(__u32 id, __u32 probe, __u32 mask)
{
	return (id + probe * ((id * 2654435761U >> 16) | 1)) & mask;
}

#define IO_SLOTS 4096

/* A block request that a driver has. */
struct io_slot {
	__u64 request; /* 0 while free */
	__u64 since_ns;
	struct task_occurrence who;
};

/* What lb_check_io() is asked. */
struct io_query {
	__u64 since_ns;
	__u32 index, reserved;
};

struct __attribute__((aligned(PAGE_BYTES))) cpu_latency {
	struct page_header header;
	struct histogram histograms[PROFILE_PLACES]; /* by profile_place() */
	/* When this CPU began each of these, or 0. */
	__u64 irq_ns, softirq_ns, spin_ns, irqoff_ns, preemptoff_ns;
	__u64 spin_lock, irqoff_address, preemptoff_address;
	__u32 softirq_tid;
	__u32 is_copying_crash; /* into the ring of raw stacks */
	__u64 long_irq_end_ns;
	__u64 tick_ns, steal_ns;
	__u64 late_end_ns, late_ns; /* of the worst recent tick */
	__u64 stacks_spent_ns;	    /* until when its stacks use up its allowance */
	__u64 requests_spent_ns, runq_spent_ns,
		retransmits_spent_ns; /* the same for those records */
};

_Static_assert(sizeof(struct cpu_latency) == PAGE_BYTES,
	       "recovery finds it as one page, which has room for 12 profiles");

#define BREACH_GROUPS 64
#define SERVER_THREADS_MAX 4096
#define CALL_STRIPES 4

struct code_range {
	__u64 start, end;
};

/* Programs that end waits. Only their count of skipped runs shows that an end was missed. */
enum end_program { END_LOCK, END_LOCK_SPARE, END_IO, END_PROGRAM_COUNT };

struct skip_note {
	__u64 count, noticed_ns;
};

/* The loader may change any of this while the programs run. */
struct latency_control {
	__u64 cgroup_id;
	__u32 epoch, recorder_pid;
	__u32 on_crash, run_stack_stride;
	/* From these durations on, an occurrence goes into the tables, and into the ring. */
	__u64 table_floor_ns[LATENCY_KIND_END], ring_floor_ns[LATENCY_KIND_END];
	__u64 sleep_floor_ns;
	/* The scheduler's and the locks' own code, which a caller lies beyond. */
	struct code_range wait_code[2];
	__u64 least_ns[LATENCY_KIND_END], span_ns[FUNCTION_SPANS_MAX];
	__u64 breach_interval_ns;
	/*
	 * The version's lowest bit says which set holds. A reload fills the other, and then raises
	 * the version. A reader starts again if that has changed while it read.
	 */
	__u64 rules_version;
	struct slow_rules rule_sets[2]; /* in each, the named rules come first */
	/* What the histograms held when the profiles last started afresh, and when that was. */
	struct histogram baseline[LATENCY_KIND_END];
	__u64 reset_ns;
	/* The watcher keeps these here, so that they outlive it. */
	struct skip_note skips[END_PROGRAM_COUNT];
	/* The programs write these. Users are spread over groups that are each limited apart, so
	 * that one user's storm of breaches does not hide all others'. The last group is the
	 * machine's. */
	__u64 quiet_until_ns[BREACH_GROUPS + 1];
	__u64 suppressed;
	__u32 has_many_open_requests; /* some lie beyond OPEN_REQUESTS_FIRST. The watcher clears it
				       */
	/* Set once any of 64 server threads in a row has been a loop, so that a scan can skip most.
	 */
	__u8 has_loops[SERVER_THREADS_MAX / 64];
	/* Of each timed function. CPUs are spread over the stripes, so that few write to one. */
	struct histogram calls[CALL_STRIPES][FUNCTION_SPANS_MAX];
};

/* Fixed when the programs load. */
struct latency_settings {
	struct irq_layout irq;
	struct task_layout task;
	__u32 kinds;
	__u32 all, by_pid, by_cgroup;
	__u32 slot_mask, cpu_count;
	/* Of a struct that begins with 32 bits; 0 unless the kernel can cast to it. */
	__u32 counter_type_id;
	__u32 can_read_kernel, takes_user_stacks, has_late_ticks, is_virtual;
	__s32 steal_from_queue;	    /* from the run queue to the stolen time; 0 if not known */
	__s32 timers_from_queue[2]; /* the same for the running monotonic and wall-clock timers */
	__u32 service_stripe_mask;
	__u64 page_bytes, tick_ns, request_record_cost_ns;
};

struct breach {
	__u64 end_ns;
	struct task_occurrence who;
};

static inline int is_wait_code(const struct latency_control *control, __u64 address)
{
	return (address >= control->wait_code[0].start && address < control->wait_code[0].end) ||
	       (address >= control->wait_code[1].start && address < control->wait_code[1].end);
}

#define CALLER_DEPTH 16

/* The first frame beyond the scheduler's and the locks' code, or 0. A waiting thread's stack has
 * `entered` that code already. */
static inline __u64 find_caller(const struct latency_control *control, const __u64 *frames,
				__u32 count, int entered)
{
	for (__u32 i = 0; i < CALLER_DEPTH && i < count; i++) {
		if (is_wait_code(control, frames[i]))
			entered = 1;
		else if (entered)
			return frames[i];
	}
	return 0;
}

/* What the iterator says of one thread. Its saved registers and kernel frames follow. */
struct thread_report {
	struct task_occurrence who;
	__u32 is_on_cpu, cpu, in_pid_namespace;
	__u16 is_runnable, is_reclaiming;
	__u64 task_address, registers_address; /* in the kernel */
	struct task_memory memory;
};
