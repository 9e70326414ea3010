#include "event.h"

/* Where the body of a sized record has what every event needs. Its frames follow it. */
struct record_layout {
	uint16_t type;
	uint8_t bytes, pid_at, tid_at, kernel_frames_at, user_frames_at;
};

/* Never defined. A row whose body is too large calls it, and so does not compile. */
uint8_t body_is_too_large(void);

#define SIZED_RECORD(number, body)                                                                 \
	{                                                                                          \
		.type = (number),                                                                  \
		.bytes =                                                                           \
			sizeof(body) <= EVENT_BODY_MAX_BYTES ? sizeof(body) : body_is_too_large(), \
		.pid_at = offsetof(body, pid), .tid_at = offsetof(body, tid),                      \
		.kernel_frames_at = offsetof(body, kernel_frames),                                 \
		.user_frames_at = offsetof(body, user_frames)                                      \
	}

/* An unsigned member of the body. It is shown as a number, or as the word with that index. */
struct field_layout {
	struct label name;
	uint8_t at, bytes;
	const struct label *words;
	size_t word_count;
};

#define MEMBER(body, member) \
	.name = LABEL(#member), .at = offsetof(body, member), .bytes = sizeof((body){0}.member)
#define NUMBER_FIELD(body, member)   \
	{                            \
		MEMBER(body, member) \
	}
#define WORD_FIELD(body, member, list)                                                \
	{                                                                             \
		MEMBER(body, member), .words = (list), .word_count = ARRAY_SIZE(list) \
	}

static const struct label kind_names[LATENCY_KIND_END] = {
#define KIND(constant, number, own_name, ...) [constant] = LABEL(own_name),
#include "kind_rows.h"
};

static const struct event_facts {
	struct label name;
	enum stream stream;
	struct record_layout record;
	struct field_layout fields[EVENT_FIELDS_MAX];
} types[EVENT_LATENCY] = {
#define EVENT_TYPE(constant, own_name, own_stream, ...) \
	[constant] = {.name = LABEL(own_name), .stream = (own_stream), __VA_ARGS__},
#include "event_rows.h"
};

const struct label *event_label(enum event_type type)
{
	static const struct label gap = LABEL("lookback:lost");
	if (type == EVENT_GAP)
		return &gap;
	if (type < EVENT_LATENCY)
		return &types[type].name;
	const struct kind_facts *kind = kind_facts(type - EVENT_LATENCY);
	return kind->instant_event.length ? &kind->instant_event : &kind->event;
}

const char *event_name(enum event_type type)
{
	return event_label(type)->text;
}

enum stream event_stream(enum event_type type)
{
	return type < EVENT_LATENCY ? types[type].stream : STREAM_LATENCY;
}

static inline bool decode_body(const struct record_layout *layout, struct record *record,
			       struct event *event)
{
	if (record->type != layout->type || !cursor_copy(&record->body, event->body, layout->bytes))
		return false;
	event->stack = (struct stack){.time_ns = record->time,
				      .kernel_frames = event->body[layout->kernel_frames_at],
				      .user_frames = event->body[layout->user_frames_at],
				      .from_tracepoint = event->type != EVENT_SAMPLE};
	memcpy(&event->stack.pid, event->body + layout->pid_at, sizeof(event->stack.pid));
	memcpy(&event->tid, event->body + layout->tid_at, sizeof(event->tid));
	event->other_tid = 0;
	event->stack.frames =
		cursor_take(&record->body, stack_depth(&event->stack) * sizeof(uint64_t));
	event->stack.located_frames = located_frames_take(&record->body);
	return event->stack.frames;
}

/* It has a detail where other occurrences have their frames. */
static bool decode_request(struct record *record, struct event *event)
{
	struct occurrence *occurrence = &event->occurrence;
	if (!cursor_copy(&record->body, occurrence, sizeof(*occurrence)))
		return false;
	size_t size = cursor_left(&record->body);
	event->detail = cursor_over(cursor_take(&record->body, size), size);
	event->stack = (struct stack){
		.frames = event->detail.data, .time_ns = record->time, .pid = occurrence->pid};
	event->tid = occurrence->tid;
	event->other_tid = 0;
	return size >= sizeof(struct request_detail);
}

static bool decode_occurrence(struct record *record, struct event *event)
{
	static const struct record_layout layout =
		SIZED_RECORD(OCCURRENCE_RECORD, struct occurrence);
	struct occurrence *occurrence = &event->occurrence;
	bool is_request = record->type == REQUEST_RECORD;
	event->type = EVENT_LATENCY;
	if (!(is_request ? decode_request(record, event) : decode_body(&layout, record, event)) ||
	    occurrence->kind >= LATENCY_KIND_END ||
	    is_request != kind_is(occurrence->kind, KIND_HAS_SERVICES))
		return false;
	event->type += occurrence->kind;
	occurrence->name[sizeof(occurrence->name) - 1] = '\0';
	occurrence->lag_ns = (uint32_t)LESSER(occurrence->lag_ns, record->time);
	occurrence->duration_ns =
		LESSER(occurrence->duration_ns, record->time - occurrence->lag_ns);
	return true;
}

bool event_decode_sized(const struct page *page, struct record *record, struct event *event)
{
	for (event->type = EVENT_SAMPLE; event->type < EVENT_LATENCY; event->type++) {
		const struct event_facts *facts = &types[event->type];
		if (facts->stream == page->header.stream && facts->record.type == record->type)
			return decode_body(&facts->record, record, event);
	}
	return page->header.stream == STREAM_LATENCY && decode_occurrence(record, event);
}

bool event_decode_trace(const struct page *page, struct record *record,
			const struct trace_catalog *catalog, struct event *event)
{
	const struct trace_definition *definition = trace_catalog_find(catalog, record->type);
	struct trace_head head;
	if (!definition || !cursor_copy(&record->body, &head, sizeof(head)))
		return false;
	event->stack = (struct stack){.time_ns = record->time,
				      .pid = ID_UNKNOWN,
				      .kernel_frames = head.kernel_frames,
				      .user_frames = head.user_frames,
				      .from_tracepoint = true};
	size_t frame_bytes = stack_depth(&event->stack) * sizeof(uint64_t);
	if (frame_bytes > cursor_left(&record->body))
		return false;
	event->type = EVENT_TRACE;
	event->time_ns = record->time;
	event->cpu = page->header.writer;
	event->tid = head.tid;
	event->other_tid = 0;
	event->trace.definition = definition;
	event->trace.body = (struct trace_body){record->body.data, record->body.size - frame_bytes};
	event->trace.ring_id = page->header.ring_id;
	event->trace.flags = head.flags;
	event->stack.frames = record->body.data + event->trace.body.bytes;
	return true;
}

#define NAME(literal)                                             \
	({                                                        \
		static const struct label label = LABEL(literal); \
		&label;                                           \
	})

static struct field number(const struct label *name, int64_t value)
{
	return (struct field){.name = name, .kind = FIELD_NUMBER, .number = value};
}

static struct field word(const struct label *name, const struct label *words, size_t count,
			 size_t index)
{
	if (index >= count || !words[index].length)
		return (struct field){name, FIELD_UNKNOWN};
	return (struct field){.name = name, .kind = FIELD_WORD, .word = &words[index]};
}

static struct field cpu_field(const struct label *name, uint32_t cpu)
{
	return (struct field){.name = name,
			      .kind = cpu == TARGET_CPU_UNKNOWN ? FIELD_UNKNOWN : FIELD_NUMBER,
			      .number = cpu};
}

static struct field *occurrence_fields(const struct occurrence *occurrence, struct field *at)
{
	const struct kind_facts *kind = kind_facts(occurrence->kind);
	if (!kind->instant_event.length)
		*at++ = number(NAME("duration_ns"), (int64_t)occurrence->duration_ns);
	if (kind->key_field.length)
		*at++ = number(&kind->key_field, (int64_t)occurrence->key);
	if (kind->key == KEY_NAME)
		*at++ = (struct field){NAME("name"), *occurrence->name ? FIELD_TEXT : FIELD_UNKNOWN,
				       .text = occurrence->name};
	return at;
}

static struct field text_field(const struct label *name, const char *text)
{
	return (struct field){
		.name = name, .kind = *text ? FIELD_TEXT : FIELD_UNKNOWN, .text = text};
}

static struct field *request_fields(const struct event *event, struct field *at)
{
	static struct request_facts request;
	static struct endpoint_text peer;
	request = event_request(event);
	const struct request_detail *detail = &request.detail;
	peer = endpoint_text(&detail->peer);
	*at++ = text_field(NAME("outcome"), request_outcome_name(detail->outcome));
	if (!detail->peer.family)
		return at;
	*at++ = detail->port ? number(NAME("port"), detail->port)
			     : text_field(NAME("socket"), request.path);
	*at++ = text_field(NAME("peer"), peer.text);
	uint64_t start_ns =
		event->time_ns - event->occurrence.lag_ns - event->occurrence.duration_ns;
	*at++ = number(NAME("queued_ns"), (int64_t)(detail->read_ns - start_ns));
	*at++ = number(NAME("held"), (detail->flags & REQUEST_IS_HELD) != 0);
	return at;
}

static struct field *row_fields(const struct event *event, struct field *at)
{
	const struct field_layout *fields = types[event->type].fields;
	for (const struct field_layout *field = fields;
	     field < fields + EVENT_FIELDS_MAX && field->bytes; field++) {
		uint64_t value = 0;
		memcpy(&value, event->body + field->at, field->bytes);
		*at++ = field->words ? word(&field->name, field->words, field->word_count, value)
				     : number(&field->name, (int64_t)value);
	}
	return at;
}

size_t event_fields(const struct event *event, struct field fields[EVENT_FIELDS_MAX])
{
	static const struct label states[] = {
		LABEL("R"), LABEL("S"), LABEL("D"), LABEL("T"),	 LABEL("t"), LABEL("X"),
		LABEL("Z"), LABEL("P"), LABEL("I"), LABEL("R+"), LABEL("D"),
	};
	static const struct label contexts[] = {
		[WAKE_TASK] = LABEL("task"),	      [WAKE_SOFTIRQ] = LABEL("softirq"),
		[WAKE_HARDIRQ] = LABEL("hardirq"),    [WAKE_TIMER] = LABEL("hardirq"),
		[WAKE_SOFT_TIMER] = LABEL("softirq"),
	};

	struct field *at = fields;
	switch (event->type) {
	case EVENT_SWITCH:
		*at++ = task_name_field(NAME("prev_comm"), event->thread);
		*at++ = number(NAME("prev_pid"), event->tid);
		*at++ = number(NAME("prev_prio"), event->prev.prio);
		*at++ = word(NAME("prev_state"), states, ARRAY_SIZE(states), event->prev.state);
		*at++ = task_name_field(NAME("next_comm"), event->other_thread);
		*at++ = number(NAME("next_pid"), event->other_tid);
		*at++ = number(NAME("next_prio"), event->other_prio);
		break;
	case EVENT_WAKING:
	case EVENT_WAKEUP_NEW:
		*at++ = task_name_field(NAME("comm"), event->other_thread);
		*at++ = number(NAME("pid"), event->other_tid);
		*at++ = number(NAME("prio"), event->other_prio);
		*at++ = cpu_field(NAME("target_cpu"), event->wake.target_cpu);
		*at++ = word(NAME("context"), contexts, ARRAY_SIZE(contexts), event->wake.context);
		break;
	case EVENT_MIGRATION:
		*at++ = task_name_field(NAME("comm"), event->other_thread);
		*at++ = number(NAME("pid"), event->other_tid);
		*at++ = cpu_field(NAME("orig_cpu"), event->wake.target_cpu);
		break;
	case EVENT_GAP:
		*at++ = number(NAME("events"), (int64_t)event->gap.events);
		*at++ = (struct field){NAME("stream"), FIELD_TEXT,
				       .text = stream_name(event->gap.stream)};
		*at++ = (struct field){NAME("cause"), FIELD_TEXT,
				       .text = event->gap.is_lost ? "lost" : "overwritten"};
		*at++ = number(NAME("since_ns"), (int64_t)event->gap.since_ns);
		break;
	default:
		at = event_is_occurrence(event) ? occurrence_fields(&event->occurrence, at)
						: row_fields(event, at);
		if (event_is_occurrence(event) &&
		    kind_is(event->occurrence.kind, KIND_HAS_SERVICES))
			at = request_fields(event, at);
	}
	return (size_t)(at - fields);
}
