#include "wait_stacks.h"

#include "awaited.h"
#include "clocks.h"
#include "idmap.h"
#include "live_unwinder.h"

#include <sys/uio.h>

#define GO_FUNCTION static
#define go_read(walk, to, size, address) \
	memory_fetch(&(struct process_memory){.tid = (uint32_t)(walk)->reader}, address, to, size)
#include "goroutine_walk.h"

/* Without a stall, a thread that is always found in one place is skipped for longer and longer. */
#define BACKOFF_FIRST_NS (250 * NS_PER_MS)
#define BACKOFF_DOUBLINGS_MAX 8

#define CATCH_TRIES 16
#define FAULT_MAX_NS (300 * NS_PER_US)

struct taken {
	uint64_t since_ns; /* of the wait that was taken last */
	uint64_t again_ns; /* when to take that wait again, as a lock's owner may change */
	uint64_t place, skip_until_ns;
	uint64_t copied_ns; /* when its stack was last copied */
	uint32_t tid, repeats;
	bool is_passed_over; /* that wait was not copied, and will be only if it holds up another */
};

struct candidate {
	uint64_t rank;
	uint32_t index;
	bool is_done;
	struct task_slot slot;
};

typedef VEC(struct candidate) candidate_list;

/* Returns how many pieces could be read. The kernel stops at the first that cannot. */
static size_t read_pieces(const struct raw_head *head, struct raw_piece pieces[RAW_PIECES_MAX])
{
	struct iovec ours[RAW_PIECES_MAX];
	uint64_t address = (head->registers.values[REGISTER_SP] - SAVED_BELOW_SP_BYTES) &
			   ~(RAW_PIECE_BYTES - 1ULL);
	for (size_t i = 0; i < RAW_PIECES_MAX; i++) {
		pieces[i].address = address + i * RAW_PIECE_BYTES;
		ours[i] = (struct iovec){pieces[i].bytes, RAW_PIECE_BYTES};
	}
	struct iovec theirs = {(void *)address,
			       (size_t)raw_piece_count(&head->memory, address) * RAW_PIECE_BYTES};
	ssize_t bytes =
		address ? process_vm_readv((pid_t)head->tid, ours, RAW_PIECES_MAX, &theirs, 1, 0)
			: 0;
	return bytes > 0 ? (size_t)bytes / RAW_PIECE_BYTES : 0;
}

static struct raw_goroutine read_goroutine(const struct raw_head *head)
{
	struct goroutine_walk walk = {.thread_pointer = head->memory.thread_pointer,
				      .stack_pointer = head->registers.values[REGISTER_SP],
				      .goroutine_register =
					      head->registers.values[REGISTER_GOROUTINE],
				      .reader = head->tid};
	struct raw_goroutine goroutine = {0};
	if (goroutine_find(&walk))
		goroutine_fill(&walk, &goroutine);
	return goroutine;
}

static bool still_waits(const struct stack_taker *taker, const struct candidate *candidate)
{
	const volatile struct task_slot *slot =
		(const struct task_slot *)taker->latency->slots.data + candidate->index;
	return slot->tid == candidate->slot.tid && slot->since_ns == candidate->slot.since_ns &&
	       slot->state == candidate->slot.state;
}

/* Copying takes longer than a page fault. If its next one is at the same place, the copy holds. */
static bool is_back_at(const struct stack_taker *taker, const struct raw_head *head)
{
	struct thread_look look = {0};
	return (head->flags & STACK_BLOCKED) && look_at_thread(taker->latency, head->tid, &look) &&
	       look.registers.values[REGISTER_SP] == head->registers.values[REGISTER_SP] &&
	       look.registers.values[REGISTER_IP] == head->registers.values[REGISTER_IP];
}

static void remember(struct taken *taken, const struct raw_head *head, bool may_change,
		     uint64_t now_ns)
{
	uint64_t place = head->registers.values[REGISTER_SP] ^ head->registers.values[REGISTER_IP]
								       << 1;
	bool repeats = taken->tid == head->tid && taken->place == place && !head->lock_owner;
	uint32_t count = repeats ? LESSER(taken->repeats + 1, BACKOFF_DOUBLINGS_MAX) : 0;
	*taken = (struct taken){
		.since_ns = head->since_ns,
		.again_ns = may_change ? now_ns + (now_ns - head->since_ns) : UINT64_MAX,
		.place = place,
		.skip_until_ns = count ? now_ns + (BACKOFF_FIRST_NS << count) : 0,
		.copied_ns = taken->tid == head->tid ? taken->copied_ns : 0,
		.tid = head->tid,
		.repeats = count,
	};
}

static uint16_t flags_of(const struct task_slot *slot)
{
	if (slot->state == SLOT_RUNNABLE)
		return STACK_RUNNABLE | (slot->was_throttled ? STACK_THROTTLED : 0);
	return (slot->state == SLOT_BLOCKED ? STACK_BLOCKED : 0) |
	       (slot->lock_since_ns ? STACK_ON_LOCK : 0);
}

static void append_stack(struct ring_writer *writer, const struct raw_head *head,
			 const struct raw_awaited *awaited, const struct runtime_wait *runtime,
			 const struct raw_goroutine *goroutine, const struct raw_piece *pieces,
			 uint64_t now_ns)
{
	worker_ring_append(writer, RAW_HEAD_RECORD, head, sizeof(*head), now_ns);
	if (awaited->socket.peer.family || *awaited->path || *awaited->pause)
		worker_ring_append(writer, RAW_AWAITED_RECORD, awaited, sizeof(*awaited), now_ns);
	for (size_t i = 0; i < runtime->script_count; i++)
		worker_ring_append(writer, RAW_SCRIPT_RECORD, &runtime->script[i],
				   sizeof(*runtime->script), now_ns);
	if (goroutine->frame_pointer)
		worker_ring_append(writer, RAW_GOROUTINE_RECORD, goroutine, sizeof(*goroutine),
				   now_ns);
	for (size_t i = 0; i < head->piece_count; i++)
		worker_ring_append(writer, RAW_PIECE_RECORD, &pieces[i], sizeof(*pieces), now_ns);
}

/* Returns the owner of the lock that it waits for, or 0. */
static uint32_t take(struct stack_taker *taker, const struct candidate *candidate,
		     bool only_if_stuck)
{
	const struct task_slot *slot = &candidate->slot;
	struct thread_look look = {0};
	bool exists = look_at_thread(taker->latency, slot->tid, &look);
	struct awaited awaited =
		exists ? awaited_find(taker->latency, slot, &look) : (struct awaited){0};
	struct runtime_wait runtime = {0};
	if (exists && !(look.report.who.what.flags & OCCURRENCE_IS_OURS))
		awaited_ask_runtime(&taker->processes, &look, &awaited, &runtime);
	struct raw_head head = {.since_ns = slot->since_ns,
				.pid = look.report.who.what.pid,
				.tid = slot->tid,
				.lock_owner = awaited.lock_owner,
				.cpu = (uint16_t)look.report.cpu,
				.kernel_frames = (uint32_t)look.frame_count,
				.memory = look.report.memory,
				.flags = flags_of(slot) | awaited.stack_flags,
				.registers = look.registers};
	uint64_t now_ns = monotonic_ns();
	/* One that has only just been woken from a device has the same stack until it runs. */
	if (!still_waits(taker, candidate) &&
	    (slot->state != SLOT_BLOCKED || now_ns > slot->since_ns + FAULT_MAX_NS))
		return 0;
	bool holds_write = awaited.object.socket.flags & (SOCKET_NAGLE_HOLDS | SOCKET_IS_CORKED);
	/* A slot shows a wait just before its thread leaves the CPU. A later look will see it. */
	bool is_seen = exists && !look.report.is_on_cpu;
	remember(&taker->taken[candidate->index], &head,
		 !is_seen || awaited.lock_owner || awaited.is_memory_locked || holds_write, now_ns);
	bool is_idle = slot->state == SLOT_SLEEPING && !head.lock_owner;
	/* A kernel thread that sleeps is waiting for work. */
	if (!is_seen || (look.report.who.what.flags & OCCURRENCE_IS_OURS) ||
	    (is_idle && !head.registers.values[REGISTER_IP]))
		return 0;
	if (is_idle && only_if_stuck) {
		taker->taken[candidate->index].is_passed_over = true;
		return 0;
	}
	memcpy(head.frames, look.frames, sizeof(head.frames));
	struct raw_piece pieces[RAW_PIECES_MAX];
	size_t count = awaited.is_memory_locked ? 0 : read_pieces(&head, pieces);
	struct raw_goroutine goroutine = count ? read_goroutine(&head) : (struct raw_goroutine){0};
	if (!still_waits(taker, candidate) && !is_back_at(taker, &head))
		return 0;
	taker->taken[candidate->index].copied_ns = now_ns;
	/* A stack ends with its last piece, so it has at least one. */
	if (!count)
		*pieces = (struct raw_piece){0};
	head.piece_count = (uint32_t)GREATER(count, 1);
	append_stack(&taker->writer, &head, &awaited.object, &runtime, &goroutine, pieces, now_ns);
	return head.lock_owner;
}

/* False unless this thread is still in a wait that was passed over. */
static bool find_passed_over(const struct stack_taker *taker, uint32_t tid, struct candidate *ret)
{
	const volatile struct task_slot *slots = taker->latency->slots.data;
	for (uint32_t probe = 0; probe < SLOT_PROBES; probe++) {
		uint32_t index = slot_index(tid, probe, taker->latency->settings.slot_mask);
		const struct taken *taken = &taker->taken[index];
		*ret = (struct candidate){.index = index, .slot = slots[index]};
		if (ret->slot.tid == tid)
			return taken->is_passed_over && taken->tid == tid &&
			       taken->since_ns == ret->slot.since_ns &&
			       ret->slot.state == SLOT_SLEEPING;
	}
	return false;
}

/* An owner is taken however many other threads come before it, and even if it was passed over. */
static void take_with_owners(struct stack_taker *taker, const candidate_list *all,
			     struct candidate *candidate, bool only_if_stuck)
{
	uint32_t owner = 0;
	for (; candidate && !candidate->is_done; only_if_stuck = false) {
		candidate->is_done = true;
		owner = take(taker, candidate, only_if_stuck);
		candidate = NULL;
		for (size_t i = 0; owner && i < all->count; i++)
			candidate = all->items[i].slot.tid == owner ? &all->items[i] : candidate;
	}
	struct candidate idle_owner;
	if (owner && find_passed_over(taker, owner, &idle_owner))
		take(taker, &idle_owner, false);
}

/* When the first began of the timeouts that have led to its present wait. */
static uint64_t retrying_since_ns(const struct task_slot *slot)
{
	return slot->since_ns -
	       (slot->place_grace == PLACE_GRACE ? slot_ns_at_place(slot, slot->since_ns) : 0);
}

/* The lower, the sooner it is taken. */
static uint64_t rank_of(const struct task_slot *slot, const struct stack_request *wanted,
			uint64_t now_ns)
{
	const struct stall *stall = wanted->stall;
	uint64_t since_ns = slot->since_ns + wanted->least_wait_ns > now_ns
				    ? retrying_since_ns(slot)
				    : slot->since_ns;
	uint64_t around_ns = stall ? stall->start_ns : now_ns;
	uint64_t distance_ns = GREATER(since_ns, around_ns) - LESSER(since_ns, around_ns);
	if (stall && slot->tid == stall->tid)
		return 0;
	return 1 + distance_ns / (stall && slot->pid == stall->pid ? 16 : 1) /
			   (slot->state == SLOT_SLEEPING ? 1 : 16);
}

/*
 * A stall can be many short waits: those of its own thread, or of one that began to retry about
 * when it did. They are sampled, ever more seldom, so as not to push other stacks out of the ring.
 */
static bool is_due_for_sample(const struct task_slot *slot, const struct taken *taken,
			      const struct stack_request *wanted, uint64_t now_ns)
{
	const struct stall *stall = wanted->stall;
	if (!stall)
		return false;
	uint64_t since_ns = slot->tid == stall->tid ? stall->start_ns : retrying_since_ns(slot);
	if (since_ns + wanted->least_wait_ns > now_ns ||
	    since_ns + stall->duration_ns < stall->start_ns)
		return false;
	return taken->tid != slot->tid || taken->copied_ns < now_ns - (now_ns - since_ns) / 3;
}

static bool is_wanted(const struct task_slot *slot, const struct taken *taken,
		      const struct stack_request *wanted, uint64_t now_ns)
{
	if (slot->state == SLOT_RUNNING)
		return false;
	if (slot->since_ns + wanted->least_wait_ns > now_ns)
		return (slot->state != SLOT_RUNNABLE ||
			(wanted->stall && slot->tid == wanted->stall->tid)) &&
		       is_due_for_sample(slot, taken, wanted, now_ns);
	if (taken->tid != slot->tid)
		return true;
	if (taken->since_ns == slot->since_ns)
		return now_ns >= taken->again_ns;
	return wanted->stall || now_ns >= taken->skip_until_ns;
}

static int by_rank(const void *left, const void *right)
{
	return COMPARE(((const struct candidate *)left)->rank,
		       ((const struct candidate *)right)->rank);
}

static void take_within_budget(struct stack_taker *taker, const candidate_list *all,
			       struct candidate *candidate, const struct stall *stall,
			       bool only_if_stuck)
{
	uint64_t since_ns = retrying_since_ns(&candidate->slot),
		 before = taker->ring->head.sequence;
	bool has_room = (stall && candidate->slot.tid == stall->tid) ||
			stack_budget_allows(&taker->budget, taker->ring, since_ns);
	take_with_owners(taker, all, candidate, only_if_stuck || !has_room);
	stack_budget_spend(&taker->budget, since_ns, taker->ring->head.sequence - before);
}

/* Waits as short as page faults are mostly over before they are copied, so this takes a few tries.
 */
static void catch_waiting(struct stack_taker *taker, uint32_t index,
			  const struct stack_request *wanted)
{
	const volatile struct task_slot *live =
		(struct task_slot *)taker->latency->slots.data + index;
	for (int i = 0; i < CATCH_TRIES; i++) {
		struct candidate candidate = {.index = index, .slot = *live};
		if (candidate.slot.tid != wanted->stall->tid ||
		    candidate.slot.run_ticks >= LONG_RUN_TICKS ||
		    candidate.slot.since_ns + wanted->least_wait_ns <= monotonic_ns() ||
		    !is_due_for_sample(&candidate.slot, &taker->taken[index], wanted,
				       monotonic_ns()))
			return;
		if (candidate.slot.state > SLOT_RUNNABLE)
			take(taker, &candidate, false);
		else
			nanosleep(&(struct timespec){.tv_nsec = 1}, NULL);
	}
}

void take_wait_stacks(struct stack_taker *taker, const struct stack_request *wanted)
{
	const struct task_slot *slots = taker->latency->slots.data;
	uint32_t count = taker->latency->settings.slot_mask + 1;
	if (!taker->taken) {
		taker->writer = worker_ring_resume(taker->ring);
		taker->processes = live_processes_for(taker->latency);
		taker->taken = calloc(count, sizeof(*taker->taken));
	}
	candidate_list candidates = {0};
	uint32_t victim_index = NO_INDEX;
	uint64_t now_ns = monotonic_ns();
	each_used_slot(i, taker->latency) {
		if (!taker->taken || !slots[i].tid || !slots[i].in_scope)
			continue;
		struct task_slot slot = *(const volatile struct task_slot *)&slots[i];
		victim_index = wanted->stall && slot.tid == wanted->stall->tid ? i : victim_index;
		if (is_wanted(&slot, &taker->taken[i], wanted, now_ns))
			(void)vec_push(&candidates,
				       (struct candidate){.rank = rank_of(&slot, wanted, now_ns),
							  .index = i,
							  .slot = slot});
	}
	live_processes_expire(&taker->processes, now_ns);
	vec_sort(&candidates, by_rank);
	stack_budget_note(&taker->budget, taker->ring, wanted->stall, now_ns);
	for (size_t i = 0; i < LESSER(candidates.count, wanted->most + wanted->most_searched); i++)
		take_within_budget(taker, &candidates, &candidates.items[i], wanted->stall,
				   i >= wanted->most);
	vec_clear(&candidates);
	if (victim_index != NO_INDEX)
		catch_waiting(taker, victim_index, wanted);
}

void stack_taker_clear(struct stack_taker *taker)
{
	free(TAKE(taker->taken));
	live_processes_clear(&taker->processes);
}
