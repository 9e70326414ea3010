#include "code_site.h"

#include "code_owners.h"
#include "idmap.h"

#include <ctype.h>

#define STACKS_COMPARED_MAX 512
/* One stack in so many may lack a steady function. */
#define STEADY_DIVISOR 12

static bool is_programs_own(const struct frame *frame)
{
	return frame_ownership(frame) != OWNED_BY_SYSTEM;
}

/* Whatever a script does, it has called from its top or its `main`, so those say the least. */
static enum ownership ownership_in(const struct frame *frame, enum ownership inner)
{
	enum ownership own = frame_ownership(frame);
	if (own <= OWNED_BY_LANGUAGE || inner < OWNED_BY_PACKAGE)
		return own;
	const char *dot = strrchr(frame->function, '.'), *name = dot ? dot + 1 : frame->function;
	return !strcmp(name, "<module>") || !strcmp(name, "main") ? OWNED_BY_LANGUAGE : own;
}

static enum ownership highest_ownership(const struct stack *stack, const struct state *state,
					size_t passed_over)
{
	enum ownership highest = OWNED_NATIVE;
	struct frame_walk walk = frame_walk_from(stack, state, stack->kernel_frames);
	for (size_t i = 0; stack->located_frames && frame_next(&walk); i++)
		if (i >= passed_over)
			highest = GREATER(highest, ownership_in(&walk.frame, highest));
	return highest;
}

/* Names the first of the program's own functions, after passing over some frames of user code. */
static struct code_site site_from(const struct stack *stack, const struct state *state,
				  size_t passed_over)
{
	if (!stack || stack_is_empty(stack))
		return (struct code_site){0};
	struct code_site site = {.stack = stack};
	const char *innermost = NULL;
	enum ownership least = highest_ownership(stack, state, passed_over);
	struct frame_walk walk = frame_walk_from(stack, state, stack->kernel_frames);
	for (size_t i = 0; !site.caller && frame_next(&walk); i++) {
		const char *function = walk.frame.function;
		if (!i || (innermost && is_system_call_stub(innermost)))
			innermost = frame_is_mark(&walk.frame) ? innermost : function;
		if (i < passed_over || frame_ownership(&walk.frame) < least ||
		    site.function == function)
			continue;
		site.location = site.function ? site.location : walk.frame.location;
		*(site.function ? &site.caller : &site.function) = function;
	}
	if (!site.function)
		site.function = innermost;
	return site;
}

struct code_site site_of_stack(const struct stack *stack, const struct state *state)
{
	return site_from(stack, state, 0);
}

static bool is_installed_library(const char *path)
{
	return (strncmp(path, "/usr/lib", 8) == 0 || strncmp(path, "/lib", 4) == 0) &&
	       strncmp(strrchr(path, '/'), "/lib", 4) == 0;
}

struct code_site site_of_waiting_stack(const struct stack *stack, const struct state *state)
{
	if (!stack)
		return (struct code_site){0};
	struct frame_walk walk = frame_walk_from(stack, state, stack->kernel_frames);
	for (size_t depth = 0; frame_next(&walk); depth++) {
		const struct mapped_file *file = walk.frame.place.file;
		if (!is_programs_own(&walk.frame) || (file && is_installed_library(file->path)))
			continue;
		/* Some programs are all in a library, and `main` says nothing. */
		if (strcmp(walk.frame.function, "main") != 0)
			return site_from(stack, state, depth);
		break;
	}
	return site_from(stack, state, 0);
}

size_t function_stem_length(const char *name)
{
	static const char *const suffixes[] = {".constprop.", ".isra.", ".part.",  ".cold",
					       ".lto_priv.",  ".llvm.", " [clone "};
	size_t length = name ? strlen(name) : 0;
	for (size_t i = 0; name && i < ARRAY_SIZE(suffixes); i++) {
		const char *at = strstr(name, suffixes[i]);
		/* In Go, `main.coldStart` and `main.part.Read` are whole names. */
		if (at && !isalpha((unsigned char)at[strlen(suffixes[i])]))
			length = LESSER(length, (size_t)(at - name));
	}
	return length;
}

void site_returns(const struct stack *stack, const struct state *state, uint64_t returns[2])
{
	struct frame frame;
	size_t count = returns[0] = returns[1] = 0;
	/* The first address is the thread's own position, and so is not on its stack. */
	for (size_t i = stack->kernel_frames + 1U;
	     count < 2 && stack_frame(stack, state, i, &frame); i++)
		if (frame.place.file && !is_system_library(frame.place.file->path))
			returns[count++] = frame.address;
}

/* The stacks of one run that are compared. */
struct run_stacks {
	const struct stack *items[STACKS_COMPARED_MAX];
	size_t count;
	/* By function: the number of stacks that have it, times the limit, plus the last one's
	 * index. */
	struct idmap tallies;
	/* How many could have a native function, and a script's. A process's first lack the latter.
	 */
	size_t unwound_count, scripted_count;
};

static void gather(struct run_stacks *run, const struct evidence *evidence, uint32_t tid,
		   struct interval time)
{
	struct thread_stacks unwound = evidence_stacks(evidence, tid, time.start_ns);
	size_t frames = 0;
	for (const struct thread_stack *at = unwound.first;
	     at != unwound.end && at->stack.time_ns < time.end_ns &&
	     run->count < STACKS_COMPARED_MAX;
	     at++) {
		if (at->facts.since_ns && !(at->facts.flags & STACK_RUNNABLE))
			continue;
		run->items[run->count++] = &at->stack;
		frames += (size_t)at->stack.user_frames + at->stack.located_frames;
	}
	/* A sample that nobody has unwound has only what frame pointers gave, which may be more or
	 * less. Stacks that are about as deep count together. */
	struct observations samples = evidence_find(evidence, SERIES_SAMPLES, tid, time);
	size_t total = (size_t)(samples.end - samples.first), sampled_frames = 0;
	for (const struct observation *at = samples.first; at != samples.end; at++)
		sampled_frames += (size_t)at->stack.user_frames + at->stack.located_frames;
	if (!total || (frames > run->count && frames * total >= 2 * sampled_frames * run->count))
		return;
	if (2 * frames * total <= sampled_frames * run->count || frames <= run->count)
		run->count = 0;
	run->count = LESSER(run->count, STACKS_COMPARED_MAX / 2);
	size_t wanted = LESSER(total, STACKS_COMPARED_MAX - run->count);
	for (size_t i = 0; i < wanted; i++)
		run->items[run->count++] = &samples.first[i * total / wanted].stack;
}

static uint32_t stacks_with(const struct run_stacks *run, const struct frame *frame)
{
	uint32_t tally = idmap_get(&run->tallies, (uintptr_t)frame->function);
	return tally == NO_INDEX ? 0 : tally / STACKS_COMPARED_MAX;
}

/* A recursive function counts once for each stack. A lack of memory only spoils the choice. */
static void count_functions(struct run_stacks *run, const struct state *state)
{
	for (uint32_t i = 0; i < run->count; i++) {
		struct frame_walk walk = frame_walk_from(run->items[i], state, 0);
		bool is_scripted = false;
		for (const struct frame *frame; (frame = frame_next(&walk));) {
			is_scripted |= frame_is_managed(frame);
			uint32_t tally = idmap_get(&run->tallies, (uintptr_t)frame->function);
			if (frame->function &&
			    (tally == NO_INDEX || tally % STACKS_COMPARED_MAX != i))
				(void)idmap_put(
					&run->tallies, (uintptr_t)frame->function,
					(stacks_with(run, frame) + 1) * STACKS_COMPARED_MAX + i);
		}
		run->unwound_count += run->items[i]->user_frames > 1;
		run->scripted_count += is_scripted;
	}
}

/* How typical a stack is of its run. */
struct rating {
	size_t first_shared; /* the first of the program's own frames that most stacks have */
	size_t first_steady; /* the same for nearly all */
	/* Mainly how many frames most stacks have; then how many stacks have its innermost. */
	uint64_t score;
};

static struct rating rate(const struct run_stacks *run, const struct stack *stack,
			  const struct state *state)
{
	struct rating rating = {.first_shared = SIZE_MAX, .first_steady = SIZE_MAX};
	size_t user_depth = 0;
	struct frame_walk walk = frame_walk_from(stack, state, 0);
	for (size_t depth = 0; frame_next(&walk); depth++) {
		uint64_t count = stacks_with(run, &walk.frame);
		bool is_shared = 2 * count > run->count;
		if (is_shared && is_programs_own(&walk.frame))
			rating.first_shared = LESSER(rating.first_shared, user_depth);
		size_t most = frame_is_managed(&walk.frame) ? run->scripted_count : run->unwound_count ?: run->count;
		if (count + most / STEADY_DIVISOR >= most && is_programs_own(&walk.frame))
			rating.first_steady = LESSER(rating.first_steady, user_depth);
		user_depth += !walk.frame.kernel;
		rating.score += (is_shared ? STACKS_COMPARED_MAX : 0) + (depth ? 0 : count);
	}
	return rating;
}

struct code_site site_of_run(const struct evidence *evidence, uint32_t tid, struct interval time)
{
	struct run_stacks run = {.count = 0};
	gather(&run, evidence, tid, time);
	count_functions(&run, evidence->state);
	struct code_site best = {0};
	uint64_t best_score = 0;
	for (size_t i = 0; i < run.count; i++) {
		struct rating rating = rate(&run, run.items[i], evidence->state);
		if (i && rating.score <= best_score)
			continue;
		best_score = rating.score;
		best = site_from(run.items[i], evidence->state,
				 rating.first_shared == SIZE_MAX ? 0 : rating.first_shared);
		if (rating.first_steady != SIZE_MAX)
			best.steady_function =
				site_from(run.items[i], evidence->state, rating.first_steady)
					.function;
	}
	idmap_clear(&run.tallies);
	return best;
}

bool run_mostly_shows(const struct evidence *evidence, uint32_t tid, struct interval time,
		      stack_test test, const void *context)
{
	struct run_stacks run = {.count = 0};
	gather(&run, evidence, tid, time);
	size_t passed = 0;
	for (size_t i = 0; i < run.count; i++)
		passed += test(run.items[i], evidence->state, context);
	return 2 * passed > run.count;
}
