#include "explain_folder.h"

#include "formatted.h"

#include <dirent.h>

#define RECENT_SNAPSHOTS_MAX 100

#define SWAP(a, b)                         \
	({                                 \
		__typeof__(a) first = (a); \
		(a) = (b);                 \
		(b) = first;               \
	})

/* Snapshots overlap. One that saw a stall's end knows more, unless it has lost the start. `new` is
 * left with whatever is not kept. */
static bool merge_stall(struct folder_findings *all, struct explanation *new)
{
	struct findings *merged = &all->merged;
	if (all->wants_breaches && !new->found.is_breach)
		return true;
	if (!all->wants_breaches && new->found.is_breach) {
		all->wants_breaches = true;
		while (merged->stalls.count)
			cause_tree_clear(&merged->stalls.items[--merged->stalls.count].tree);
		idmap_clear(&all->stall_by_key);
	}
	size_t count = merged->stalls.count;
	uint32_t index =
		idmap_intern(&all->stall_by_key, new->id, &merged->stalls, (struct explanation){0});
	if (index == NO_INDEX)
		return false;
	struct explanation *old = &merged->stalls.items[index];
	bool is_trigger = old->found.is_trigger || new->found.is_trigger;
	if (index == count || known_ns(new) > known_ns(old) ||
	    (known_ns(new) == known_ns(old) &&
	     new->found.request.victims > old->found.request.victims))
		SWAP(*old, *new);
	old->found.is_trigger = is_trigger;
	return true;
}

static bool merge_crash(struct folder_findings *all, struct crash *new)
{
	uint64_t key = hash_words((uint64_t[]){new->actor.tid, new->time_ns}, 2);
	uint32_t index =
		idmap_intern(&all->crash_by_key, key, &all->merged.crashes, (struct crash){0});
	if (index == NO_INDEX)
		return false;
	if (!all->merged.crashes.items[index].actor.function)
		SWAP(all->merged.crashes.items[index], *new);
	return true;
}

static int add_since(struct folder_findings *all, struct reader *reader, uint64_t since_ns,
		     struct error *err)
{
	AUTO_VALUE(findings_clear) struct findings findings = {0};
	struct stall_choice choice = {.since_ns = since_ns, .container = all->container};
	int r = explain_chosen(reader, &choice, &findings, err);
	if (r < 0)
		return r;
	struct unread unread = reader_unread(reader);
	bool is_merged =
		!(unread.damage.places || unread.unknown_records) || vec_push(&all->unread, unread);
	vec_each(explanation, &findings.stalls)
		is_merged = is_merged && merge_stall(all, explanation);
	vec_each(crash, &findings.crashes)
		is_merged = is_merged && merge_crash(all, crash);
	return is_merged ? 0 : fail_memory(err);
}

int folder_findings_add(struct folder_findings *all, struct reader *reader, struct error *err)
{
	return add_since(all, reader, 0, err);
}

static int longest_first(const void *left, const void *right)
{
	const struct explanation *a = left, *b = right;
	return COMPARE(b->found.stall.duration_ns, a->found.stall.duration_ns);
}

static int oldest_first(const void *left, const void *right)
{
	const struct part *a = *(struct part *const *)left, *b = *(struct part *const *)right;
	return COMPARE(a->summary.end_ns, b->summary.end_ns);
}

int explain_folder(const struct reader *folder, struct folder_findings *all, struct error *err)
{
	AUTO_VEC VEC(const struct part *) snapshots = {0};
	int r = 0;
	vec_each(part, &reader_parts(folder)->all)
		if (!(*part)->summary.segment && !summary_is_boot(&(*part)->summary) &&
		    !vec_push(&snapshots, *part))
			r = fail_memory(err);
	vec_sort(&snapshots, oldest_first);
	uint64_t until_ns = 0;
	for (size_t i = 0; r == 0 && i < snapshots.count; i++) {
		AUTO(reader_free) struct reader *reader = NULL;
		/* Rotation may have taken it away. */
		if (reader_open(snapshots.items[i]->path, &reader, NULL) < 0)
			continue;
		/* The first snapshot after a stall has most of its history. */
		r = add_since(all, reader, stalls_settled_ns(until_ns), err);
		until_ns = reader_damage(reader).places ? until_ns : reader_summary(reader)->end_ns;
	}
	vec_sort(&all->merged.stalls, longest_first);
	return r;
}

static int is_snapshot(const struct dirent *entry)
{
	return is_recording_name(entry->d_name) && !strstr(entry->d_name, UNFINISHED_SUFFIX);
}

static int latest_stall_first(const void *left, const void *right)
{
	const struct explanation *a = left, *b = right;
	return COMPARE(b->wall_ns, a->wall_ns) ?: longest_first(a, b);
}

int explain_recent(const char *folder, struct folder_findings *all, struct error *err)
{
	AUTO_FREE struct dirent **entries = NULL;
	/* A snapshot's name begins with its number. */
	int count = scandir(folder, &entries, is_snapshot, versionsort), r = 0;
	if (count < 0 && errno == EACCES)
		return fail(err, -EACCES, "cannot list %s, which is another user's; try sudo",
			    folder);
	if (count < 0)
		return fail_errno(err, "cannot list %s", folder);
	all->wants_breaches = true;
	for (size_t explained = 0; count--; free(entries[count])) {
		AUTO(reader_free) struct reader *reader = NULL;
		/* Rotation may have taken it away. */
		if (r < 0 || explained == RECENT_SNAPSHOTS_MAX ||
		    reader_open(formatted("%s/%s", folder, entries[count]->d_name).text, &reader,
				NULL) < 0 ||
		    reader_summary(reader)->segment || summary_is_boot(reader_summary(reader)))
			continue;
		explained++;
		r = folder_findings_add(all, reader, err);
	}
	vec_sort(&all->merged.stalls, latest_stall_first);
	return r;
}

void folder_findings_clear(struct folder_findings *all)
{
	findings_clear(&all->merged);
	vec_clear(&all->unread);
	idmap_clear(&all->stall_by_key);
	idmap_clear(&all->crash_by_key);
}

const struct part *part_for_interval(const struct reader *folder, struct interval time)
{
	const struct part *best = reader_parts(folder)->main;
	uint64_t best_ns = 0;
	vec_each(entry, &reader_parts(folder)->all) {
		const struct summary *summary = &(*entry)->summary;
		uint64_t held_ns = length_of(overlap_of(
			time, (struct interval){summary->complete_from_ns, summary->end_ns}));
		/* A snapshot has the stacks too. */
		if (summary->streams[STREAM_SCHED].events &&
		    (held_ns > best_ns || (held_ns && held_ns == best_ns && !summary->segment))) {
			best = *entry;
			best_ns = held_ns;
		}
	}
	return best;
}
