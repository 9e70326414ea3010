#include "cgroup_notes.h"

#include "event.h"
#include "fileio.h"
#include "formatted.h"

#define PROCESSES_MAX 2000

struct noting {
	struct contents *contents;
	const struct state *state;
	struct idmap seen;
};

/* Each line is ID:CONTROLLERS:PATH. With version 1, systemd's own hierarchy says the most. */
static const char *choose_path(char *lines)
{
	const char *best = NULL;
	for (char *line; (line = strsep(&lines, "\n"));) {
		const char *path = strstr(line, ":/");
		bool is_main = strncmp(line, "0::", 3) == 0 || strstr(line, ":name=systemd:");
		if (path && path[2] && (is_main || !best))
			best = path + 1;
	}
	return best;
}

static void note_process(struct noting *noting, uint32_t pid)
{
	if (noting->seen.count >= PROCESSES_MAX || !idmap_mark(&noting->seen, pid))
		return;
	uint64_t end_ns = noting->contents->summary.end_ns;
	const struct thread *thread = state_thread(noting->state, pid, end_ns);
	char lines[2 * PATH_MAX];
	/* The id of one that has ended may be another's by now. */
	if (!thread || thread->exit_ns ||
	    read_text(AT_FDCWD, formatted("/proc/%u/cgroup", pid).text, lines, sizeof(lines)) < 0)
		return;
	struct state_record record = {.type = STATE_NOTE,
				      .time_ns = end_ns,
				      .note = {.kind = NOTE_CGROUP, .id = pid},
				      .text = {choose_path(lines)}};
	if (*record.text)
		state_record_append(&noting->contents->tables, &record);
}

static void note_waiters(struct noting *noting, const struct page *page)
{
	struct record_walk walk = page_records(page);
	struct event event;
	for (struct record record; record_next(&walk, &record) > 0;)
		if (event_decode(page, &record, &event) && event_is_occurrence(&event) &&
		    kind_is(event.occurrence.kind, KIND_HAS_PROFILE))
			note_process(noting, event.occurrence.pid);
}

void cgroup_notes_add(struct contents *contents, const struct state *state,
		      const struct idmap *pids)
{
	struct noting noting = {.contents = contents, .state = state};
	if (contents->summary.has_stall)
		note_process(&noting, contents->summary.stall.pid);
	vec_each(ring, &contents->rings)
		for (size_t i = ring->page_count;
		     i-- && ring->pages->header.stream == STREAM_LATENCY;)
			note_waiters(&noting, &ring->pages[i]);
	for (size_t i = 0; pids->slots && i <= pids->mask; i++)
		if (pids->slots[i].index_plus_one)
			note_process(&noting, (uint32_t)pids->slots[i].id);
	idmap_clear(&noting.seen);
}
