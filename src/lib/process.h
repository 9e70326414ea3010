/* What the whole process shares: its ring, and the ids that go into its pages. */
#pragma once

#include "common.h"

#define CLAIM_BUSY 1ULL
#define CLAIM_SEALED (~CLAIM_BUSY)

/* Who may write a page. It has a pair of cache lines to itself. */
struct claim {
	uint64_t token; /* twice the page's sequence number, plus CLAIM_BUSY during a write */
	uint32_t events;
} __attribute__((aligned(128)));

struct ring {
	struct app_control *control;
	struct page *pages;
	struct claim *claims;
	uint32_t page_count;
	struct app_ring_file *file; /* NULL for the static buffer */
	uint64_t file_id;
	bool needs_flushing;
};

#define EARLY_PAGES 16

/* A fork wipes this, so a child starts from nothing without a fork handler. */
struct process {
	struct app_control early_control;
	struct page early_pages[EARLY_PAGES];
	struct claim early_claims[EARLY_PAGES];
	/* Read at every event, and written almost never. */
	uint32_t epoch; /* 0 before the first event; changes with the ring */
	uint32_t birth; /* the first epoch */
	struct ring *ring;
	uint64_t ring_id;

	__attribute__((aligned(64))) uint32_t chains;
	uint32_t attaching;
	uint64_t next_attach_ns, next_trigger_ns;
	uint64_t greeted_recorder;
	struct page *mirror; /* the ring file's definitions */
	uint32_t ring_count;
} __attribute__((aligned(MACHINE_PAGE_MAX_BYTES)));
extern struct process process PRIVATE(process);

struct page_header page_label(enum stream stream) PRIVATE(page_label);
