#include "evidence.h"

#include "precedence.h"

#define LAST_FOUND_BITS 10

static uint64_t key_hash(uint64_t key, unsigned bits)
{
	return key * 0x9e3779b97f4a7c15ULL >> (64 - bits);
}

static uint64_t key_bit(uint64_t key)
{
	return 1ULL << key_hash(key, 6);
}

bool evidence_add(struct evidence *evidence, const struct event *event)
{
	if (event_is_occurrence(event) && kind_is(event->occurrence.kind, KIND_HAS_SERVICES))
		return slow_requests_add(&evidence->requests, event);
	struct observation new = {.key = series_key(SERIES_SAMPLES, event->tid),
				  .time = {event->time_ns, event->time_ns + 1},
				  .cpu = event->cpu,
				  .stack = event->stack};
	if (event_is_occurrence(event)) {
		new.key = series_key(event->occurrence.kind, event->tid);
		new.what = event->occurrence;
		new.time = occurrence_time(event);
		/* An instant, such as a crash, needs a length to be found by. */
		new.time.end_ns += !new.what.duration_ns;
		for (const struct precedence_row *row = evidence->precedence; row->provider; row++)
			if (row->provider->file)
				row->provider->file(&new);
	}
	if (!length_of(new.time))
		return true;
	evidence->keys_used |= key_bit(new.key);
	size_t bytes = stack_bytes(&event->stack);
	uint8_t *frames = bytes ? malloc(bytes) : NULL;
	new.stack.frames = frames ? memcpy(frames, event->stack.frames, bytes) : NULL;
	if ((frames || !bytes) && vec_push(&evidence->observations, new))
		return true;
	free(frames);
	return false;
}

static int by_key_then_start(const void *left, const void *right)
{
	const struct observation *a = left, *b = right;
	return COMPARE(a->key, b->key) ?: COMPARE(a->time.start_ns, b->time.start_ns);
}

void evidence_sort(struct evidence *evidence)
{
	vec_sort(&evidence->observations, by_key_then_start);
	/* Look-ups are only slower without it. */
	if (!evidence->last_found)
		evidence->last_found = calloc(1U << LAST_FOUND_BITS, sizeof(size_t));
	/* What lies within another, as an interrupt may, is left with no time of its own. */
	vec_each(each, &evidence->observations) {
		if (each == evidence->observations.items || each[-1].key != each->key)
			continue;
		each->time.start_ns = GREATER(each->time.start_ns, each[-1].time.end_ns);
		each->time.end_ns = GREATER(each->time.end_ns, each->time.start_ns);
	}
}

void evidence_clear(struct evidence *evidence)
{
	vec_each(each, &evidence->observations)
		free((void *)each->stack.frames);
	vec_clear(&evidence->observations);
	vec_clear(&evidence->requests);
	free(TAKE(evidence->last_found));
}

struct bound {
	uint64_t key, time_ns;
};

typedef bool (*precedes)(const struct evidence *evidence, size_t index, struct bound bound);

/* The first of `count` that does not lie before the bound. It first tries where the last search
 * with this `search_id` ended. */
static inline size_t search(const struct evidence *evidence, size_t count, precedes is_before,
			    struct bound bound, uint64_t search_id)
{
	size_t none = 0, *last = &none;
	if (evidence->last_found)
		last = &evidence->last_found[key_hash(search_id, LAST_FOUND_BITS)];
	size_t low = *last;
	if (low <= count && (!low || is_before(evidence, low - 1, bound)) &&
	    (low == count || !is_before(evidence, low, bound)))
		return low;
	return *last = bisect(i, 0, count, is_before(evidence, i, bound));
}

static bool observation_is_before(const struct evidence *evidence, size_t index, struct bound bound)
{
	const struct observation *at = &evidence->observations.items[index];
	return at->key < bound.key || (at->key == bound.key && at->time.end_ns <= bound.time_ns);
}

struct observations evidence_find(const struct evidence *evidence, uint32_t series, uint32_t id,
				  struct interval time)
{
	const struct observation *all = evidence->observations.items;
	size_t count = evidence->observations.count;
	uint64_t key = series_key(series, id);
	if (!count || !length_of(time) || !(evidence->keys_used & key_bit(key)))
		return (struct observations){0};
	size_t first = search(evidence, count, observation_is_before,
			      (struct bound){key, time.start_ns}, key),
	       end = first;
	while (end < count && all[end].key == key && all[end].time.start_ns < time.end_ns)
		end++;
	return (struct observations){all + first, all + end};
}

const struct observation *evidence_first(const struct evidence *evidence, uint32_t series,
					 uint32_t id, struct interval time)
{
	struct observations found = evidence_find(evidence, series, id, time);
	return found.first != found.end ? found.first : NULL;
}

const char *observed_function(const struct evidence *evidence, const struct observation *event)
{
	const struct symbol *symbol =
		kernel_frame(evidence->state, event->what.key, event->stack.time_ns).symbol;
	return symbol ? symbol->name : NULL;
}

static bool stack_is_before(const struct evidence *evidence, size_t index, struct bound bound)
{
	const struct thread_stack *stack = state_stack_at(evidence->state, index);
	return stack->facts.tid < bound.key ||
	       (stack->facts.tid == bound.key && stack->stack.time_ns < bound.time_ns);
}

static const struct thread_stack *first_stack(const struct evidence *evidence, uint64_t tid,
					      uint64_t from_ns)
{
	/* A search from time 0 is for the end of the previous thread's stacks, so it has an id of
	 * its own. */
	uint64_t search_id = ~(2 * tid + !from_ns);
	return state_stack_at(evidence->state, 0) +
	       search(evidence, state_stack_count(evidence->state), stack_is_before,
		      (struct bound){tid, from_ns}, search_id);
}

struct thread_stacks evidence_stacks(const struct evidence *evidence, uint32_t tid,
				     uint64_t from_ns)
{
	if (!state_stack_count(evidence->state))
		return (struct thread_stacks){0};
	return (struct thread_stacks){first_stack(evidence, tid, from_ns),
				      first_stack(evidence, tid + 1ULL, 0)};
}

struct thread_stacks evidence_wait_stacks(const struct evidence *evidence, uint32_t tid,
					  const struct segment *wait)
{
	struct thread_stacks stacks = evidence_stacks(evidence, tid, wait->time.start_ns + 1);
	const struct thread_stack *end = stacks.first;
	while (end != stacks.end && end->facts.since_ns && end->facts.since_ns < wait->time.end_ns)
		end++;
	return (struct thread_stacks){stacks.first, end};
}

struct segment evidence_silent_segment(const struct evidence *evidence, uint32_t tid)
{
	struct segment segment = {
		.time = evidence->history, .tid = ID_UNKNOWN, .cpu = ID_UNKNOWN, .is_open = true};
	struct thread_stacks seen = evidence_wait_stacks(evidence, tid, &segment);
	const struct observation *sample =
		evidence_first(evidence, SERIES_SAMPLES, tid, segment.time);
	if (sample) {
		segment.activity = ACTIVITY_RUNNING;
		segment.cpu = sample->cpu;
	} else if (seen.first != seen.end && seen.first->facts.since_ns <= segment.time.start_ns) {
		segment.activity = seen.first->facts.flags & STACK_RUNNABLE ? ACTIVITY_RUNNABLE
									    : ACTIVITY_SLEEPING;
	}
	return segment;
}

struct segment evidence_open_segment(const struct evidence *evidence, uint32_t tid,
				     const struct segment *open)
{
	struct segment segment = *open;
	/* Only its end would have told for which CPU it waits. A throttled one waits for none. */
	struct thread_stacks seen = evidence_wait_stacks(evidence, tid, open);
	if (open->activity == ACTIVITY_RUNNABLE && seen.first != seen.end &&
	    !(seen.first->facts.flags & STACK_THROTTLED))
		segment.cpu = seen.end[-1].facts.cpu;
	return segment;
}
