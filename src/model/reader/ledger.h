/*
 * Follows each writer's count of events through a recording. Files overlap, so the counts show
 * which events have been met before, and exactly how many are missing where.
 */
#pragma once

#include "event.h"
#include "summary.h"

struct account {
	uint64_t events, lost, last_ns;
	const struct summary *file; /* that its last event came from */
	bool is_open;
	bool is_streamed; /* one of its events so far came from a segment */
};

/* All zeros is an empty one. */
struct ledger {
	/* With either, the recording has its beginning, so what is missing there is a gap too. */
	bool has_boot, has_first_segment;
	bool is_cut; /* it has not been given the beginning, so what is missing there is no gap */
	VEC(struct account) accounts;
	struct idmap by_writer;
	struct stream_summary streams[STREAM_END];
	uint64_t lost_in_gaps[STREAM_END];
};

/* The account of a page's writer. NO_INDEX when memory ran out. */
uint32_t ledger_account(struct ledger *ledger, const struct page_header *header);

/* Whether the writer's event with this number has been entered already. */
static inline bool ledger_has(const struct ledger *ledger, uint32_t account, uint64_t number)
{
	return number < ledger->accounts.items[account].events;
}

/* Returns true, and moves past it, if something is missing before this event. Ask until false. */
bool ledger_find_gap(struct ledger *ledger, uint32_t account, const struct page_header *page,
		     uint64_t number, uint64_t time_ns, const struct summary *file,
		     struct gap *ret);

static inline void ledger_enter(struct ledger *ledger, uint32_t account, unsigned stream,
				uint64_t time_ns)
{
	ledger->accounts.items[account].events++;
	ledger->accounts.items[account].last_ns = time_ns;
	ledger->streams[stream].events++;
}

/* For an event that is not wanted, but from which a gap may begin. */
static inline void ledger_pass(struct ledger *ledger, uint32_t index,
			       const struct page_header *page, uint64_t events_after,
			       uint64_t time_ns, const struct summary *file)
{
	struct account *account = &ledger->accounts.items[index];
	bool is_streamed = account->is_streamed || file->segment;
	if (events_after > account->events)
		*account = (struct account){.events = events_after,
					    .lost = page->lost,
					    .last_ns = time_ns,
					    .file = file,
					    .is_open = true};
	account->is_streamed = is_streamed;
}

/* A stream's figures, from all that has been entered and the newest summary's. */
struct stream_summary ledger_total(const struct ledger *ledger, enum stream stream,
				   const struct summary *newest);
void ledger_clear(struct ledger *ledger);
