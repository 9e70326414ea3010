#include "history_walk.h"

static int by_start(const void *left, const void *right)
{
	const struct interval *a = left, *b = right;
	return COMPARE(a->start_ns, b->start_ns);
}

void intervals_merge(interval_list *list)
{
	vec_sort(list, by_start);
	size_t kept = 0;
	vec_each(time, list) {
		struct interval *last = kept ? &list->items[kept - 1] : NULL;
		if (last && time->start_ns <= last->end_ns)
			last->end_ns = GREATER(last->end_ns, time->end_ns);
		else
			list->items[kept++] = *time;
	}
	list->count = kept;
}

static uint64_t all_events_from_ns(const struct part *part)
{
	const struct summary *summary = &part->summary;
	uint64_t from_ns =
		GREATER(summary->complete_from_ns, summary->streams[STREAM_SCHED].complete_from_ns);
	return summary->segment ? GREATER(from_ns, part->extent.start_ns) : from_ns;
}

static uint64_t all_switches_from_ns(const struct part *part)
{
	return part->summary.segment
		       ? all_events_from_ns(part)
		       : GREATER(summary_switches_from_ns(&part->summary), part->extent.start_ns);
}

static bool times_of(const struct reader *reader, uint64_t (*from_ns)(const struct part *part),
		     struct interval within, interval_list *ret)
{
	vec_each(part, &reader_parts(reader)->all) {
		const struct summary *summary = &(*part)->summary;
		struct interval time =
			overlap_of((struct interval){from_ns(*part), summary->end_ns}, within);
		if (summary->streams[STREAM_SCHED].events && length_of(time) &&
		    !vec_push(ret, time))
			return false;
	}
	intervals_merge(ret);
	return true;
}

bool complete_times(const struct reader *reader, struct interval within, interval_list *ret)
{
	return times_of(reader, all_events_from_ns, within, ret);
}

bool switch_times(const struct reader *reader, struct interval within, interval_list *ret)
{
	return times_of(reader, all_switches_from_ns, within, ret);
}

struct walk {
	const struct history_listener *listener;
	const interval_list *times;
	size_t index;		   /* of the time that is under way, or comes next */
	struct timeline *timeline; /* while one is under way */
};

static void walk_clear(struct walk *walk)
{
	timeline_free(TAKE(walk->timeline));
}

/* False if memory ran out. */
static bool advance_to(struct walk *walk, uint64_t time_ns)
{
	const struct interval *time;
	for (; (time = vec_at(walk->times, walk->index)) && time->end_ns < time_ns; walk->index++) {
		if (walk->timeline && !timeline_finish(walk->timeline, time->end_ns))
			return false;
		walk_clear(walk);
	}
	if (walk->timeline || !time || time_ns < time->start_ns)
		return true;
	walk->timeline = timeline_new_streaming(time->start_ns, walk->listener->on_segment,
						walk->listener->context);
	return walk->timeline;
}

int history_walk(struct reader *reader, const interval_list *times,
		 const struct history_listener *listener, struct error *err)
{
	AUTO_VALUE(walk_clear) struct walk walk = {.listener = listener, .times = times};
	const struct event *event;
	int r;
	while ((r = reader_next(reader, &event, err)) == 0 && event) {
		if (!advance_to(&walk, event->time_ns))
			return fail_memory(err);
		if (!listener->on_event(listener->context, event))
			return 0;
		if (walk.timeline && event_has_other(event) && !timeline_add(walk.timeline, event))
			return fail_memory(err);
	}
	return r == 0 && !advance_to(&walk, UINT64_MAX) ? fail_memory(err) : r;
}
