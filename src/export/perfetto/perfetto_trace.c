#include "perfetto_trace.h"

#define SEQUENCE 1

size_t perfetto_open_packet(struct perfetto_trace *trace, uint64_t time_ns)
{
	size_t packet = pb_open(&trace->pending, TRACE_PACKET);
	pb_number(&trace->pending, PACKET_SEQUENCE, SEQUENCE);
	if (time_ns)
		pb_number(&trace->pending, PACKET_TIME, time_ns);
	return packet;
}

void perfetto_close_packet(struct perfetto_trace *trace, size_t packet)
{
	pb_close(&trace->pending, packet);
	output_bytes(trace->out, &trace->pending);
	trace->pending.size = 0;
}

const char *perfetto_text_of(struct perfetto_trace *trace, const struct value *value)
{
	if (!value->list)
		return value->text;
	trace->list_text.size = 0;
	value_list_text(value, &trace->list_text);
	trace->pending.failed |= trace->list_text.failed;
	return trace->list_text.failed ? "" : (const char *)trace->list_text.data;
}

uint64_t perfetto_describe(struct perfetto_trace *trace, struct track track)
{
	if (idmap_get(&trace->depths, track.uuid) != NO_INDEX)
		return track.uuid;
	struct bytes *to = &trace->pending;
	to->failed |= !idmap_put(&trace->depths, track.uuid, 0);
	size_t packet = perfetto_open_packet(trace, 0), all = pb_open(to, PACKET_TRACK);
	pb_number(to, TRACK_UUID, track.uuid);
	if (track.parent)
		pb_number(to, TRACK_PARENT, track.parent);
	if (track.kind >= OF_SPAN)
		pb_text(to, TRACK_NAME, track.name);
	size_t own = track.kind == OF_SPAN ? 0
					   : pb_open(to, track.kind == OF_PROCESS  ? TRACK_PROCESS
							 : track.kind == OF_THREAD ? TRACK_THREAD
										   : TRACK_COUNTER);
	if (track.kind < OF_SPAN)
		pb_number(to, PROCESS_PID, track.pid);
	if (track.kind == OF_THREAD)
		pb_number(to, THREAD_TRACK_TID, track.tid);
	if (track.kind == OF_THREAD && track.name)
		pb_text(to, THREAD_TRACK_NAME, track.name);
	if (own)
		pb_close(to, own);
	pb_close(to, all);
	perfetto_close_packet(trace, packet);
	return track.uuid;
}

static void annotate(struct perfetto_trace *trace, const struct value *value)
{
	struct bytes *to = &trace->pending;
	const char *text = perfetto_text_of(trace, value);
	size_t annotation = pb_open(to, MARK_ANNOTATION);
	pb_text(to, ANNOTATION_NAME, value->name);
	if (value->type == VALUE_FLOAT)
		pb_fixed64(to, ANNOTATION_DOUBLE, value->bits);
	else if (text)
		pb_text(to, ANNOTATION_TEXT, text);
	else
		pb_number(to,
			  value->type == VALUE_INT    ? ANNOTATION_INT
			  : value->type == VALUE_UINT ? ANNOTATION_UINT
						      : ANNOTATION_POINTER,
			  value->bits);
	pb_close(to, annotation);
}

void perfetto_mark(struct perfetto_trace *trace, struct mark mark)
{
	struct bytes *to = &trace->pending;
	size_t packet = perfetto_open_packet(trace, GREATER(mark.time_ns, 1)),
	       event = pb_open(to, PACKET_TRACK_EVENT);
	pb_number(to, MARK_TYPE, mark.type);
	pb_number(to, MARK_TRACK, mark.track);
	if (mark.type != COUNTER)
		pb_text(to, MARK_NAME, mark.name);
	else if (mark.values->type == VALUE_FLOAT)
		pb_fixed64(to, MARK_DOUBLE_COUNTER, mark.values->bits);
	else
		pb_number(to, MARK_COUNTER, mark.values->bits);
	for (size_t i = 0; mark.type != COUNTER && i < mark.count; i++)
		annotate(trace, &mark.values[i]);
	if (mark.flow)
		pb_fixed64(to, MARK_FLOW, mark.flow);
	pb_close(to, event);
	perfetto_close_packet(trace, packet);
}

void perfetto_slice(struct perfetto_trace *trace, struct mark begin, uint64_t end_ns)
{
	begin.type = SLICE_BEGIN;
	perfetto_mark(trace, begin);
	perfetto_mark(trace, (struct mark){.type = SLICE_END,
					   .time_ns = end_ns,
					   .track = begin.track,
					   .name = begin.name});
}

struct track perfetto_thread_track(uint32_t pid, uint32_t tid, const char *name)
{
	return (struct track){.kind = OF_THREAD,
			      .uuid = hash_words((uint64_t[]){OF_THREAD, pid, tid}, 3),
			      .name = name,
			      .pid = pid,
			      .tid = tid};
}

void perfetto_trace_clear(struct perfetto_trace *trace)
{
	bytes_clear(&trace->pending);
	bytes_clear(&trace->list_text);
	idmap_clear(&trace->depths);
}
