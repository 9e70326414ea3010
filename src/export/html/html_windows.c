#include "html_windows.h"

#define MILESTONE_EVENTS 32
#define LEAST_MILESTONES 4

void html_windows_count(struct html_windows *windows, uint64_t time_ns)
{
	if (time_ns >= windows->all.start_ns && windows->events++ % MILESTONE_EVENTS == 0)
		windows->failed |= !vec_push(&windows->milestones, time_ns);
}

static size_t milestone_at(const struct html_windows *windows, uint64_t time_ns)
{
	return bisect(i, 0, windows->milestones.count, windows->milestones.items[i] < time_ns);
}

/* Returns the first milestone of the new window. */
static size_t add_around(struct html_windows *windows, size_t first, size_t end, size_t room)
{
	size_t count = windows->milestones.count;
	size_t after = (room - LESSER(end - first, room - LEAST_MILESTONES)) / 2;
	end = LESSER(GREATER(end + after, room), count);
	first = end - LESSER(end, room);
	struct interval window = {first ? windows->milestones.items[first] : windows->all.start_ns,
				  end < count ? windows->milestones.items[end]
					      : windows->all.end_ns};
	windows->failed |= !vec_push(&windows->chosen, window);
	return first;
}

void html_windows_add(struct html_windows *windows, struct interval time, size_t events)
{
	size_t first = milestone_at(windows, time.start_ns);
	size_t room = GREATER(events / MILESTONE_EVENTS, LEAST_MILESTONES);
	if (time.end_ns >= windows->all.start_ns && time.start_ns <= windows->all.end_ns &&
	    add_around(windows, first, milestone_at(windows, time.end_ns), room) >= first)
		add_around(windows, first, first, LEAST_MILESTONES);
}

void html_windows_settle(struct html_windows *windows)
{
	intervals_merge(&windows->chosen);
}

bool html_windows_touch(const struct html_windows *windows, struct interval time)
{
	const interval_list *chosen = &windows->chosen;
	size_t index = bisect(i, 0, chosen->count, chosen->items[i].end_ns <= time.start_ns);
	return index < chosen->count && chosen->items[index].start_ns < time.end_ns;
}

void html_windows_clear(struct html_windows *windows)
{
	vec_clear(&windows->milestones);
	vec_clear(&windows->chosen);
}
