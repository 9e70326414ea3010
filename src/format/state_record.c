#include "state_record.h"

#include "cleanup.h"

#include <stdio.h>

#define SHAPE(member, ...)                                              \
	{                                                               \
		sizeof(((struct state_record *)0)->member), __VA_ARGS__ \
	}

static const struct shape {
	size_t body_bytes, text_count;
	bool has_frames;
} shapes[STATE_TYPE_END] = {
	[STATE_THREAD] = SHAPE(thread, 1),
	[STATE_EXIT] = SHAPE(exit, 0),
	[STATE_SPACE] = SHAPE(space, 0),
	[STATE_MAPPING] = SHAPE(mapping, 0),
	[STATE_FILE] = SHAPE(file, 1),
	[STATE_GAP] = SHAPE(gap, 0),
	[STATE_CLOCK] = SHAPE(clock, 0),
	[STATE_HORIZON] = SHAPE(horizon, 0),
	[STATE_SYMBOL] = SHAPE(symbol, 2),
	[STATE_NO_SYMBOLS] = SHAPE(no_symbols, 1),
	[STATE_INNER_TID] = SHAPE(inner, 0),
	[STATE_PROGRAM] = SHAPE(program, 1),
	[STATE_DEFINITION] = SHAPE(definition, 2),
	[STATE_STACK] = SHAPE(stack, 0, true),
	[STATE_PROFILE] = SHAPE(profile, 0),
	[STATE_OFFENDER] = SHAPE(offender, 2, true),
	[STATE_TRACE_EVENT] = SHAPE(trace_event, 2),
	[STATE_TRACE_FIELD] = SHAPE(trace_field, 1),
	[STATE_LABEL] = SHAPE(label, 1),
	[STATE_MODULE] = SHAPE(module, 1),
	[STATE_PAST_SYMBOL] = SHAPE(past_symbol, 2),
	[STATE_SLAB_CACHE] = SHAPE(slab_cache, 1),
	[STATE_PROBE] = SHAPE(probe, 2),
	[STATE_LOCATION] = SHAPE(location, 2),
	[STATE_CODE_LOCATION] = SHAPE(code_location, 0),
	[STATE_SERVICE] = SHAPE(service, 3),
	[STATE_SEGMENT] = SHAPE(segment, 0),
	[STATE_AWAITED] = SHAPE(awaited, 1),
	[STATE_NOTE] = SHAPE(note, 1),
	[STATE_UNNAMED] = SHAPE(unnamed, 0),
	[STATE_CGROUP] = SHAPE(cgroup, 2),
	[STATE_MEMBER] = SHAPE(member, 0),
};

#define BODY_OFFSET offsetof(struct state_record, thread)

static size_t text_length(const char *text)
{
	return text ? strnlen(text, STATE_TEXT_MAX_BYTES) : 0;
}

static size_t frame_bytes(const struct state_record *record)
{
	return frames_bytes((size_t)record->kernel_frames + record->user_frames,
			    record->located_frames);
}

size_t state_record_bytes(const struct state_record *record)
{
	const struct shape *shape = &shapes[record->type];
	size_t size = sizeof(struct sized_record) + sizeof(record->time_ns) + shape->body_bytes;
	for (size_t i = 0; i < shape->text_count; i++)
		size += text_length(record->text[i]) + 1;
	if (shape->has_frames)
		size += 2 + frame_bytes(record);
	return ROUND_UP(size, 4);
}

void state_record_append(struct bytes *records, const struct state_record *record)
{
	const struct shape *shape = &shapes[record->type];
	struct sized_record header = {
		.head = record_head(TAG_SIZED, 0),
		.type = (uint16_t)record->type,
		.bytes = (uint16_t)state_record_bytes(record),
	};
	uint8_t *at = bytes_extend(records, header.bytes);
	if (!at)
		return;
	at = mempcpy(at, &header, sizeof(header));
	at = mempcpy(at, &record->time_ns, sizeof(record->time_ns));
	at = mempcpy(at, (const uint8_t *)record + BODY_OFFSET, shape->body_bytes);
	for (size_t i = 0; i < shape->text_count; i++) {
		if (record->text[i])
			at = mempcpy(at, record->text[i], text_length(record->text[i]));
		at++;
	}
	if (!shape->has_frames)
		return;
	*at++ = record->kernel_frames;
	*at++ = record->user_frames;
	if (frame_bytes(record))
		memcpy(at, record->frames, frame_bytes(record));
}

static bool decode(struct record *raw, struct state_record *record)
{
	const struct shape *shape = &shapes[raw->type];
	*record = (struct state_record){.type = raw->type, .text = {"", "", ""}};
	if (!cursor_copy(&raw->body, &record->time_ns, sizeof(record->time_ns)) ||
	    !cursor_copy(&raw->body, (uint8_t *)record + BODY_OFFSET, shape->body_bytes))
		return false;
	/* A third may be left out. */
	for (size_t i = 0; i < shape->text_count && (i < 2 || cursor_left(&raw->body)); i++) {
		record->text[i] = cursor_string(&raw->body);
		if (!record->text[i])
			return false;
	}
	if (shape->has_frames) {
		if (!cursor_copy(&raw->body, &record->kernel_frames, 1) ||
		    !cursor_copy(&raw->body, &record->user_frames, 1) ||
		    !(record->frames = cursor_take(&raw->body, frame_bytes(record))))
			return false;
		record->located_frames = located_frames_take(&raw->body);
	}
	return record->type != STATE_FILE || record->file.build_id_bytes <= BUILD_ID_MAX_BYTES;
}

int state_record_next(struct cursor *records, struct state_record *ret)
{
	struct record_walk walk = {.cursor = *records};
	struct record raw;
	int r;
	while ((r = record_next(&walk, &raw)) > 0) {
		if (raw.tag != TAG_SIZED || !raw.type || raw.type >= STATE_TYPE_END)
			continue;
		*records = walk.cursor;
		return decode(&raw, ret) ? 1 : -1;
	}
	return r;
}

size_t state_records_fitting(const uint8_t *records, size_t size)
{
	struct record_walk walk = {.cursor = cursor_over(records, LESSER(size, PAGE_DATA_BYTES))};
	size_t fitting = 0;
	for (struct record record; record_next(&walk, &record) > 0;)
		fitting = walk.cursor.offset;
	return fitting;
}

void state_records_select(const struct bytes *records, enum state_type type, struct bytes *selected)
{
	struct cursor cursor = cursor_over(records->data, records->size);
	for (struct state_record record; state_record_next(&cursor, &record) > 0;)
		if (record.type == type)
			state_record_append(selected, &record);
	selected->failed |= records->failed;
}

struct build_id_text build_id_text(const struct file_identity *identity)
{
	struct build_id_text out = {{0}};
	for (size_t i = 0; i < identity->build_id_bytes; i++)
		snprintf(out.text + 2 * i, 3, "%02x", identity->build_id[i]);
	return out;
}
