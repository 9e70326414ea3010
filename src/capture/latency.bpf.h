/*
 * What every latency program shares. Each occurrence counts in its CPU's histogram. A longer one
 * becomes a report, which goes into the CPU's tables, perhaps into the ring, and perhaps triggers.
 */
#pragma once

#include "latency_shared.h"
#include "ring.bpf.h"
#include "scope.bpf.h"

#include <bpf/bpf_core_read.h>

/* For a member of any width. The analyzer cannot know that it has one. */
#define READ_BITS(from, member) BPF_CORE_READ_BITFIELD(from, member) /* NOLINT */

#define REPORT_FRAMES 48
#define CGROUP_DEPTH_MAX 16
/* One CPU puts a stack into the ring this often, on average. Longer waits may run further ahead. */
#define STACK_COST_NS 4000000ULL
#define STACK_BURST_NS (50 * STACK_COST_NS)

const volatile struct latency_settings settings SHARED = {0};
struct latency_control control SHARED = {0};

DEFINE_RING(latency);
DEFINE_RING(tables);

#define SHARED_ARRAY(name, item, count)            \
	struct {                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY);  \
		__uint(map_flags, BPF_F_MMAPABLE); \
		__uint(max_entries, count);        \
		__uint(key_size, sizeof(__u32));   \
		__uint(value_size, sizeof(item));  \
	} name SEC(".maps") SHARED

/* The loader sizes these two. */
SHARED_ARRAY(lb_cpus, struct cpu_latency, 1);
SHARED_ARRAY(lb_slots, struct task_slot, 1);

struct report {
	__u32 busy, in_ring;
	__u32 rows[2]; /* in which it is the new worst: an index, plus 1 */
	__u64 end_ns;
	struct suspect who;
	__u64 frames[REPORT_FRAMES];
};

/* One for each kind. Whoever holds it is also the only writer of that kind's tables on this CPU. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, LATENCY_KIND_END);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct report));
} lb_reports SEC(".maps") SHARED;

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 32 * 1024);
} lb_breaches SEC(".maps") SHARED;

static __always_inline int measures(enum latency_kind kind)
{
	return (settings.kinds & KIND_BIT(kind)) != 0;
}

static __always_inline struct cpu_latency *cpu_latency(__u32 cpu)
{
	return bpf_map_lookup_elem(&lb_cpus, &cpu);
}

static __always_inline struct cpu_latency *this_cpu(void)
{
	return cpu_latency(bpf_get_smp_processor_id());
}

/* Unlike the kernel's helper, this works for a task that is not the current one. */
static __always_inline int is_in_cgroup(const struct task_struct *task)
{
	const struct cgroup_subsys_state *level = &task->cgroups->dfl_cgrp->self;
	for (int i = 0; i < CGROUP_DEPTH_MAX && level; i++, level = level->parent)
		if (level->cgroup->kn->id == control.cgroup_id)
			return 1;
	return 0;
}

static __always_inline int is_in_scope(const struct task_struct *task)
{
	return settings.all || (settings.by_pid && scope_has(task->tgid)) ||
	       (settings.by_cgroup && is_in_cgroup(task));
}

#define TWICE(...) __VA_ARGS__, __VA_ARGS__
#define TIMES_8(value) TWICE(TWICE(TWICE(value)))
#define TIMES_32(value) TWICE(TWICE(TIMES_8(value)))

static const __u8 highest_bit[256] = {0,
				      0,
				      TWICE(1),
				      TWICE(TWICE(2)),
				      TIMES_8(3),
				      TWICE(TIMES_8(4)),
				      TIMES_32(5),
				      TWICE(TIMES_32(6)),
				      TWICE(TWICE(TIMES_32(7)))};

/* BPF cannot count leading zeros. Most waits for a CPU lie in the first range. */
static __always_inline __u64 bucket_of(__u64 ns)
{
	__u64 shift = 9;
	if (unlikely(ns - (1 << 9) >= (1 << 17) - (1 << 9)))
		shift = ns >> 33 ? 33 : ns >> 25 ? 25 : ns >> 17 ? 17 : 1;
	ns >>= shift;
	barrier_var(ns);
	__u64 bucket = shift + (ns < sizeof(highest_bit) ? highest_bit[ns] : 8);
	barrier_var(bucket);
	return bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1;
}

static __always_inline void profile_count(struct cpu_latency *cpu, enum latency_kind kind, __u64 ns)
{
	struct histogram *histogram = &cpu->histograms[kind];
	/* Only these two can be preempted by another writer of the same histogram. */
	if (kind == LATENCY_RECLAIM || kind == LATENCY_SPAN) {
		__sync_fetch_and_add(&histogram->buckets[bucket_of(ns)], 1);
		__sync_fetch_and_add(&histogram->total_ns, ns);
	} else {
		histogram->buckets[bucket_of(ns)]++;
		histogram->total_ns += ns;
	}
}

static __always_inline void profile_miss(enum latency_kind kind)
{
	struct cpu_latency *cpu = this_cpu();
	if (cpu)
		__sync_fetch_and_add(&cpu->histograms[kind].missed, 1);
}

static __always_inline void profile_drop(__u64 kind, __u64 count)
{
	struct cpu_latency *cpu = this_cpu();
	barrier_var(kind);
	if (cpu && kind < PROFILE_COUNT)
		__sync_fetch_and_add(&cpu->histograms[kind].dropped, count);
}

/* Some kernels leave an older name's tail behind the end. */
static __always_inline void copy_comm(char *to, const struct task_struct *task)
{
	__u64 low = *(const __u64 *)task->comm, high = *(const __u64 *)(task->comm + 8);
	__u64 low_end = (low - 0x0101010101010101ULL) & ~low & 0x8080808080808080ULL;
	__u64 high_end = (high - 0x0101010101010101ULL) & ~high & 0x8080808080808080ULL;
	((__u64 *)to)[0] = low & (low_end ^ (low_end - 1));
	((__u64 *)to)[1] = low_end ? 0 : high & (high_end ^ (high_end - 1));
}

static __always_inline void describe_task(struct suspect *who, const struct task_struct *task)
{
	const struct task_struct *parent = task->real_parent->group_leader;
	__u32 recorder = control.recorder_pid;
	who->what.pid = task->tgid;
	who->what.tid = task->pid;
	who->what.flags = is_in_scope(task) ? OCCURRENCE_IN_SCOPE : 0;
	who->uid = task->cred->euid.val;
	/* Workers, and theirs, never exec. The command of `run` does. */
	if (task->tgid == recorder ||
	    ((task->group_leader->flags & PF_FORKNOEXEC) &&
	     (parent->tgid == recorder ||
	      ((parent->flags & PF_FORKNOEXEC) && parent->real_parent->tgid == recorder))))
		who->what.flags |= OCCURRENCE_IS_OURS;
	copy_comm(who->comm, task);
	copy_comm(who->process, task->group_leader);
}

/* Every success must be followed by report_finish(). `task` may be NULL. */
static __always_inline struct report *report_begin(enum latency_kind kind, __u64 end_ns, __u64 ns,
						   const struct task_struct *task)
{
	__u32 index = kind;
	struct report *report = bpf_map_lookup_elem(&lb_reports, &index);
	if (!report || __sync_lock_test_and_set(&report->busy, 1)) {
		profile_drop(kind, 1);
		return NULL;
	}
	report->in_ring = report->rows[0] = report->rows[1] = 0;
	report->end_ns = end_ns;
	report->who = (struct suspect){{.duration_ns = ns, .kind = kind}};
	if (task)
		describe_task(&report->who, task);
	return report;
}

static __always_inline int report_is_in_scope(const struct report *report)
{
	return (report->who.what.flags & OCCURRENCE_IN_SCOPE) != 0;
}

static __always_inline void report_got_frames(struct report *report, long bytes)
{
	report->who.what.kernel_frames = bytes > 0 ? (__u64)bytes / sizeof(__u64) : 0;
}

/* Whether this CPU can afford another stack in the ring. */
static __always_inline int spend_on_stack(__u64 now_ns, __u64 ns)
{
	struct cpu_latency *cpu = this_cpu();
	__u64 burst_ns = ns < 4 * control.sleep_floor_ns ? STACK_BURST_NS : 2 * STACK_BURST_NS;
	if (!cpu || cpu->stacks_spent_ns > now_ns + burst_ns)
		return 0;
	cpu->stacks_spent_ns =
		(cpu->stacks_spent_ns > now_ns ? cpu->stacks_spent_ns : now_ns) + STACK_COST_NS;
	return 1;
}

SUBPROGRAM int report_key_by_caller(struct report *report, int entered)
{
	if (report)
		report->who.what.key = find_caller(&control, report->frames,
						   report->who.what.kernel_frames, entered);
	return 0;
}

static __always_inline struct row *table_rows(__u32 page_index)
{
	struct ring_writer tables = RING(tables);
	if (!ring_find(&tables) || !LOAD(tables.control->page_count))
		return NULL;
	struct page *page = ring_page(&tables, tables.control->first_page + page_index);
	return page ? (struct row *)page->data : NULL;
}

/* A row that is full gives way to a worse offender. Notes the row if the report is its new worst.
 */
SUBPROGRAM int table_count(struct report *report, __u32 by_process)
{
	if (!report)
		return 0;
	const struct suspect *who = &report->who;
	/* With its name, since pids come round again. */
	__u64 key = by_process ? *(const __u64 *)who->process * 0x9e3779b97f4a7c15ULL >> 32 << 32 |
					 who->what.pid
			       : who->what.key;
	__u32 page = (who->what.kind * 2 + by_process) * TABLE_PAGES +
		     (__u32)(key * 0x9e3779b97f4a7c15ULL >> 40) % TABLE_PAGES;
	struct row *rows = table_rows(page);
	if (!rows)
		return 0;
	__u32 epoch = control.epoch;
	/* The least worst duration, with its row in the low bits. */
	__u64 least = ~0ULL >> 1, at = 0;
	for (; at < ROWS_PER_PAGE; at++) {
		int used = rows[at].epoch == epoch;
		if (used && rows[at].key == key)
			break;
		__u64 rank = (used ? rows[at].worst.what.duration_ns << 4 : 0) | at;
		__u64 less = (__s64)(rank - least) >> 63;
		barrier_var(less);
		least += (rank - least) & less;
	}
	int is_new = at == ROWS_PER_PAGE;
	if (is_new)
		at = least & 15;
	barrier_var(at);
	if (at >= ROWS_PER_PAGE)
		return 0;
	struct row *row = &rows[at];
	if (is_new) {
		int gives_way = least >> 4 < who->what.duration_ns;
		if (!gives_way || row->epoch == epoch)
			profile_drop(who->what.kind, gives_way ? row->count : 1);
		if (!gives_way)
			return 0;
		/* Pairs with copy_row() in profile_tables.c, as do the stores in table_fill(). */
		STORE(row->version, row->version | 1);
		bpf_order_stores();
		row->epoch = epoch;
		row->key = key;
		row->count = row->total_ns = 0;
	}
	row->count++;
	row->total_ns += who->what.duration_ns;
	if (is_new || who->what.duration_ns > row->worst.what.duration_ns)
		report->rows[by_process & 1] = page * ROWS_PER_PAGE + at + 1;
	return 0;
}

SUBPROGRAM int table_fill(const struct report *report, __u32 index)
{
	struct row *rows = table_rows(index / ROWS_PER_PAGE);
	__u64 at = index % ROWS_PER_PAGE;
	barrier_var(at);
	if (!report || !rows || at >= ROWS_PER_PAGE)
		return 0;
	struct row *row = &rows[at];
	STORE(row->version, row->version | 1);
	bpf_order_stores();
	row->worst_end_ns = report->end_ns;
	row->worst = report->who;
	__builtin_memcpy(row->frames, report->frames, sizeof(row->frames));
	bpf_order_stores();
	STORE(row->version, row->version + 1);
	return 0;
}

enum { BY_KEY = 1, BY_PROCESS = 2 };

/* Counts it in the tables. Returns whether it is the worst of a row. */
static __always_inline int report_rank(struct report *report, unsigned tables)
{
	if (tables & BY_KEY)
		table_count(report, 0);
	if (tables & BY_PROCESS)
		table_count(report, 1);
	return report->rows[0] || report->rows[1];
}

SUBPROGRAM int report_write(const struct report *report)
{
	struct ring_writer writer = RING(latency);
	if (!report || !ring_claim_shared(&writer))
		return 0;
	struct record {
		struct sized_record header;
		struct occurrence what;
	};
	__u64 count = report->who.what.kernel_frames;
	__u32 bytes = sizeof(struct record) + count * sizeof(__u64);
	if (!ring_reserve(&writer, bytes, sizeof(struct record))) {
		ring_drop(&writer);
		return 0;
	}
	struct record *record = (void *)(writer.page->data + writer.used_bytes);
	record->header = (struct sized_record){record_head(TAG_SIZED, writer.delta_ns),
					       OCCURRENCE_RECORD, bytes};
	record->what = report->who.what;
	__u64 written_ns = writer.control->last_ns;
	record->what.lag_ns = written_ns > report->end_ns ? written_ns - report->end_ns : 0;
	for (__u64 i = 0; i < REPORT_FRAMES && i < count; i++) {
		__u64 to = writer.used_bytes + sizeof(*record) + i * sizeof(__u64);
		barrier_var(to);
		if (to > PAGE_DATA_BYTES - sizeof(__u64))
			break;
		*(__u64 *)(writer.page->data + to) = report->frames[i];
	}
	ring_commit(&writer, bytes);
	return 0;
}

SUBPROGRAM int rule_is_breached(const struct report *report, __u64 index)
{
	barrier_var(index);
	if (!report || index >= KERNEL_RULES_MAX)
		return -1;
	__u64 threshold_ns = rule_threshold(&control.rules[index], &report->who);
	return threshold_ns ? report->who.what.duration_ns >= threshold_ns : -1;
}

SUBPROGRAM int report_trigger(const struct report *report, __u32 of_machine)
{
	if (!report)
		return 0;
	__u64 lane = of_machine ? BREACH_LANES : report->who.uid % BREACH_LANES;
	barrier_var(lane);
	if (lane > BREACH_LANES)
		return 0;
	struct breach breach = {report->end_ns, report->who};
	if (report->end_ns < control.quiet_until_ns[lane] ||
	    bpf_ringbuf_output(&lb_breaches, &breach, sizeof(breach), BPF_RB_FORCE_WAKEUP))
		__sync_fetch_and_add(&control.suppressed, 1);
	else
		control.quiet_until_ns[lane] = report->end_ns + control.breach_interval_ns;
	return 0;
}

SUBPROGRAM int report_is_slow(const struct report *report)
{
	for (__u32 i = 0; i < KERNEL_RULES_MAX && i < control.rule_count; i++) {
		int verdict = rule_is_breached(report, i);
		if (verdict >= 0)
			return verdict;
	}
	return 0;
}

static __always_inline int kind_is_of_machine(enum latency_kind kind)
{
	return kind == LATENCY_IO || kind == LATENCY_IRQ || kind == LATENCY_SOFTIRQ ||
	       kind == LATENCY_IRQOFF || kind == LATENCY_PREEMPTOFF;
}

static __always_inline int report_breaches(const struct report *report, enum latency_kind kind)
{
	__u64 ns = report->who.what.duration_ns;
	if (!kind_is_of_machine(kind) &&
	    (!report_is_in_scope(report) || (report->who.what.flags & OCCURRENCE_IS_OURS)))
		return 0;
	if (kind == LATENCY_CRASH)
		return control.on_crash != 0;
	if (kind == LATENCY_SPAN)
		return ns >= control.span_ns[report->who.what.key % FUNCTION_SPANS_MAX];
	return kind < PROFILE_COUNT && ns >= control.least_ns[kind] && report_is_slow(report);
}

static __always_inline void report_finish(struct report *report, enum latency_kind kind)
{
	if (kind < PROFILE_COUNT && report->rows[0])
		table_fill(report, report->rows[0] - 1);
	if (kind < PROFILE_COUNT && report->rows[1])
		table_fill(report, report->rows[1] - 1);
	int breaches = report_breaches(report, kind);
	/* First, so that the snapshot has it. A span has records of its own. */
	if (report->in_ring || (breaches && kind != LATENCY_SPAN))
		report_write(report);
	if (breaches)
		report_trigger(report, kind_is_of_machine(kind));
	bpf_order_stores();
	STORE(report->busy, 0);
}

/* Returns its index, or -1 if every place that it may have is taken. */
SUBPROGRAM int slot_search(__u32 tid, __u32 may_create)
{
	for (__u32 probe = 0; probe < SLOT_PROBES; probe++) {
		__u32 index = slot_index(tid, probe, settings.slot_mask);
		const struct task_slot *slot = bpf_map_lookup_elem(&lb_slots, &index);
		if (slot && slot->tid == tid)
			return (int)slot_index(tid, probe, settings.slot_mask);
	}
	for (__u32 probe = 0; may_create && probe < SLOT_PROBES; probe++) {
		__u32 index = slot_index(tid, probe, settings.slot_mask);
		struct task_slot *slot = bpf_map_lookup_elem(&lb_slots, &index);
		__u32 before = slot ? __sync_val_compare_and_swap(&slot->tid, 0, tid) : 1;
		if (slot && (!before || before == tid))
			return (int)slot_index(tid, probe, settings.slot_mask);
	}
	if (may_create)
		profile_miss(LATENCY_RUNQ);
	return -1;
}

/* NULL for the idle task. */
static __always_inline struct task_slot *slot_of(__u32 tid, int may_create)
{
	if (!tid || !settings.slot_mask)
		return NULL;
	__u32 index = tid & settings.slot_mask;
	struct task_slot *slot = bpf_map_lookup_elem(&lb_slots, &index);
	if (!slot || !unlikely(slot->tid != tid))
		return slot;
	index = slot_search(tid, may_create);
	return bpf_map_lookup_elem(&lb_slots, &index);
}

static __always_inline struct task_slot *current_slot(int may_create)
{
	return slot_of((__u32)bpf_get_current_pid_tgid(), may_create);
}
