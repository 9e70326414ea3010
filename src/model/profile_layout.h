/*
 * The pages of STREAM_TABLES, and the histograms at the start of those of STREAM_HISTOGRAMS. BPF
 * programs write them, and a recovery may find them.
 */
#pragma once

#include "rule_match.h"

#define FUNCTION_SPANS_MAX 16

/* An occurrence, and whose it is. Names are padded with zeros. */
struct task_occurrence {
	struct occurrence what;
	char comm[COMM_BYTES], process[COMM_BYTES];
	__u32 uid;
	__u32 table_index; /* the slot of a block request that is still open */
};

#define ROW_FRAMES 22
#define ROWS_PER_PAGE 12
#define TABLE_PAGES 3
/* Each CPU has, for each kind, a table by key and one by process. */
#define CPU_TABLE_PAGES (PROFILE_PLACES * 2 * TABLE_PAGES)

/* The low bits of a row's version. The others count its changes. */
#define ROW_IS_CHANGING 1U /* it changes hands, or gets a new worst */
#define ROW_IS_HELD 2U	   /* a program is updating it, and no other may */
#define ROW_VERSION_STEP 4U

struct row {
	__u32 version;
	__u32 epoch; /* it is free unless this is the control's */
	__u64 key, count, total_ns, worst_end_ns;
	struct task_occurrence worst;
	__u64 frames[ROW_FRAMES];
};

_Static_assert(ROWS_PER_PAGE * sizeof(struct row) <= PAGE_DATA_BYTES, "the rows fit their page");

struct histogram {
	__u64 total_ns, missed, dropped;
	__u64 buckets[HISTOGRAM_BUCKETS];
};
