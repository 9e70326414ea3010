/*
 * What every latency program shares. Each occurrence counts in its CPU's histogram. A longer one
 * becomes a report, which goes into the CPU's tables, perhaps into the ring, and perhaps triggers.
 */
#pragma once

#include "latency_shared.h"
#include "scope.bpf.h"
#include "shared_ring.bpf.h"

#include <bpf/bpf_core_read.h>

/* For a member of any width. The analyzer cannot know that it has one. */
#define READ_BITS(from, member) BPF_CORE_READ_BITFIELD(from, member) /* NOLINT */

/* It takes an object's bare address, and so is safe after that has been freed. */
#define READ_AT(type, address, ...)                                  \
	({                                                           \
		const struct type *object = (const void *)(address); \
		BPF_CORE_READ(object, __VA_ARGS__);                  \
	})

#define REPORT_FRAMES 48
#define CGROUP_DEPTH_MAX 16
/* One CPU puts a stack into the ring this often, on average. Longer waits may run further ahead. */
#define STACK_COST_NS 4000000ULL
#define STACK_BURST_NS (50 * STACK_COST_NS)

const volatile struct latency_settings settings SHARED = {0};
struct latency_control control SHARED = {0};

DEFINE_RING(latency);
DEFINE_RING(tables);

/* The loader sizes these two. */
DEFINE_MAP(lb_cpus, ARRAY, __u32, struct cpu_latency, 1, BPF_F_MMAPABLE);
DEFINE_MAP(lb_slots, ARRAY, __u32, struct task_slot, 1, BPF_F_MMAPABLE);

/* It lies on its program's stack, so programs that preempt each other never share one. */
struct report {
	__u8 in_ring;
	__u8 is_left_out;    /* of the ring, even if it breaks a rule */
	__u16 profile_place; /* of its kind */
	__u32 frames_index;  /* in lb_frames */
	__u32 rows[2];	     /* which it holds, as their new worst: an index, plus 1 */
	__u64 end_ns;
	struct task_occurrence who;
};

/* The reclaim profile has this many programs that end a wait. */
#define RECLAIM_WORKS 3

struct report_frames {
	__u64 addresses[REPORT_FRAMES];
};

/*
 * Frames would not fit the stack. The kernel never starts a tracepoint's or a timer's program on a
 * CPU where it is still under way, so each kind has a place, and each reclaim program one more.
 * Uprobes have no such guard, and so a span's report must have no frames.
 */
DEFINE_MAP(lb_frames, PERCPU_ARRAY, __u32, struct report_frames, LATENCY_KIND_END + RECLAIM_WORKS,
	   0);

DEFINE_QUEUE(lb_breaches, 32 * 1024);
/*
 * A queue has a spinlock, and a wait for that runs lb_lock_end() with the lock held. If that wrote
 * to the same queue, older kernels would spin for ever. It is this queue's only writer, and the
 * kernel never nests it with itself.
 */
DEFINE_QUEUE(lb_lock_breaches, 32 * 1024);

static __always_inline __u32 hash_word(__u64 word)
{
	return word * 0x9e3779b97f4a7c15ULL >> 32;
}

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

/*
 * The kernel sets one of these before the tracepoint that begins reclaim or compaction, and clears
 * it after the one that ends it. Only compaction that root asks for by hand has no such mark.
 */
static __always_inline int is_reclaiming(const struct task_struct *task)
{
	return task->reclaim_state ||
	       (bpf_core_field_exists(task->capture_control) && task->capture_control);
}

struct task_struct___hooked {
	struct {
		void *first;
	} rethooks;
} RELOCATED;

/* Linux 6.1 warns if it unwinds another task past a return probe while that task is runnable. */
static __always_inline int has_return_probe(const struct task_struct *task)
{
	const struct task_struct___hooked *hooked = (const void *)task;
	return bpf_core_field_exists(hooked->rethooks.first) && hooked->rethooks.first;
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
	struct histogram *histogram = &cpu->histograms[profile_place(kind)];
	if (kind_is(kind, KIND_HAS_RACING_WRITERS)) {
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
		__sync_fetch_and_add(&cpu->histograms[profile_place(kind)].missed, 1);
}

static __always_inline void profile_drop(__u64 place, __u64 count)
{
	struct cpu_latency *cpu = this_cpu();
	barrier_var(place);
	if (cpu && place < PROFILE_PLACES)
		__sync_fetch_and_add(&cpu->histograms[place].dropped, count);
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

/* Workers, and theirs, never exec. The command of `run` does. */
static __always_inline int is_recorders(const struct task_struct *task)
{
	const struct task_struct *parent = task->real_parent->group_leader;
	__u32 recorder = control.recorder_pid;
	return task->tgid == recorder ||
	       ((task->group_leader->flags & PF_FORKNOEXEC) &&
		(parent->tgid == recorder ||
		 ((parent->flags & PF_FORKNOEXEC) && parent->real_parent->tgid == recorder)));
}

static __always_inline void describe_task(struct task_occurrence *who,
					  const struct task_struct *task)
{
	who->what.pid = task->tgid;
	who->what.tid = task->pid;
	who->what.flags = is_in_scope(task) ? OCCURRENCE_IN_SCOPE : 0;
	who->uid = task->cred->euid.val;
	if (is_recorders(task))
		who->what.flags |= OCCURRENCE_IS_OURS;
	copy_comm(who->comm, task);
	copy_comm(who->process, task->group_leader);
}

static __always_inline struct report *report_init(struct report *report, enum latency_kind kind,
						  __u64 end_ns, __u64 ns,
						  const struct task_struct *task)
{
	*report = (struct report){.profile_place = profile_place(kind),
				  .frames_index = kind,
				  .end_ns = end_ns,
				  .who.what = {.duration_ns = ns, .kind = kind}};
	if (task)
		describe_task(&report->who, task);
	return report;
}

/* The report lasts until the end of the block. Call report_finish() on it. `task` may be NULL. */
#define report_begin(kind, end_ns, ns, task) \
	report_init(&(struct report){0}, kind, end_ns, ns, task)

static __always_inline int report_is_in_scope(const struct report *report)
{
	return (report->who.what.flags & OCCURRENCE_IN_SCOPE) != 0;
}

static __always_inline void report_got_frames(struct report *report, long bytes)
{
	report->who.what.kernel_frames = bytes > 0 ? (__u64)bytes / sizeof(__u64) : 0;
}

static __always_inline __u64 *report_frames(const struct report *report)
{
	__u32 index = report->frames_index;
	return bpf_map_lookup_elem(&lb_frames, &index);
}

/* Takes up to `count` frames of the current kernel stack. */
static __always_inline void report_take_stack(struct report *report, void *context, __u32 count)
{
	__u64 *frames = report_frames(report);
	if (frames)
		report_got_frames(report, bpf_get_stack(context, frames, count * sizeof(__u64), 0));
}

/* Whether an allowance has room for one more of what may come every `cost_ns` on average. */
static __always_inline int spend(__u64 *spent_ns, __u64 now_ns, __u64 cost_ns, __u64 burst_ns)
{
	if (*spent_ns > now_ns + burst_ns)
		return 0;
	*spent_ns = (*spent_ns > now_ns ? *spent_ns : now_ns) + cost_ns;
	return 1;
}

/* Whether this CPU can afford another stack in the ring. */
static __always_inline int spend_on_stack(__u64 now_ns, __u64 ns)
{
	struct cpu_latency *cpu = this_cpu();
	__u64 floor_ns = control.sleep_floor_ns;
	__u64 burst_ns = STACK_BURST_NS * (ns < 4 * floor_ns ? 1 : ns < 16 * floor_ns ? 2 : 3);
	return cpu && spend(&cpu->stacks_spent_ns, now_ns, STACK_COST_NS, burst_ns);
}

SUBPROGRAM int report_key_by_caller(struct report *report, int entered)
{
	const __u64 *frames = report ? report_frames(report) : NULL;
	if (frames)
		report->who.what.key =
			find_caller(&control, frames, report->who.what.kernel_frames, entered);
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

static __always_inline void row_release(struct row *row)
{
	bpf_order_stores();
	STORE(row->version, row->version & ~ROW_IS_HELD);
}

/*
 * A row that is full gives way to a worse offender. A row that a preempted program holds is passed
 * over, so a key can have several, which readers add up. If the report is a row's new worst, it
 * goes on holding that until table_fill(). Returns 0 if it takes another attempt.
 */
SUBPROGRAM int table_attempt(struct report *report, __u32 by_process)
{
	if (!report)
		return 1;
	const struct task_occurrence *who = &report->who;
	/* A process's key includes its name, since pids are reused. */
	__u64 key = by_process ? *(const __u64 *)who->process * 0x9e3779b97f4a7c15ULL >> 32 << 32 |
					 who->what.pid
			       : who->what.key;
	__u32 page = (report->profile_place * 2 + by_process) * TABLE_PAGES +
		     (__u32)(key * 0x9e3779b97f4a7c15ULL >> 40) % TABLE_PAGES;
	struct row *rows = table_rows(page);
	if (!rows)
		return 1;
	__u32 epoch = control.epoch;
	/* The smallest of the rows' worst durations, with its row in the low bits. Held rows rank
	 * above all others. */
	__u64 least = ~0ULL >> 1, at = 0;
	for (; at < ROWS_PER_PAGE; at++) {
		int used = rows[at].epoch == epoch;
		__u64 held = LOAD(rows[at].version) & ROW_IS_HELD;
		__u64 difference = (rows[at].key ^ key) | held;
		barrier_var(difference);
		if (used && !difference)
			break;
		__u64 rank = (used ? rows[at].worst.what.duration_ns << 4 : 0) | held << 61 | at;
		__u64 less = (__s64)(rank - least) >> 63;
		barrier_var(less);
		least += (rank - least) & less;
	}
	int is_new = at == ROWS_PER_PAGE;
	if (is_new)
		at = least & 15;
	/* Linux 6.1 forgets the bound of a value that is spilled, so `at` is not used after its
	 * check. */
	__u32 row_number = page * ROWS_PER_PAGE + at + 1;
	barrier_var(row_number);
	barrier_var(at);
	if (at >= ROWS_PER_PAGE)
		return 0;
	struct row *row = &rows[at];
	barrier_var(row);
	__u32 version = LOAD(row->version) & ~ROW_IS_HELD;
	if (__sync_val_compare_and_swap(&row->version, version, version | ROW_IS_HELD) != version)
		return 0;
	/* Another program may have given the row to another key since the search. */
	int is_used = row->epoch == epoch;
	if (is_new ? (is_used ? row->worst.what.duration_ns : 0) != least >> 4
		   : !is_used || row->key != key) {
		row_release(row);
		return 0;
	}
	if (is_new) {
		int gives_way = least >> 4 < who->what.duration_ns;
		if (!gives_way || is_used)
			profile_drop(report->profile_place, gives_way ? row->count : 1);
		if (!gives_way) {
			row_release(row);
			return 1;
		}
		/* Pairs with copy_row() in profile_tables.c, as do the stores in table_fill(). */
		STORE(row->version, row->version | ROW_IS_CHANGING);
		bpf_order_stores();
		row->epoch = epoch;
		row->key = key;
		row->count = row->total_ns = 0;
	}
	row->count++;
	row->total_ns += who->what.duration_ns;
	if (is_new || who->what.duration_ns > row->worst.what.duration_ns)
		report->rows[by_process & 1] = row_number;
	else
		row_release(row);
	return 1;
}

#define TABLE_ATTEMPTS_MAX 4

SUBPROGRAM int table_count(struct report *report, __u32 by_process)
{
	for (int i = 0; i < TABLE_ATTEMPTS_MAX; i++)
		if (table_attempt(report, by_process))
			return 0;
	if (report)
		profile_drop(report->profile_place, 1);
	return 0;
}

SUBPROGRAM int table_fill(const struct report *report, __u32 index)
{
	struct row *rows = table_rows(index / ROWS_PER_PAGE);
	__u64 at = index % ROWS_PER_PAGE;
	barrier_var(at);
	const __u64 *frames = report ? report_frames(report) : NULL;
	if (!frames || !rows || at >= ROWS_PER_PAGE)
		return 0;
	struct row *row = &rows[at];
	STORE(row->version, row->version | ROW_IS_CHANGING);
	bpf_order_stores();
	row->worst_end_ns = report->end_ns;
	row->worst = report->who;
	__builtin_memcpy(row->frames, frames, sizeof(row->frames));
	bpf_order_stores();
	STORE(row->version, (row->version & ~(ROW_IS_CHANGING | ROW_IS_HELD)) + ROW_VERSION_STEP);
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

SUBPROGRAM int page_put_frames(struct page *page, __u64 at, const struct report_frames *frames,
			       __u64 count)
{
	if (!page || !frames)
		return 0;
	for (__u64 i = 0; i < REPORT_FRAMES && i < count; i++) {
		__u64 to = at + i * sizeof(__u64);
		barrier_var(to);
		if (to > SHARED_PAGE_BYTES - sizeof(__u64))
			break;
		*(__u64 *)(page->data + to) = frames->addresses[i];
	}
	return 0;
}

SUBPROGRAM __u64 report_attempt(const struct report *report)
{
	const __u64 *frames = report ? report_frames(report) : NULL;
	if (!frames)
		return 0;
	struct record {
		struct sized_record header;
		struct occurrence what;
	};
	__u64 count = report->who.what.kernel_frames;
	__u32 bytes = sizeof(struct record) + count * sizeof(__u64);
	struct ring_attempt attempt = {.writer = RING(latency)};
	struct record *record = ring_attempt_begin(&attempt, bytes, sizeof(*record));
	if (!record)
		return 0;
	record->header = (struct sized_record){
		.head = record_head(TAG_SIZED, attempt.writer.delta_ns),
		.type = OCCURRENCE_RECORD,
		.bytes = bytes,
	};
	record->what = report->who.what;
	record->what.lag_ns = attempt.now_ns > report->end_ns ? attempt.now_ns - report->end_ns : 0;
	page_put_frames(attempt.writer.page, attempt.writer.used_bytes + sizeof(*record),
			(const struct report_frames *)frames, count);
	return ring_attempt_commit(&attempt, bytes);
}

SUBPROGRAM int report_write(const struct report *report)
{
	RING_RETRY(latency, report_attempt(report));
	return 0;
}

/* Returns -1 if that rule does not apply. */
SUBPROGRAM int rule_is_breached(const struct report *report, __u64 version, __u64 index)
{
	barrier_var(index);
	if (!report || index >= RULES_MAX)
		return -1;
	const struct task_occurrence *who = &report->who;
	const struct slow_rule *rule = &control.rule_sets[version % 2].items[index];
	struct rule_subject subject = {.kind = who->what.kind,
				       .name = who->what.name,
				       .name_bytes = OCCURRENCE_NAME_BYTES,
				       .thread = who->comm,
				       .process = who->process,
				       .address = who->what.key};
	return rule_applies(rule, &subject) ? who->what.duration_ns >= rule->ns : -1;
}

/* Returns the place for a breach, which is then to be submitted; or NULL if it is suppressed. */
static __always_inline struct breach *breach_begin(void *queue, __u32 uid, __u32 of_machine,
						   __u64 end_ns)
{
	__u64 group = of_machine ? BREACH_GROUPS : uid % BREACH_GROUPS;
	barrier_var(group);
	if (group > BREACH_GROUPS)
		return NULL;
	__u64 *quiet_until_ns = &control.quiet_until_ns[group];
	struct breach *breach =
		end_ns < *quiet_until_ns ? NULL : bpf_ringbuf_reserve(queue, sizeof(*breach), 0);
	if (breach)
		*quiet_until_ns = end_ns + control.breach_interval_ns;
	else
		__sync_fetch_and_add(&control.suppressed, 1);
	return breach;
}

static __always_inline int queue_breach(void *queue, const struct report *report, __u32 of_machine)
{
	struct breach *breach =
		report ? breach_begin(queue, report->who.uid, of_machine, report->end_ns) : NULL;
	if (breach) {
		breach->end_ns = report->end_ns;
		breach->who = report->who;
		bpf_ringbuf_submit(breach, BPF_RB_FORCE_WAKEUP);
	}
	return 0;
}

SUBPROGRAM int report_trigger(const struct report *report, __u32 of_machine)
{
	return queue_breach(&lb_breaches, report, of_machine);
}

SUBPROGRAM int rules_are_breached(const struct report *report, __u64 version)
{
	__u32 count = control.rule_sets[version % 2].count;
	for (__u32 i = 0; i < RULES_MAX && i < count; i++) {
		int verdict = rule_is_breached(report, version, i);
		if (verdict >= 0)
			return verdict;
	}
	return 0;
}

/* A further attempt is needed only if a reload comes within the microsecond of the last. */
#define RULE_ATTEMPTS_MAX 4

SUBPROGRAM int report_is_slow(const struct report *report)
{
	for (int i = 0; i < RULE_ATTEMPTS_MAX; i++) {
		/* These two loads pair with the store in latency_rules_apply(). */
		__u64 version = LOAD(control.rules_version);
		int is_slow = rules_are_breached(report, version);
		if (LOAD(control.rules_version) == version)
			return is_slow;
	}
	return 0;
}

static __always_inline int report_breaches(const struct report *report, enum latency_kind kind)
{
	__u64 ns = report->who.what.duration_ns;
	if (!kind_is(kind, KIND_OF_MACHINE) &&
	    (!report_is_in_scope(report) || (report->who.what.flags & OCCURRENCE_IS_OURS)))
		return 0;
	if (kind == LATENCY_CRASH)
		return control.on_crash != 0;
	if (kind == LATENCY_SPAN)
		return ns >= control.span_ns[report->who.what.key % FUNCTION_SPANS_MAX];
	return kind_is(kind, KIND_HAS_PROFILE) && ns >= control.least_ns[kind] &&
	       report_is_slow(report);
}

static __always_inline void report_finish(struct report *report, enum latency_kind kind)
{
	if (kind_is(kind, KIND_HAS_PROFILE) && report->rows[0])
		table_fill(report, report->rows[0] - 1);
	if (kind_is(kind, KIND_HAS_PROFILE) && report->rows[1])
		table_fill(report, report->rows[1] - 1);
	int breaches = report_breaches(report, kind);
	/* First, so that the snapshot has it. A span has records of its own. */
	if (!report->is_left_out && (report->in_ring || (breaches && kind != LATENCY_SPAN)))
		report_write(report);
	if (breaches && kind == LATENCY_LOCK)
		queue_breach(&lb_lock_breaches, report, 0);
	else if (breaches)
		report_trigger(report, kind_is(kind, KIND_OF_MACHINE));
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

static __always_inline void slot_free(struct task_slot *slot)
{
	slot->state = SLOT_RUNNING;
	slot->pid = slot->in_scope = slot->run_ticks = slot->serves = 0;
	slot->lock_since_ns = slot->reclaim_since_ns = slot->reclaim_unreported_ns = 0;
	slot->place = slot->place_grace = 0;
	bpf_order_stores();
	STORE(slot->tid, 0);
}

static __always_inline struct task_slot *current_slot(int may_create)
{
	return slot_of((__u32)bpf_get_current_pid_tgid(), may_create);
}
