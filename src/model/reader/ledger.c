#include "ledger.h"

uint32_t ledger_account(struct ledger *ledger, const struct page_header *header)
{
	/* One file may know a program's thread by its id, and another not. */
	uint64_t writer[2] = {header->ring_id,
			      header->stream == STREAM_APP ? header->chain : header->writer};
	uint64_t key = hash_bytes(header->stream, writer, sizeof(writer));
	return idmap_intern(&ledger->by_writer, key, &ledger->accounts, (struct account){0});
}

bool ledger_find_gap(struct ledger *ledger, uint32_t index, const struct page_header *page,
		     uint64_t number, uint64_t time_ns, const struct summary *file, struct gap *ret)
{
	struct account *account = &ledger->accounts.items[index];
	/* Only this stream's pages say just where their writer lost events. */
	uint64_t lost =
		page->stream == STREAM_TRACE ? page->lost - LESSER(account->lost, page->lost) : 0;
	uint64_t absent = number - account->events;
	bool is_head = !account->is_open && !ledger->has_boot && !ledger->has_first_segment;
	/* A recovered file has a hole where a page was not found. */
	bool is_lost = account->is_streamed || (file->recovered && account->file == file) ||
		       (!account->is_open && file->segment && ledger->has_first_segment);
	if (!account->is_open)
		account->last_ns = file->started_ns;
	account->is_open = true;
	account->file = file;
	if (is_head && ledger->is_cut) {
		account->events = number;
		account->lost += lost;
	}
	if ((!absent && !lost) || (is_head && ledger->is_cut))
		return false;

	struct stream_summary *stream = &ledger->streams[page->stream];
	*ret = (struct gap){.events = absent,
			    .since_ns = account->last_ns,
			    .until_ns = time_ns,
			    .ring_id = page->ring_id,
			    .stream = page->stream,
			    .is_head = is_head,
			    .is_lost = is_lost};
	if (is_head && file->segment)
		ret->until_ns = LESSER(time_ns, file->streams[page->stream].complete_from_ns);
	if (ret->is_lost || !absent || is_head) {
		ret->is_lost |= !absent;
		ret->events += lost;
		account->lost += lost;
		stream->lost += lost;
	}
	account->events = number;
	*(ret->is_lost ? &ledger->lost_in_gaps[page->stream] : &stream->overwritten) += absent;
	stream->complete_from_ns = GREATER(stream->complete_from_ns, ret->until_ns);
	return true;
}

struct stream_summary ledger_total(const struct ledger *ledger, enum stream stream,
				   const struct summary *newest)
{
	struct stream_summary total = newest->streams[stream], seen = ledger->streams[stream];
	uint64_t in_gaps = ledger->lost_in_gaps[stream];
	/* A writer that has left no page at all shows only in a snapshot's summary. */
	uint64_t committed = GREATER(newest->segment ? 0 : total.events + total.overwritten,
				     seen.events + seen.overwritten + in_gaps);
	total.events = seen.events;
	total.overwritten = committed - seen.events - in_gaps;
	total.lost = GREATER(newest->segment ? 0 : total.lost, seen.lost) + in_gaps;
	total.complete_from_ns = seen.complete_from_ns;
	return total;
}

void ledger_clear(struct ledger *ledger)
{
	vec_clear(&ledger->accounts);
	idmap_clear(&ledger->by_writer);
	*ledger = (struct ledger){0};
}
