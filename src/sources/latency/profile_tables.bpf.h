/* The tables of each profile's worst offenders, which profile_tables.c reads. */
#pragma once

#include "report.bpf.h"
#include "shared_ring.bpf.h"

DEFINE_RING(tables);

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
