/* An event as every reader sees it, whichever record it came from. */
#pragma once

#include "app_ring.h"
#include "request.h"
#include "rules.h"
#include "sample_source.h"
#include "stack.h"

enum event_type {
#define EVENT_TYPE(constant, ...) constant,
#include "event_rows.h"
	EVENT_LATENCY,					   /* plus an enum latency_kind */
	EVENT_TYPE_END = EVENT_LATENCY + LATENCY_KIND_END, /* of those with fixed names */
	EVENT_GAP = EVENT_TYPE_END, /* no event, but the mark of missing ones */
	EVENT_APP,
	EVENT_TRACE,
};

/* Events of one writer that a recording lacks. */
struct gap {
	uint64_t events;
	uint64_t since_ns, until_ns; /* they lie between these times */
	uint64_t ring_id;
	enum stream stream;
	bool is_head; /* they came before the writer's first event that is there */
	bool is_lost; /* rather than overwritten */
};

#define EVENT_BODY_MAX_BYTES 64

struct event {
	enum event_type type;
	uint64_t time_ns;
	uint32_t cpu;	    /* this and the tid may be ID_UNKNOWN for a program's event */
	uint32_t tid;	    /* the task that was running; 0 for the idle task */
	uint32_t other_tid; /* the task switched to, woken or moved */
	int other_prio;
	/* Filled in by the reader; NULL when not known. */
	const struct thread *thread, *other_thread;
	const struct state *state;
	uint32_t name_id; /* see reader_name() */
	union {
		struct {
			int prio;
			enum task_state state;
		} prev;
		struct {
			enum wake_context context;
			uint32_t target_cpu;
		} wake;
		uint8_t body[EVENT_BODY_MAX_BYTES]; /* of any sized record, before its frames */
		struct sample_body sample;
		struct {
			struct occurrence occurrence;
			struct cursor detail; /* of a kind that has services; see event_request() */
		};
		struct {
			const struct program *program;
			const struct definition *definition;
			const struct app_value *values;
		} app;
		struct {
			const struct trace_definition *definition;
			struct trace_body body;
			uint64_t ring_id;
			uint8_t flags;
		} trace;
		struct gap gap;
	};
	struct stack stack; /* if event_has_stack() */
};

bool event_decode_sized(const struct page *page, struct record *record, struct event *event);
/* For a sized record of the stream `ftrace`. It leaves the stack's pid unknown. */
bool event_decode_trace(const struct page *page, struct record *record,
			const struct trace_catalog *catalog, struct event *event);

/* False for a record that this version does not know. The event borrows from the page. */
static inline bool event_decode(const struct page *page, struct record *record, struct event *event)
{
	event->time_ns = record->time;
	event->cpu = page->header.writer;
	if (record->tag == TAG_SIZED)
		return event_decode_sized(page, record, event);
	uint32_t rest = (uint32_t)(record->value >> 52);
	event->tid = record->value & (TID_LIMIT - 1);
	event->other_tid = record->value >> TID_BITS & (TID_LIMIT - 1);
	event->other_prio = (int)(record->value >> 44 & 0xff) - 1;
	if (record->tag == TAG_SWITCH) {
		event->type = EVENT_SWITCH;
		event->prev.prio = (int)(rest & 0xff) - 1;
		event->prev.state = rest >> 8;
		return true;
	}
	bool is_waking = record->tag < TAG_WAKEUP_NEW || record->tag >= TAG_WAKING_BY_TIMER;
	event->type = is_waking			      ? EVENT_WAKING
		      : record->tag == TAG_WAKEUP_NEW ? EVENT_WAKEUP_NEW
						      : EVENT_MIGRATION;
	event->wake.context = is_waking ? record->tag - TAG_WAKING : WAKE_TASK;
	event->wake.target_cpu = rest;
	return record->tag <= TAG_WAKING_BY_SOFT_TIMER;
}

static inline bool event_has_other(const struct event *event)
{
	return event->type <= EVENT_MIGRATION;
}

/* The stack may be empty. */
static inline bool event_has_stack(const struct event *event)
{
	return (event->type >= EVENT_SAMPLE && event->type < EVENT_TYPE_END) ||
	       event->type == EVENT_TRACE;
}

static inline bool event_is_occurrence(const struct event *event)
{
	return event->type >= EVENT_LATENCY && event->type < EVENT_TYPE_END;
}

/* Of an occurrence whose kind has services. */
static inline struct request_facts event_request(const struct event *event)
{
	uint64_t end_ns = event->time_ns - event->occurrence.lag_ns;
	return request_decode(event->detail.data, (uint32_t)event->detail.size,
			      end_ns - event->occurrence.duration_ns, end_ns);
}

/* "sched:sched_switch" */
const struct label *event_label(enum event_type type);
const char *event_name(enum event_type type);
enum stream event_stream(enum event_type type);

/* The process of the running task. False when it is not known. */
static inline bool event_pid(const struct event *event, uint32_t *ret)
{
	*ret = event->type == EVENT_APP ? event->app.program->facts.pid
	       : event_has_stack(event) ? event->stack.pid
	       : event->thread		? event->thread->pid
					: ID_UNKNOWN;
	return *ret != ID_UNKNOWN;
}

/* Whether it is that process's or thread's, or wakes it, moves it or switches to it. */
static inline bool event_involves(const struct event *event, uint32_t id)
{
	uint32_t pid;
	if (event->tid == id || (event_pid(event, &pid) && pid == id))
		return true;
	return event_has_other(event) &&
	       (event->other_tid == id || (event->other_thread && event->other_thread->pid == id));
}

/* A field of an EVENT_TRACE, by name. */
static inline uint64_t event_number(const struct event *event, const char *field,
				    uint64_t otherwise)
{
	trace_number(trace_field_named(event->trace.definition, field), event->trace.body,
		     &otherwise);
	return otherwise;
}

static inline const char *event_string(const struct event *event, const char *field,
				       struct trace_text *room)
{
	return trace_string(trace_field_named(event->trace.definition, field), event->trace.body,
			    room);
}

enum field_kind { FIELD_UNKNOWN, FIELD_NUMBER, FIELD_WORD, FIELD_TASK_NAME, FIELD_TEXT };

struct field {
	const struct label *name;
	enum field_kind kind;
	union {
		int64_t number;
		const struct label *word;
		const struct thread *thread;
		const char *text;
	};
};

static inline struct field task_name_field(const struct label *name, const struct thread *thread)
{
	bool known = thread && thread->named;
	return (struct field){
		.name = name, .kind = known ? FIELD_TASK_NAME : FIELD_UNKNOWN, .thread = thread};
}

#define EVENT_FIELDS_MAX 8

/* A kernel event's fields, named as the kernel names them. Returns their count. Their text lasts
 * until the next call. */
size_t event_fields(const struct event *event, struct field fields[EVENT_FIELDS_MAX]);
