#include "code_owners.h"
#include "formatted.h"
#include "history_walk.h"
#include "known_tasks.h"
#include "measuring.h"
#include "wait_reasons.h"

/* From this length on, a wait has an event with its stack. */
#define LONG_WAIT_NS (10 * NS_PER_MS)
/* One such wait would swamp all the shorter ones of its kind, and is mostly one for work. */
#define VERY_LONG_WAIT_NS (700 * NS_PER_MS)

struct measuring {
	struct comparison *comparison;
	enum side side;
	interval_list times;
	VEC(uint64_t) before_ns; /* for each of those: the length of the earlier ones */
	uint64_t whole_ns, samples;
	struct known_tasks tasks;
};

static void measuring_clear(struct measuring *measuring)
{
	vec_clear(&measuring->times);
	vec_clear(&measuring->before_ns);
	known_tasks_clear(&measuring->tasks);
}

/* The index of the complete time that holds this one, or NO_INDEX. */
static uint32_t time_index(const struct measuring *measuring, uint64_t time_ns)
{
	const interval_list *times = &measuring->times;
	size_t index = bisect(i, 0, times->count, times->items[i].end_ns < time_ns);
	return index < times->count && times->items[index].start_ns <= time_ns ? (uint32_t)index
									       : NO_INDEX;
}

/* Spreads time that was on a CPU, from a complete time on, over its slices. */
static void add_to_slices(const struct measuring *measuring, struct tally *tally, uint64_t start_ns,
			  uint64_t ns)
{
	uint32_t index = time_index(measuring, start_ns);
	if (index == NO_INDEX)
		return;
	uint64_t at_ns = measuring->before_ns.items[index] + start_ns -
			 measuring->times.items[index].start_ns;
	uint64_t step_ns = measuring->whole_ns / SLICES + 1;
	tally_add(tally, ns);
	for (size_t slice = LESSER(at_ns / step_ns, SLICES - 1); ns; slice++) {
		uint64_t part_ns =
			slice == SLICES - 1 ? ns : LESSER(ns, (slice + 1) * step_ns - at_ns);
		tally->slice_ns[slice] += part_ns;
		at_ns += part_ns;
		ns -= part_ns;
	}
}

/* NULL if it has no name, or is the recorder, whose saves are what a recording ends with. */
static const char *process_of(const struct measuring *measuring, uint32_t tid, uint64_t time_ns)
{
	const struct known_task *task = known_task_at(&measuring->tasks, tid, time_ns);
	if (!task)
		return NULL;
	const char *name = task->process;
	if (!*name || is_recorders_name(name))
		return NULL;
	/* The kernel's workers come and go under ever new numbers. */
	return strncmp(name, "kworker/", 8) == 0 ? "kworker" : name;
}

static const char *short_wait_name(const struct segment *segment)
{
	if (length_of(segment->time) >= LONG_WAIT_NS || segment->is_open)
		return NULL;
	if (segment->activity == ACTIVITY_IO)
		return "a disk, briefly";
	if (segment->activity == ACTIVITY_BLOCKED)
		return "the kernel, briefly";
	return segment->activity == ACTIVITY_SLEEPING && segment_ends_by_timer(segment)
		       ? "a timer, briefly"
		       : NULL;
}

static void on_segment(void *context, uint32_t tid, const struct segment *segment)
{
	struct measuring *measuring = context;
	bool runs = segment->activity == ACTIVITY_RUNNING;
	const char *wait = runs ? NULL : short_wait_name(segment);
	const char *process =
		runs || wait ? process_of(measuring, tid, segment->time.end_ns) : NULL;
	struct figure *figure =
		process ? comparison_figure(measuring->comparison,
					    runs ? FIGURE_PROCESS : FIGURE_WAIT, process, wait, 0)
			: NULL;
	if (figure && runs)
		add_to_slices(measuring, &figure->sides[measuring->side], segment->time.start_ns,
			      length_of(segment->time));
	else if (figure)
		tally_add(&figure->sides[measuring->side], length_of(segment->time));
}

static struct formatted stem_of(const char *function)
{
	return formatted("%.*s", (int)function_stem_length(function), function);
}

static void count_function(struct measuring *measuring, const struct event *event,
			   const char *process, const char *function, size_t depth)
{
	struct figure *figure = comparison_figure(measuring->comparison, FIGURE_FUNCTION, process,
						  stem_of(function).text, 0);
	uint64_t sample = measuring->samples * SIDE_END + measuring->side;
	/* One that is recursive counts once. */
	if (!figure || figure->last_sample == sample)
		return;
	figure->last_sample = sample;
	figure->depths += depth;
	add_to_slices(measuring, &figure->sides[measuring->side], event->time_ns,
		      event->sample.period);
}

static void hand_over(const struct measuring *measuring, struct measured_stack measured)
{
	const struct comparison *comparison = measuring->comparison;
	measured.side = measuring->side;
	if (comparison->take_stack)
		comparison->take_stack(comparison->context, &measured);
}

/* Takes the frames that are most the program's own, as a verdict would. */
static void add_sample(struct measuring *measuring, const struct event *event, const char *process)
{
	const struct stack *stack = &event->stack;
	enum ownership highest = OWNED_BY_SYSTEM;
	struct frame_walk walk = frame_walk_from(stack, event->state, 0);
	while (frame_next(&walk))
		highest = GREATER(highest, frame_ownership(&walk.frame));
	measuring->samples++;
	hand_over(measuring, (struct measured_stack){.process = process,
						     .stack = stack,
						     .state = event->state,
						     .ns = event->sample.period});
	walk = frame_walk_from(stack, event->state, stack_start(stack, event->state));
	for (size_t depth = 0; frame_next(&walk); depth++)
		if (walk.frame.function &&
		    frame_ownership(&walk.frame) >= LESSER(highest, OWNED_BY_PACKAGE))
			count_function(measuring, event, process, walk.frame.function, depth);
}

static void add_long_wait(struct measuring *measuring, const struct event *event,
			  const char *process, uint32_t index)
{
	struct comparison *comparison = measuring->comparison;
	struct interval time = occurrence_time(event);
	uint64_t ns = length_of(overlap_of(time, measuring->times.items[index]));
	const struct wait_reason *reason = wait_reason(&event->stack, event->state);
	bool is_very_long = length_of(time) >= VERY_LONG_WAIT_NS;
	struct formatted name = formatted("%s%s", reason ? reason->what : "something else",
					  is_very_long ? ", for long" : "");
	struct figure *figure = comparison_figure(comparison, FIGURE_WAIT, process, name.text, 0);
	if (!figure)
		return;
	tally_add(&figure->sides[measuring->side], ns);
	figure->may_be_idle = reason == &poll_wait || is_very_long;
	/* Only some waits have had their program's frames taken. */
	const struct stack *unwound =
		state_stack_of_wait(event->state, event->tid, time.start_ns, time.end_ns);
	if (!figure->may_be_idle)
		hand_over(measuring, (struct measured_stack){.is_wait = true,
							     .process = process,
							     .stack = unwound ?: &event->stack,
							     .state = event->state,
							     .ns = ns});
	const char *function = site_of_waiting_stack(unwound, event->state).function;
	if (!function)
		return;
	struct wait_site new = {.figure = (uint32_t)(figure - comparison->figures.items),
				.function = pool_text(&comparison->pool, stem_of(function).text)};
	uint32_t at =
		idmap_intern(&comparison->wait_site_by_key, hash_text(new.figure, new.function),
			     &comparison->wait_sites, new);
	if (at != NO_INDEX)
		comparison->wait_sites.items[at].ns[measuring->side] += ns;
}

static bool on_event(void *context, const struct event *event)
{
	struct measuring *measuring = context;
	measuring->comparison->pool.failed |= !known_tasks_add(&measuring->tasks, event);
	bool is_sample = event->type == EVENT_SAMPLE && event->sample.source == SOURCE_CPU_CLOCK;
	bool is_wait = (event->type == EVENT_LATENCY + LATENCY_SLEEP ||
			event->type == EVENT_LATENCY + LATENCY_BLOCKED) &&
		       event->occurrence.duration_ns >= LONG_WAIT_NS;
	if (!is_sample && !is_wait)
		return true;
	uint32_t index = time_index(measuring, event->time_ns);
	const char *process = process_of(measuring, event->tid, event->time_ns);
	if (process && index != NO_INDEX && is_sample)
		add_sample(measuring, event, process);
	else if (process && index != NO_INDEX)
		add_long_wait(measuring, event, process, index);
	return !measuring->comparison->pool.failed;
}

int measure_history(struct comparison *comparison, enum side side, struct reader *reader,
		    struct interval time, struct error *err)
{
	AUTO_VALUE(measuring_clear)
	struct measuring measuring = {.comparison = comparison, .side = side};
	if (!complete_times(reader, time, &measuring.times))
		return fail_memory(err);
	vec_each(each, &measuring.times) {
		if (!vec_push(&measuring.before_ns, measuring.whole_ns))
			return fail_memory(err);
		measuring.whole_ns += length_of(*each);
	}
	reader_rewind(reader, 1U << STREAM_SCHED | 1U << STREAM_SAMPLES | 1U << STREAM_LATENCY);
	reader_select(reader, time.start_ns, time.end_ns);
	struct history_listener listener = {
		.on_event = on_event, .on_segment = on_segment, .context = &measuring};
	int r = history_walk(reader, &measuring.times, &listener, err);
	uint64_t *over_ns = comparison->over_ns[side];
	over_ns[FIGURE_PROCESS] = over_ns[FIGURE_WAIT] = measuring.whole_ns;
	over_ns[FIGURE_FUNCTION] = reader_summary(reader)->sample_hz ? measuring.whole_ns : 0;
	return r == 0 && comparison->pool.failed ? fail_memory(err) : r;
}
