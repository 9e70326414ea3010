#include "typical_wait.h"

#define PLACES_MAX 16
/* The recorder copies the stacks of longer waits, and samples shorter ones. */
#define SHORT_WAIT_NS (12 * NS_PER_MS)
/* One sample says nothing of the waits around it. */
#define SAMPLES_LEAST 2

struct place_tally {
	const char *function;
	struct segment wait;
	uint64_t rank; /* of that wait: above all, whether its stack says what it was for */
	uint64_t long_ns;
	size_t samples;
};

struct tallies {
	const struct evidence *evidence;
	uint32_t tid;
	struct place_tally places[PLACES_MAX];
	size_t count;
	uint64_t short_ns; /* of all short waits, with a stack or not */
	size_t samples;
};

struct code_site site_of_wait(const struct evidence *evidence, uint32_t tid,
			      const struct segment *wait)
{
	return site_of_waiting_stack(wait_stack(evidence, tid, wait), evidence->state);
}

/* A short wait can be over before the recorder has looked up its file or its socket. */
static uint64_t rank_of(const struct tallies *all, const struct segment *wait,
			const struct stack *stack)
{
	struct thread_stacks seen = evidence_wait_stacks(all->evidence, all->tid, wait);
	bool has_object = false;
	for (const struct thread_stack *at = seen.first; at != seen.end; at++)
		has_object |= at->file || at->socket.peer.family;
	bool has_reason = wait_reason(stack, all->evidence->state);
	return (uint64_t)has_reason << 63 |
	       (uint64_t)(has_object || length_of(wait->time) >= SHORT_WAIT_NS) << 62 |
	       length_of(wait->time);
}

static void tally(struct tallies *all, const struct segment *wait, uint64_t ns,
		  struct code_site site)
{
	bool is_short = length_of(wait->time) < SHORT_WAIT_NS;
	all->short_ns += is_short ? ns : 0;
	if (!site.stack || (is_short && !site.function))
		return;
	all->samples += is_short;
	struct place_tally *place = all->places;
	while (place < all->places + all->count && place->function != site.function)
		place++;
	if (place == all->places + PLACES_MAX)
		return;
	if (place == all->places + all->count) {
		*place = (struct place_tally){.function = site.function, .wait = *wait};
		all->count++;
	}
	uint64_t rank = rank_of(all, wait, site.stack);
	place->wait = rank > place->rank ? *wait : place->wait;
	place->rank = GREATER(rank, place->rank);
	place->long_ns += is_short ? 0 : ns;
	place->samples += is_short;
}

const struct segment *typical_wait(const struct evidence *evidence, uint32_t tid,
				   const struct share *share, struct segment *room)
{
	if (2 * length_of(share->claim.time) > share->ns)
		return &share->segment;
	struct tallies all = {.evidence = evidence, .tid = tid};
	struct segments waits = timeline_thread(evidence->timeline, tid, share->hull);
	each_segment(wait, &waits)
		if (wait->activity == share->segment.activity)
			tally(&all, wait, length_of(overlap_of(wait->time, share->hull)),
			      site_of_wait(evidence, tid, wait));
	const struct segment *best = NULL;
	uint64_t best_ns = share->ns / 2;
	for (const struct place_tally *place = all.places; place < all.places + all.count;
	     place++) {
		uint64_t ns = place->long_ns;
		if (place->samples >= SAMPLES_LEAST)
			ns += all.short_ns / all.samples * place->samples;
		if (ns > best_ns) {
			*room = place->wait;
			best = room;
			best_ns = ns;
		}
	}
	return best;
}
