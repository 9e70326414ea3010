#include "perfetto_bundles.h"

#define BUNDLE_FULL_BYTES 32768

static size_t open_event(struct bytes *to, uint64_t time_ns, uint32_t tid)
{
	size_t event = pb_open(to, BUNDLE_EVENT);
	pb_number(to, FTRACE_TIME, time_ns);
	pb_number(to, FTRACE_TID, tid == ID_UNKNOWN ? 0 : tid);
	return event;
}

void bundle_add_generic(struct perfetto_trace *trace, struct bundle *bundle,
			const struct item *item)
{
	struct bytes *to = &bundle->events;
	size_t event = open_event(to, item->time_ns, item->tid);
	size_t generic = pb_open(to, FTRACE_GENERIC);
	pb_text(to, GENERIC_NAME, item->name);
	for (const struct value *value = item->values; value < item->values + item->count;
	     value++) {
		const char *text = perfetto_text_of(trace, value);
		size_t field = pb_open(to, GENERIC_FIELD);
		pb_text(to, GENERIC_FIELD_NAME, value->name);
		if (text)
			pb_text(to, GENERIC_FIELD_TEXT, text);
		else
			pb_number(to,
				  value->type == VALUE_INT ? GENERIC_FIELD_INT : GENERIC_FIELD_UINT,
				  value->bits);
		pb_close(to, field);
	}
	pb_close(to, generic);
	pb_close(to, event);
}

/* The item has its values in the order of the fields in Perfetto's message. */
void bundle_add_switch(struct bundle *bundle, const struct item *item, bool keeps_state)
{
	struct bytes *to = &bundle->events;
	size_t event = open_event(to, item->time_ns, item->tid), own = pb_open(to, FTRACE_SWITCH);
	for (unsigned field = 1; field <= item->count; field++) {
		const struct value *value = &item->values[field - 1];
		if (value->text)
			pb_bytes(to, field, value->text, strlen(value->text));
		else
			pb_number(to, field,
				  field == SWITCH_PREV_STATE && !keeps_state
					  ? PERFETTO_STATE_UNKNOWN
					  : value->bits);
	}
	pb_close(to, own);
	pb_close(to, event);
}

void bundle_add_bare_switch(struct bundle *bundle, struct bare_switch bare)
{
	struct bytes *to = &bundle->events;
	size_t event = open_event(to, bare.time_ns, bare.prev_tid),
	       own = pb_open(to, FTRACE_SWITCH);
	pb_number(to, SWITCH_PREV_TID, bare.prev_tid);
	pb_number(to, SWITCH_PREV_STATE,
		  bare.prev_tid && !bare.prev_is_runnable ? PERFETTO_STATE_UNKNOWN : 0);
	pb_number(to, SWITCH_NEXT_TID, bare.next_tid);
	pb_number(to, SWITCH_NEXT_PRIO, (uint64_t)(DEFAULT_PRIO + bare.next_nice));
	pb_close(to, own);
	pb_close(to, event);
}

static uint64_t flags_of(enum wake_context context)
{
	if (context <= WAKE_TASK)
		return 0;
	return context == WAKE_SOFTIRQ || context == WAKE_SOFT_TIMER ? TRACE_FLAG_IN_SOFTIRQ
								     : TRACE_FLAG_IN_HARDIRQ;
}

void bundle_add_waking(struct bundle *bundle, const struct item *item)
{
	enum { NAME, TID, PRIO, TARGET_CPU };
	const struct value *values = item->values;
	uint32_t name = name_table_add(&bundle->woken_names, values[NAME].text);
	bundle->events.failed |= name == NO_INDEX;
	const uint64_t row[WAKING_COLUMNS] = {item->time_ns - bundle->last_waking_ns,
					      values[TID].bits,
					      values[TARGET_CPU].bits,
					      values[PRIO].bits,
					      name,
					      flags_of(item->event->wake.context)};
	for (size_t i = 0; i < WAKING_COLUMNS; i++)
		pb_varint(&bundle->wakings[i], row[i]);
	bundle->last_waking_ns = item->time_ns;
}

bool bundle_is_full(const struct bundle *bundle)
{
	return bundle->events.size + bundle->wakings->size >= BUNDLE_FULL_BYTES;
}

static void write_wakings(struct bundle *bundle, struct bytes *to)
{
	size_t compact = pb_open(to, BUNDLE_COMPACT);
	vec_each(name, &bundle->woken_names.names)
		pb_text(to, COMPACT_NAME, *name);
	for (unsigned i = 0; i < WAKING_COLUMNS; i++) {
		struct bytes *column = &bundle->wakings[i];
		pb_bytes(to, COMPACT_WAKING_TIME + i, column->data, column->size);
		to->failed |= column->failed;
		column->size = 0;
	}
	pb_close(to, compact);
	name_table_clear(&bundle->woken_names);
	bundle->last_waking_ns = 0;
}

void bundle_write(struct perfetto_trace *trace, struct bundle *bundle)
{
	struct bytes *to = &trace->pending;
	to->failed |= bundle->events.failed || bundle->wakings->failed;
	if (!bundle->events.size && !bundle->wakings->size)
		return;
	size_t packet = perfetto_open_packet(trace, 0), all = pb_open(to, PACKET_FTRACE);
	pb_number(to, BUNDLE_CPU, bundle->cpu);
	if (bundle->events.size)
		bytes_append(to, bundle->events.data, bundle->events.size);
	if (bundle->follows_loss)
		pb_number(to, BUNDLE_LOST, true);
	if (bundle->wakings->size)
		write_wakings(bundle, to);
	pb_close(to, all);
	perfetto_close_packet(trace, packet);
	bundle->events.size = bundle->follows_loss = false;
}

void bundle_clear(struct bundle *bundle)
{
	bytes_clear(&bundle->events);
	for (size_t i = 0; i < WAKING_COLUMNS; i++)
		bytes_clear(&bundle->wakings[i]);
	name_table_clear(&bundle->woken_names);
}
