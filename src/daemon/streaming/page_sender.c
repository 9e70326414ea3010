#include "page_sender.h"

#include "cleanup.h"

#include <sys/socket.h>

bool page_sender_retry(struct page_sender *sender)
{
	if (!sender->is_stuck)
		return true;
	struct iovec pieces[] = {{&sender->batch, sizeof(sender->batch)},
				 {sender->packer.packed.data, sender->batch.chunk.packed_bytes}};
	/* After any other failure, the next batch shows what is missing. */
	sender->is_stuck =
		sendmsg(sender->queue_fd,
			&(struct msghdr){.msg_iov = pieces, .msg_iovlen = ARRAY_SIZE(pieces)},
			MSG_DONTWAIT | MSG_NOSIGNAL) < 0 &&
		errno == EAGAIN;
	return !sender->is_stuck;
}

bool page_sender_send(struct page_sender *sender, const struct ring_view *ring,
		      struct ring_cursor *cursor, struct send_options options)
{
	/* The two more are the page at the cursor, and the one that is being written. */
	uint32_t batch_pages = page_batch_limit(ring->page_count);
	uint64_t least_pages = options.flushes ? 1 : batch_pages + 2;
	while (!sender->is_stuck &&
	       ring_pages_ahead(ring, cursor) >= LESSER(least_pages, ring->page_count / 2)) {
		size_t count = ring_follow(ring, cursor, sender->pages, BATCH_PAGES);
		if (!count ||
		    page_batch_pack(&sender->batch, &sender->packer, sender->pages, count) < 0)
			break;
		sender->batch.has_code = options.has_code;
		sender->batch.has_user_stacks = options.has_user_stacks;
		sender->unmarked_bytes += sender->batch.chunk.packed_bytes;
		sender->is_stuck = true;
		page_sender_retry(sender);
	}
	return !sender->is_stuck;
}

bool page_sender_mark(struct page_sender *sender, uint64_t time_ns)
{
	if (sender->is_stuck)
		return false;
	sender->batch = (struct page_batch){.chunk.last_ns = time_ns};
	sender->unmarked_bytes = 0;
	sender->is_stuck = true;
	page_sender_retry(sender);
	return true;
}
