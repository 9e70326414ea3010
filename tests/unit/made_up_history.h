/* Builds the evidence of a snapshot that never was. Times are in milliseconds. */
#pragma once

#include "unit.h"

#include "provider.h"

#define MS(count) ((uint64_t)(count)*NS_PER_MS)
#define HISTORY_FROM 100
#define HISTORY_TO 1000
#define PROGRAM_FILE_ID 2
#define FUNCTION_BYTES 16
#define FUNCTIONS(...) ((const char *[]){__VA_ARGS__, NULL})

enum { IDLE, PROCESS = 10, VICTIM, HOLDER, CULPRIT, BYSTANDER };

/* Start with zeros. Add events in time order, and then call history_finish(). */
struct history {
	uint64_t load_address; /* of the program, and of the kernel; may be set at the start */
	VEC(const char *) functions;
	struct bytes records;
	struct interval window;
	struct timeline *timeline;
	struct state *state;
	struct evidence evidence;
};

static inline void history_clear(struct history *history)
{
	evidence_clear(&history->evidence);
	timeline_free(TAKE(history->timeline));
	state_free(TAKE(history->state));
	vec_clear(&history->functions);
}

#define HISTORY(name) \
	AUTO_VALUE(history_clear) struct history name = {.evidence.precedence = precedence}

static inline void add_record(struct history *history, struct state_record record)
{
	state_record_append(&history->records, &record);
}

static inline void name_thread(struct history *history, uint32_t tid, const char *name)
{
	add_record(history, (struct state_record){.type = STATE_THREAD,
						  .thread = {.pid = PROCESS, .tid = tid},
						  .text = {name}});
}

/* An address within the function, which the kernel and the program both get. */
static inline uint64_t address_of(struct history *history, const char *function)
{
	size_t index = 0;
	while (index < history->functions.count &&
	       strcmp(history->functions.items[index], function) != 0)
		index++;
	if (index == history->functions.count)
		assert_true(vec_push(&history->functions, function));
	return history->load_address + index * FUNCTION_BYTES + FUNCTION_BYTES / 2;
}

static inline uint8_t put_frames(struct history *history, uint64_t *frames, const char **functions)
{
	uint8_t count = 0;
	for (; functions && functions[count]; count++)
		frames[count] = address_of(history, functions[count]);
	return count;
}

static inline void add_scheduler_event(struct history *history, struct event event)
{
	history->window = (struct interval){0, UINT64_MAX};
	if (!history->timeline)
		history->timeline = timeline_new(MS(HISTORY_FROM), &history->window, 1);
	assert_true(timeline_add(history->timeline, &event));
}

#define NORMAL_PRIO 120

/* `from` leaves the CPU in this state, and `to` gets it. */
static inline void switch_at(struct history *history, unsigned ms, uint32_t cpu, uint32_t from,
			     enum task_state state, uint32_t to)
{
	add_scheduler_event(history, (struct event){.type = EVENT_SWITCH,
						    .time_ns = MS(ms),
						    .cpu = cpu,
						    .tid = from,
						    .other_tid = to,
						    .other_prio = NORMAL_PRIO,
						    .prev = {.prio = NORMAL_PRIO, .state = state}});
}

static inline void sleep_at(struct history *history, unsigned ms, uint32_t cpu, uint32_t tid)
{
	switch_at(history, ms, cpu, tid, TASK_STATE_SLEEPING, IDLE);
}

/* `running` is on `cpu` when `tid` is woken. */
static inline void wake_at(struct history *history, unsigned ms, uint32_t cpu, uint32_t running,
			   enum wake_context context, uint32_t tid)
{
	add_scheduler_event(history, (struct event){.type = EVENT_WAKING,
						    .time_ns = MS(ms),
						    .cpu = cpu,
						    .tid = running,
						    .other_tid = tid,
						    .wake.context = context});
}

/* A latency event. Its stack has the kernel's `functions`, which may be NULL. */
static inline void measure(struct history *history, unsigned from_ms, unsigned to_ms, uint32_t cpu,
			   struct occurrence what, const char **functions)
{
	uint64_t frames[8];
	what.duration_ns = MS(to_ms - from_ms);
	what.pid = PROCESS;
	struct event event = {.type = EVENT_LATENCY + what.kind,
			      .time_ns = MS(to_ms),
			      .cpu = cpu,
			      .tid = what.tid,
			      .occurrence = what};
	event.stack = (struct stack){.frames = (const uint8_t *)frames,
				     .time_ns = MS(to_ms),
				     .pid = PROCESS,
				     .kernel_frames = put_frames(history, frames, functions)};
	assert_true(evidence_add(&history->evidence, &event));
}

/* An unwound stack. Either list of functions may be NULL. */
static inline void see_stack(struct history *history, unsigned ms, struct stack_facts facts,
			     const char **kernel, const char **user)
{
	uint64_t frames[16];
	struct state_record record = {
		.type = STATE_STACK, .time_ns = MS(ms), .stack = facts, .frames = frames};
	record.stack.pid = PROCESS;
	record.kernel_frames = put_frames(history, frames, kernel);
	record.user_frames = put_frames(history, frames + record.kernel_frames, user);
	add_record(history, record);
}

static inline const struct evidence *history_finish(struct history *history)
{
	add_record(history, (struct state_record){.type = STATE_FILE,
						  .file.id = KERNEL_FILE_ID,
						  .text = {"[kernel]"}});
	add_record(history, (struct state_record){.type = STATE_FILE,
						  .file.id = PROGRAM_FILE_ID,
						  .text = {"/bin/program"}});
	add_record(history, (struct state_record){.type = STATE_SPACE, .space.pid = PROCESS});
	add_record(history, (struct state_record){.type = STATE_MAPPING,
						  .mapping = {.start = history->load_address,
							      .bytes = 4096,
							      .file_id = PROGRAM_FILE_ID,
							      .pid = PROCESS}});
	for (size_t i = 0; i < history->functions.count; i++) {
		struct state_record symbol = {.type = STATE_SYMBOL,
					      .symbol = {.file_id = PROGRAM_FILE_ID,
							 .start = i * FUNCTION_BYTES,
							 .bytes = FUNCTION_BYTES},
					      .text = {history->functions.items[i]}};
		add_record(history, symbol);
		symbol.symbol.file_id = KERNEL_FILE_ID;
		symbol.symbol.start += history->load_address;
		add_record(history, symbol);
	}
	assert_int_equal(state_load(&history->records, UINT64_MAX, &history->state, NULL), 0);
	if (!history->timeline)
		history->timeline = timeline_new(MS(HISTORY_FROM), NULL, 0);
	assert_true(timeline_finish(history->timeline, MS(HISTORY_TO)));
	history->evidence.state = history->state;
	history->evidence.timeline = history->timeline;
	history->evidence.history = (struct interval){MS(HISTORY_FROM), MS(HISTORY_TO)};
	evidence_sort(&history->evidence);
	return &history->evidence;
}

/* What the thread was doing at this time. */
static inline struct segment segment_of(const struct timeline *timeline, uint32_t tid, unsigned ms)
{
	struct segments found =
		timeline_thread(timeline, tid, (struct interval){MS(ms), MS(ms) + 1});
	assert_int_equal(found.count, 1);
	return segment_at(&found, 0);
}

static inline struct stall span_of(uint32_t tid, unsigned from_ms, unsigned to_ms)
{
	return (struct stall){.kind = LATENCY_SPAN,
			      .pid = PROCESS,
			      .tid = tid,
			      .start_ns = MS(from_ms),
			      .duration_ns = MS(to_ms - from_ms),
			      .name = "request"};
}
