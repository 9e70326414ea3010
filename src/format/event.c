#include "event.h"

static const struct {
	struct label name;
	enum stream stream;
} types[EVENT_TYPE_END] = {
	[EVENT_SWITCH] = {LABEL("sched:sched_switch"), STREAM_SCHED},
	[EVENT_WAKING] = {LABEL("sched:sched_waking"), STREAM_SCHED},
	[EVENT_WAKEUP_NEW] = {LABEL("sched:sched_wakeup_new"), STREAM_SCHED},
	[EVENT_SAMPLE] = {LABEL("cpu:sample"), STREAM_SAMPLES},
};

const struct label *event_label(enum event_type type)
{
	return &types[type].name;
}

const char *event_name(enum event_type type)
{
	return types[type].name.text;
}

enum stream event_stream(enum event_type type)
{
	return types[type].stream;
}

bool event_decode_sized(const struct page *page, struct record *record, struct event *event)
{
	struct sample_body *body = &event->sample.body;
	if (page->header.stream != STREAM_SAMPLES || record->type != SAMPLE_RECORD ||
	    !cursor_copy(&record->body, body, sizeof(*body)))
		return false;
	event->type = EVENT_SAMPLE;
	event->tid = body->tid;
	event->other_tid = 0;
	event->sample.frames =
		cursor_take(&record->body,
			    ((size_t)body->kernel_frames + body->user_frames) * sizeof(uint64_t));
	return event->sample.frames;
}

#define NAME(literal)                                             \
	({                                                        \
		static const struct label label = LABEL(literal); \
		&label;                                           \
	})

static struct field number(const struct label *name, int64_t value)
{
	return (struct field){name, FIELD_NUMBER, .number = value};
}

static struct field word(const struct label *name, const struct label *words, size_t count,
			 size_t index)
{
	if (index >= count || !words[index].length)
		return (struct field){name, FIELD_UNKNOWN};
	return (struct field){name, FIELD_WORD, .word = &words[index]};
}

size_t event_fields(const struct event *event, struct field fields[EVENT_FIELDS_MAX])
{
	static const struct label states[] = {
		LABEL("R"), LABEL("S"), LABEL("D"), LABEL("T"), LABEL("t"),
		LABEL("X"), LABEL("Z"), LABEL("P"), LABEL("I"), LABEL("R+"),
	};
	static const struct label contexts[] = {
		[WAKE_TASK] = LABEL("task"),
		[WAKE_SOFTIRQ] = LABEL("softirq"),
		[WAKE_HARDIRQ] = LABEL("hardirq"),
	};
	static const struct label sources[] = {[SAMPLE_SOURCE_CPU_CLOCK] = LABEL("cpu-clock")};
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
		*at++ = number(NAME("target_cpu"), event->wake.target_cpu);
		if (event->wake.target_cpu == TARGET_CPU_UNKNOWN)
			at[-1].kind = FIELD_UNKNOWN;
		*at++ = word(NAME("context"), contexts, ARRAY_SIZE(contexts), event->wake.context);
		break;
	default:
		*at++ = word(NAME("source"), sources, ARRAY_SIZE(sources),
			     event->sample.body.source);
		*at++ = number(NAME("period"), (int64_t)event->sample.body.period);
	}
	return (size_t)(at - fields);
}

bool event_frame(const struct event *event, const struct state *state, size_t index,
		 struct frame *ret)
{
	const struct sample_body *body = &event->sample.body;
	if (!event_has_stack(event) || index >= (size_t)body->kernel_frames + body->user_frames)
		return false;
	struct frame frame = {.kernel = index < body->kernel_frames};
	memcpy(&frame.address, event->sample.frames + index * sizeof(uint64_t), sizeof(uint64_t));
	bool is_return = index != 0 && index != body->kernel_frames;
	if (is_return && !frame.address)
		return false;
	uint64_t inside = frame.address - is_return;
	frame.place = frame.kernel ? state_kernel_place(state, inside)
				   : state_user_place(state, body->pid, inside, event->time_ns);
	frame.lookup_offset = frame.place.offset;
	frame.place.offset += is_return;
	if (frame.place.file)
		frame.symbol = state_symbol(state, frame.place.file->identity.id,
					    frame.lookup_offset, event->time_ns);
	*ret = frame;
	return true;
}

const char *frame_unknown_reason(const struct frame *frame)
{
	if (!frame->place.mapped)
		return "no mapping is known here";
	if (!frame->place.file)
		return frame->kernel ? "the kernel's symbols are missing" : "code without a file";
	return frame->place.file->no_symbols ? frame->place.file->no_symbols : "no symbol here";
}
