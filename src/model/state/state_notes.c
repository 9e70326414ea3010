/* Looks up what runtimes have said of their threads and processes. */
#include "state_tables.h"

static int compare_subjects(const struct note *a, const struct note *b)
{
	return COMPARE(a->facts.kind, b->facts.kind) ?: COMPARE(a->facts.id, b->facts.id);
}

int notes_compare(const void *left, const void *right)
{
	const struct note *a = left, *b = right;
	return compare_subjects(a, b) ?: COMPARE(a->time_ns, b->time_ns);
}

const struct note *state_note_at(const struct state *state, size_t index)
{
	return vec_at(&state->notes, index);
}

const struct note *state_note(const struct state *state, struct note_facts wanted, uint64_t time_ns)
{
	struct note key = {.facts = wanted, .time_ns = time_ns};
	size_t index =
		bisect(i, 0, state->notes.count, notes_compare(&state->notes.items[i], &key) < 0);
	const struct note *before = state_note_at(state, index - 1);
	const struct note *after = state_note_at(state, index);
	before = before && !compare_subjects(before, &key) ? before : NULL;
	after = after && !compare_subjects(after, &key) ? after : NULL;
	return !after || (before && time_ns - before->time_ns < after->time_ns - time_ns) ? before
											  : after;
}
