#include "wait_stacks.h"

#include "clocks.h"
#include "mutex_owner.h"
#include "open_waits.h"

#include <sys/mman.h>
#include <sys/uio.h>

/* In quiet times, a thread that keeps being found in one place is left alone for longer and longer.
 */
#define HABIT_FIRST_NS (250 * NS_PER_MS)
#define HABIT_DOUBLINGS_MAX 8

struct taken {
	uint64_t since_ns; /* of the wait that was taken last */
	uint64_t again_ns; /* a mutex changes hands, so such a wait is taken anew from this time on
			    */
	uint64_t place, rest_until_ns;
	uint32_t tid, repeats;
};

struct candidate {
	uint64_t rank;
	uint32_t index;
	struct task_slot slot;
};

struct wait_ring *wait_ring_new(uint32_t page_count)
{
	struct wait_ring *ring = mmap(NULL, (page_count + 1UL) * PAGE_BYTES, PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (ring == MAP_FAILED)
		return NULL;
	ring->page_count = page_count;
	return ring;
}

void wait_ring_free(struct wait_ring *ring)
{
	if (ring)
		munmap(ring, (ring->page_count + 1UL) * PAGE_BYTES);
}

struct ring_view wait_ring_view(const struct wait_ring *ring)
{
	struct ring_view view = {ring->pages, ring->page_count, STREAM_RAW_STACKS, ID_UNKNOWN};
	/* Pairs with append(): the sequence read next is at least that of this event. */
	view.events = __atomic_load_n(&ring->events, __ATOMIC_ACQUIRE);
	view.sequence = __atomic_load_n(&ring->sequence, __ATOMIC_ACQUIRE);
	return view;
}

static void append(struct wait_ring *ring, uint16_t type, const void *body, size_t size,
		   uint64_t time_ns)
{
	struct {
		struct short_record time;
		struct sized_record header;
		uint8_t body[GREATER(sizeof(struct raw_head), sizeof(struct raw_piece))];
	} record = {
		{record_head(TAG_TIME, 0), time_ns},
		{record_head(TAG_SIZED, 0), type, (uint16_t)(sizeof(struct sized_record) + size)}};
	memcpy(record.body, body, size);
	size += sizeof(record.time) + sizeof(record.header);
	if (!ring->sequence ||
	    !page_append(&ring->pages[(ring->sequence - 1) % ring->page_count], &record, size)) {
		struct page *page = &ring->pages[ring->sequence % ring->page_count];
		if (!page->header.magic)
			pages_label(page, 1,
				    &(struct ring_identity){.stream = STREAM_RAW_STACKS,
							    .writer = ID_UNKNOWN});
		page_begin(page, ring->sequence + 1, time_ns, ring->events);
		page_append(page, &record, size);
		__atomic_store_n(&ring->sequence, ring->sequence + 1, __ATOMIC_RELEASE);
	}
	__atomic_store_n(&ring->events, ring->events + 1, __ATOMIC_RELEASE);
}

/* Returns how many pieces could be read. The kernel stops at the first that cannot. */
static size_t read_pieces(uint32_t tid, uint64_t stack_pointer,
			  struct raw_piece pieces[RAW_PIECES_MAX])
{
	struct iovec ours[RAW_PIECES_MAX];
	uint64_t address = stack_pointer & ~(RAW_PIECE_BYTES - 1ULL);
	for (size_t i = 0; i < RAW_PIECES_MAX; i++) {
		pieces[i].address = address + i * RAW_PIECE_BYTES;
		ours[i] = (struct iovec){pieces[i].bytes, RAW_PIECE_BYTES};
	}
	struct iovec theirs = {(void *)address, RAW_PIECES_MAX * RAW_PIECE_BYTES};
	ssize_t bytes =
		address ? process_vm_readv((pid_t)tid, ours, RAW_PIECES_MAX, &theirs, 1, 0) : 0;
	return bytes > 0 ? (size_t)bytes / RAW_PIECE_BYTES : 0;
}

static bool still_waits(const struct stack_taker *taker, const struct candidate *candidate)
{
	const volatile struct task_slot *slot =
		(const struct task_slot *)taker->latency->slots.data + candidate->index;
	return slot->tid == candidate->slot.tid && slot->since_ns == candidate->slot.since_ns &&
	       slot->state == candidate->slot.state;
}

static void remember(struct taken *taken, const struct raw_head *head, uint64_t now_ns)
{
	uint64_t place = head->registers.values[REGISTER_SP] ^ head->registers.values[REGISTER_IP]
								       << 1;
	bool repeats = taken->tid == head->tid && taken->place == place && !head->mutex_owner;
	uint32_t count = repeats ? LESSER(taken->repeats + 1, HABIT_DOUBLINGS_MAX) : 0;
	*taken = (struct taken){
		.since_ns = head->since_ns,
		.again_ns = head->mutex_owner ? now_ns + (now_ns - head->since_ns) : UINT64_MAX,
		.place = place,
		.rest_until_ns = count ? now_ns + (HABIT_FIRST_NS << count) : 0,
		.tid = head->tid,
		.repeats = count,
	};
}

static uint8_t flags_of(const struct task_slot *slot)
{
	if (slot->state == SLOT_RUNNABLE)
		return STACK_RUNNABLE | (slot->was_throttled ? STACK_THROTTLED : 0);
	return (slot->state == SLOT_BLOCKED ? STACK_BLOCKED : 0) |
	       (slot->lock_since_ns ? STACK_ON_LOCK : 0);
}

static void take(struct stack_taker *taker, const struct candidate *candidate, bool only_if_stuck)
{
	const struct task_slot *slot = &candidate->slot;
	struct thread_look look = {0};
	bool exists = look_at_thread(taker->latency, slot->tid, &look);
	struct raw_head head = {slot->since_ns,
				look.report.who.what.pid,
				slot->tid,
				mutex_owner(&look),
				(uint16_t)look.report.cpu,
				(uint8_t)look.frame_count,
				flags_of(slot),
				look.registers};
	uint64_t now_ns = monotonic_ns();
	remember(&taker->taken[candidate->index], &head, now_ns);
	bool is_idle = slot->state == SLOT_SLEEPING && !head.mutex_owner;
	/* A kernel thread that sleeps is waiting for work. */
	if (!exists || look.report.is_on_cpu || (look.report.who.what.flags & OCCURRENCE_IS_OURS) ||
	    (is_idle && (only_if_stuck || !head.registers.values[REGISTER_IP])))
		return;
	memcpy(head.frames, look.frames, sizeof(head.frames));
	struct raw_piece pieces[RAW_PIECES_MAX];
	size_t count = read_pieces(slot->tid, head.registers.values[REGISTER_SP], pieces);
	if (!still_waits(taker, candidate))
		return;
	append(taker->ring, RAW_HEAD_RECORD, &head, sizeof(head), now_ns);
	for (size_t i = 0; i < count; i++)
		append(taker->ring, RAW_PIECE_RECORD, &pieces[i], sizeof(*pieces), now_ns);
}

/* The lower, the sooner it is taken. */
static uint64_t rank_of(const struct task_slot *slot, const struct stall *stall, uint64_t now_ns)
{
	uint64_t around_ns = stall ? stall->start_ns : now_ns;
	uint64_t distance_ns =
		GREATER(slot->since_ns, around_ns) - LESSER(slot->since_ns, around_ns);
	if (stall && slot->tid == stall->tid)
		return 0;
	return 1 + distance_ns / (stall && slot->pid == stall->pid ? 16 : 1) /
			   (slot->state == SLOT_SLEEPING ? 1 : 16);
}

static bool is_wanted(const struct task_slot *slot, const struct taken *taken,
		      const struct stack_wish *wish, uint64_t now_ns)
{
	if (slot->state == SLOT_RUNNING || slot->since_ns + wish->least_wait_ns > now_ns)
		return false;
	if (taken->tid != slot->tid)
		return true;
	if (taken->since_ns == slot->since_ns)
		return now_ns >= taken->again_ns;
	return wish->stall || now_ns >= taken->rest_until_ns;
}

static int by_rank(const void *left, const void *right)
{
	return COMPARE(((const struct candidate *)left)->rank,
		       ((const struct candidate *)right)->rank);
}

void take_wait_stacks(struct stack_taker *taker, const struct stack_wish *wish)
{
	const struct task_slot *slots = taker->latency->slots.data;
	uint32_t count = taker->latency->settings.slot_mask + 1;
	if (!taker->taken)
		taker->taken = calloc(count, sizeof(*taker->taken));
	VEC(struct candidate) candidates = {0};
	uint64_t now_ns = monotonic_ns();
	for (uint32_t i = 0; taker->taken && i < count; i++) {
		if (!slots[i].tid || !slots[i].in_scope)
			continue;
		struct task_slot slot = *(const volatile struct task_slot *)&slots[i];
		if (is_wanted(&slot, &taker->taken[i], wish, now_ns))
			(void)vec_push(
				&candidates,
				(struct candidate){rank_of(&slot, wish->stall, now_ns), i, slot});
	}
	vec_sort(&candidates, by_rank);
	for (size_t i = 0; i < LESSER(candidates.count, wish->most + wish->most_searched); i++)
		take(taker, &candidates.items[i], i >= wish->most);
	vec_clear(&candidates);
}

void stack_taker_clear(struct stack_taker *taker)
{
	free(TAKE(taker->taken));
}
