#include "scene.h"

#include "idmap.h"

#define STACKS_COMPARED_MAX 512

static bool is_system_library(const char *path)
{
	static const char *const prefixes[] = {"libc.so",     "libc-",	   "libpthread", "ld-linux",
					       "ld-musl",     "libstdc++", "libc++",	 "libgcc_s",
					       "liblookback", "[vdso]"};
	const char *slash = strrchr(path, '/');
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (strncmp(slash ? slash + 1 : path, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}

static bool is_programs_own(const struct frame *frame)
{
	/* The C++ library's templates are compiled into the program. */
	return !frame->kernel && frame->symbol && !is_system_library(frame->place.file->path) &&
	       strncmp(frame->symbol->name, "std::", 5) != 0 &&
	       strcmp(frame->symbol->name, "_start") != 0;
}

/* Names the first of the program's functions at or beyond a frame. */
static struct scene scene_from(const struct stack *stack, const struct state *state, size_t first)
{
	struct scene scene = {*stack};
	const char *innermost = NULL;
	struct frame frame;
	for (size_t i = GREATER(first, stack->kernel_frames);
	     !scene.caller && stack_frame(stack, state, i, &frame); i++) {
		if (i == stack->kernel_frames && frame.symbol)
			innermost = frame.symbol->name;
		if (is_programs_own(&frame) && scene.function != frame.symbol->name)
			*(scene.function ? &scene.caller : &scene.function) = frame.symbol->name;
	}
	if (!scene.function)
		scene.function = innermost;
	return scene;
}

struct scene scene_of_stack(const struct stack *stack, const struct state *state)
{
	return scene_from(stack, state, 0);
}

struct ballot {
	const struct stack *stacks[STACKS_COMPARED_MAX];
	size_t count;
};

static void gather(struct ballot *ballot, const struct evidence *evidence, uint32_t tid,
		   struct interval time)
{
	struct thread_stacks unwound = evidence_stacks(evidence, tid, time.start_ns);
	size_t deepest = 0;
	for (const struct thread_stack *at = unwound.first;
	     at != unwound.end && at->stack.time_ns < time.end_ns &&
	     ballot->count < STACKS_COMPARED_MAX;
	     at++) {
		if (at->facts.since_ns)
			continue;
		ballot->stacks[ballot->count++] = &at->stack;
		deepest = GREATER(deepest, at->stack.user_frames);
	}
	/* Code without .eh_frame usually has frame pointers, which samples follow. */
	struct clues samples = evidence_find(evidence, LANE_SAMPLES, tid, time);
	if (deepest > 1 || samples.first == samples.end)
		return;
	size_t total = (size_t)(samples.end - samples.first);
	for (ballot->count = 0; ballot->count < LESSER(total, STACKS_COMPARED_MAX); ballot->count++)
		ballot->stacks[ballot->count] =
			&samples.first[ballot->count * total / LESSER(total, STACKS_COMPARED_MAX)]
				 .stack;
}

/* By symbol: in how many stacks it is, times the limit, plus the last of them. */
static void count_votes(const struct ballot *ballot, const struct state *state, struct idmap *votes)
{
	struct frame frame;
	for (uint32_t i = 0; i < ballot->count; i++) {
		for (size_t depth = 0; stack_frame(ballot->stacks[i], state, depth, &frame);
		     depth++) {
			uint32_t before = idmap_get(votes, (uintptr_t)frame.symbol);
			if (frame.symbol &&
			    (before == NO_INDEX || before % STACKS_COMPARED_MAX != i))
				(void)idmap_put(
					votes, (uintptr_t)frame.symbol,
					((before == NO_INDEX ? 0 : before / STACKS_COMPARED_MAX) +
					 1) * STACKS_COMPARED_MAX +
						i);
		}
	}
}

struct standing {
	size_t first_shared; /* the innermost frame of the program's that most stacks have */
	uint64_t score;
};

static struct standing judge(const struct stack *stack, const struct state *state,
			     const struct idmap *votes, size_t voters)
{
	struct standing standing = {SIZE_MAX};
	struct frame frame;
	for (size_t depth = 0; stack_frame(stack, state, depth, &frame); depth++) {
		uint32_t vote = idmap_get(votes, (uintptr_t)frame.symbol);
		uint64_t count = vote == NO_INDEX ? 0 : vote / STACKS_COMPARED_MAX;
		bool is_shared = 2 * count > voters;
		if (is_shared && is_programs_own(&frame))
			standing.first_shared = LESSER(standing.first_shared, depth);
		standing.score += (is_shared ? STACKS_COMPARED_MAX : 0) + (depth ? 0 : count);
	}
	return standing;
}

struct scene scene_of_run(const struct evidence *evidence, uint32_t tid, struct interval time)
{
	struct ballot ballot = {.count = 0};
	AUTO_VALUE(idmap_clear) struct idmap votes = {0};
	gather(&ballot, evidence, tid, time);
	count_votes(&ballot, evidence->state, &votes);
	struct scene best = {0};
	uint64_t best_score = 0;
	for (size_t i = 0; i < ballot.count; i++) {
		struct standing standing =
			judge(ballot.stacks[i], evidence->state, &votes, ballot.count);
		if (i && standing.score <= best_score)
			continue;
		best_score = standing.score;
		best = scene_from(ballot.stacks[i], evidence->state,
				  standing.first_shared == SIZE_MAX ? 0 : standing.first_shared);
	}
	return best;
}
