/*
 * Pages are handed out in a circle, and the oldest is taken from whoever has it, unless that thread
 * is in the middle of a record. So idle and dead threads hold nothing up.
 */
#include "ring.h"

#include "clock.h"
#include "definitions.h"
#include "settings.h"
#include "span_tables.h"

#include <sys/mman.h>
#include <sys/random.h>

/* Enough for a writer that is running to finish its record. */
#define SEAL_SPINS 2000

static struct ring early_ring = {.control = &process.early_control,
				 .pages = process.early_pages,
				 .claims = process.early_claims,
				 .page_count = EARLY_PAGES};
/* A fork keeps this, so that a child's epochs differ from those in its copy of a thread's state. */
static uint32_t last_epoch;

uint64_t random_number(void)
{
	uint64_t number = 0;
	if (syscall(SYS_getrandom, &number, sizeof(number), GRND_INSECURE) != sizeof(number))
		number = clock_read() * 0x9e3779b97f4a7c15ULL + (uint64_t)syscall(SYS_gettid);
	return number | 1;
}

static void control_label(const struct ring *ring)
{
	struct app_control *control = ring->control;
	control->main.file_id = ring->file_id;
	control->main.pid = (uint32_t)syscall(SYS_getpid);
	control->main.pid_namespace = settings.pid_namespace;
	control->main.event_pages = ring->page_count;
	/* The first page last, since a reader takes its header to mean that the ring is ready. */
	struct page_header header = page_label(STREAM_APP_CONTROL);
	/* This numbers the process's rings, since a memory dump may hold all that it has had. */
	header.base_time = ring->file ? ++process.ring_count : 0;
	for (unsigned i = APP_CONTROL_PAGES; i-- > 0;) {
		struct page *page = (struct page *)control + i;
		header.sequence = i + 1;
		/* Pairs with the load of the magic in app_ring_read(). */
		__atomic_thread_fence(__ATOMIC_RELEASE);
		page->header = header;
	}
}

/* No thread may wait for another, so each that gets here does it all, and the first result stays.
 */
bool process_prepare(void)
{
	if (LOAD(process.epoch))
		return true;
	if (syscall(SYS_madvise, &process, sizeof(process), MADV_WIPEONFORK) < 0) {
		/* A child would write into its parent's ring. */
		STORE(lookback_mode_, MODE_OFF);
		return false;
	}
	settings_read_machine();
	SWAP_IF(process.ring_id, 0, random_number());
	control_label(&early_ring);
	definitions_mirror(NULL);
	SWAP_IF(process.ring, NULL, &early_ring);
	SWAP_IF(process.birth, 0, ADD(last_epoch, 1) + 1);
	SWAP_IF(process.epoch, 0, process.birth);
	return true;
}

int32_t ring_take_page(struct ring *ring, uint64_t *ret_token)
{
	for (uint32_t tries = 0; tries < ring->page_count && LOAD(process.ring) == ring; tries++) {
		uint64_t sequence = ADD(ring->control->main.pages_begun, 1) + 1;
		uint32_t index = (uint32_t)((sequence - 1) % ring->page_count);
		struct claim *claim = &ring->claims[index];
		/* Another CPU may hold these cache lines, and each write would wait for its own. */
		prefetch_for_writing((const uint8_t *)claim);
		for (size_t at = 0; at < PAGE_BYTES; at += CACHE_LINE_BYTES)
			prefetch_for_writing((const uint8_t *)&ring->pages[index] + at);
		uint64_t token = LOAD(claim->token);
		/* A later token means that we were held up for a lap, or the page is sealed. */
		if ((token & CLAIM_BUSY) || token >= sequence * 2 ||
		    !SWAP_IF(claim->token, token, sequence * 2 | CLAIM_BUSY))
			continue;
		page_void(&ring->pages[index]);
		if (claim->events)
			ADD(ring->control->main.overwritten, claim->events);
		claim->events = 0;
		*ret_token = sequence * 2;
		return (int32_t)index;
	}
	return -1;
}

/* Takes a page out of use. False if its writer is held up in a record, and must move it itself. */
static bool seal(struct claim *claim)
{
	for (unsigned spin = 0; spin < SEAL_SPINS; spin++) {
		uint64_t token = LOAD(claim->token);
		if (token == CLAIM_SEALED)
			return false;
		if (!(token & CLAIM_BUSY) && SWAP_IF(claim->token, token, CLAIM_SEALED))
			return true;
		relax();
	}
	return false;
}

static void move_page(struct ring *from, uint32_t index, struct ring *to, uint64_t slot)
{
	const struct page *old = &from->pages[index];
	struct page *page = &to->pages[slot];
	memcpy(page->data, old->data, PAGE_DATA_BYTES);
	struct page_header header = old->header;
	header.sequence = 0;
	page->header = header;
	/* Pairs with the first load of the sequence in page_copy(). */
	STORE(page->header.sequence, slot + 1);
	to->claims[slot].events = from->claims[index].events;
}

/* Returns whether every page was sealed. The new ring's first `room` pages are kept for this. */
static bool move_pages(struct ring *from, struct ring *to, uint32_t room)
{
	uint64_t newest = LOAD(from->control->main.pages_begun), overwritten = 0;
	uint64_t skipped = newest > room ? newest - room : 0;
	bool all = true;
	for (uint32_t i = 0; i < from->page_count; i++) {
		if (!seal(&from->claims[i])) {
			all = false;
			continue;
		}
		uint64_t slot = from->pages[i].header.sequence - 1 - skipped;
		if (from->claims[i].events && slot < room)
			move_page(from, i, to, slot);
		else
			overwritten += from->claims[i].events;
	}
	for (uint64_t slot = 0; slot < room; slot++)
		STORE(to->claims[slot].token, (slot + 1) * 2);
	ADD(to->control->main.overwritten, overwritten);
	return all;
}

void ring_switch(struct ring *ring)
{
	struct ring *old = process.ring;
	/* With some to spare, for threads that begin a page before they see the switch. */
	uint64_t begun = LOAD(old->control->main.pages_begun);
	uint32_t room = (uint32_t)(begun < old->page_count ? begun + 8 : old->page_count);
	if (room > ring->page_count / 2)
		room = ring->page_count / 2;
	for (uint32_t slot = 0; slot < room; slot++)
		ring->claims[slot].token = CLAIM_BUSY;
	ring->control->main.pages_begun = room;
	definitions_mirror(ring->file->definitions);
	control_label(ring);
	old->control->main.next_file_id = ring->file_id;

	/* Pairs with the writers' loads of the epoch, before and after each record. */
	__atomic_store_n(&process.ring, ring, __ATOMIC_SEQ_CST);
	__atomic_store_n(&process.epoch, ADD(last_epoch, 1) + 1, __ATOMIC_SEQ_CST);
	bool all_sealed = move_pages(old, ring, room);
	spans_carry_over(old->control, ring->control);
	ADD(ring->control->main.overwritten, LOAD(old->control->main.overwritten));
	ADD(ring->control->main.lost, LOAD(old->control->main.lost));
	if (ring->needs_flushing)
		caches_flush(ring->file, sizeof(*ring->file) + (size_t)room * PAGE_BYTES);
	if (!old->file || !all_sealed)
		return;
	/* Gives the old file's memory back. A late thread may still touch these addresses. */
	size_t bytes = sizeof(*old->file) + (size_t)old->page_count * PAGE_BYTES;
	syscall(SYS_mmap, old->file, bytes, PROT_READ | PROT_WRITE,
		MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}
