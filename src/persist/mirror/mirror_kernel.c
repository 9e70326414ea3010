#include "mirror_kernel.h"

#include "fileio.h"
#include "mirror_file.h"
#include "profile_tables.h"
#include "recovery_input.h"
#include "stack_scrub.h"
#include "tracing.h"

#include <fnmatch.h>
#include <inttypes.h>

#define RUN_PREFIX "run-"
#define DRAFT_NAME "draft"
#define COPY_TRIES 4

struct placed_ring {
	const struct ring_view *ring;
	uint64_t base;	/* its first slot in the file */
	uint64_t first; /* the sequence number of its first page that the file lacks */
};
typedef VEC(struct placed_ring) placed_rings;

static struct short_text file_name(uint64_t run_id, unsigned part)
{
	struct short_text name;
	snprintf(name.text, sizeof(name.text), RUN_PREFIX "%016" PRIx64 "-%u" MIRROR_SUFFIX, run_id,
		 part);
	return name;
}

bool mirrors_remove_others(int boot_fd, uint64_t run_id, bool dry)
{
	AUTO(closedir) DIR *dir = list_folder(boot_fd, ".");
	struct short_text own = file_name(run_id, 0);
	bool has_any = false;
	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		if (fnmatch(RUN_PREFIX "*" MIRROR_SUFFIX, entry->d_name, 0) != 0 ||
		    strncmp(entry->d_name, own.text, strlen(RUN_PREFIX) + 16) == 0)
			continue;
		has_any = true;
		if (!dry)
			unlinkat(boot_fd, entry->d_name, 0);
	}
	return has_any;
}

static void put_sealed(struct mirror_file *file, uint64_t slot, const struct page *live,
		       uint64_t sequence)
{
	struct page copy;
	if (!page_copy(live, sequence, &copy))
		return;
	page_seal(&copy);
	mirror_file_put(file, slot, &copy);
}

/* A page has two slots, so that a pass which a crash cuts short leaves the last one whole. */
static uint64_t slot_of(const struct mirror_file *file, uint64_t base, const struct ring_view *ring,
			uint64_t sequence)
{
	uint64_t first = base + (sequence - 1) % ring->page_count,
		 second = first + ring->page_count;
	uint64_t in_first = mirror_file_sequence(file, first),
		 in_second = mirror_file_sequence(file, second);
	return in_first == sequence || (in_second != sequence && in_first <= in_second) ? first
											: second;
}

/* Pages are written oldest first, so all before one that is there are there too. */
static uint64_t first_unwritten(const struct mirror_file *file, const struct placed_ring *placed)
{
	const struct ring_view *ring = placed->ring;
	uint64_t first = ring->sequence + 1;
	for (size_t left = ring_filled_pages(ring); left; left--, first--) {
		uint64_t index = (first - 2) % ring->page_count;
		if (mirror_file_has(file, slot_of(file, placed->base, ring, first - 1),
				    &ring->pages[index]))
			break;
	}
	return first;
}

/*
 * Each kind of ring has room for every CPU that there can be, most of it a hole. `slot` is the
 * first one for them, and becomes the one after them. False when memory ran out.
 */
static bool place_rings(const struct mirror_file *file, const ring_views *rings, uint32_t cpus,
			uint64_t *slot, placed_rings *all)
{
	uint64_t base = *slot;
	vec_each(ring, rings) {
		if (stream_is(ring->stream, STREAM_IS_PRIVATE))
			continue;
		if (ring == rings->items || ring->stream != ring[-1].stream ||
		    ring->writer <= ring[-1].writer) {
			base = *slot;
			*slot += 2ULL * cpus * ring->page_count;
		}
		struct placed_ring placed = {.ring = ring,
					     .base = base + 2ULL * ring->writer * ring->page_count};
		placed.first = first_unwritten(file, &placed);
		if (!vec_push(all, placed))
			return false;
	}
	return true;
}

static bool copy_from_ring(const struct ring_view *ring, uint64_t sequence, struct page *copy)
{
	return page_copy(&ring->pages[(sequence - 1) % ring->page_count], sequence, copy);
}

/* The mappings of the tasks that have stacks in the unwritten pages. NULL if there are none. */
static int load_mappings(const struct capture_view *view, const placed_rings *all,
			 struct state **ret)
{
	AUTO_VALUE(task_set_clear) struct task_set tasks = {0};
	struct page copy;
	vec_each(placed, all) {
		const struct ring_view *ring = placed->ring;
		for (uint64_t at = placed->first;
		     ring->stream != STREAM_SCHED && at <= ring->sequence; at++)
			if (copy_from_ring(ring, at, &copy) &&
			    !page_note_stack_owners(&copy, &tasks))
				return -ENOMEM;
	}
	if (!tasks.pids.count && !tasks.tids.count)
		return 0;
	AUTO_VALUE(bytes_clear) struct bytes records = {0};
	struct bytes subset = {0};
	state_log_follow(view->state_pages.pages, view->state_pages.count,
			 &(struct state_cursor){0}, &records);
	state_records_of_code(&records, &tasks, &subset);
	return state_load(&subset, UINT64_MAX, ret, NULL);
}

/*
 * The state may lack the mappings of events after the view's end, whose stacks would be cut for
 * good if they were written now. So a ring with stacks stops there, until the next pass.
 */
static void mirror_ring(struct mirror_file *file, const struct placed_ring *placed,
			const struct capture_view *view, const struct state *mappings)
{
	const struct ring_view *ring = placed->ring;
	const struct tracing *tracing = capture_sources(view->capture)->tracing;
	const struct trace_catalog *catalog =
		tracing ? state_trace_catalog(tracing->defined) : NULL;
	for (uint64_t sequence = placed->first; sequence <= ring->sequence; sequence++) {
		struct page copy;
		if (!copy_from_ring(ring, sequence, &copy))
			continue;
		uint32_t whole_bytes = copy.header.committed_bytes;
		if (page_needs_scrub(&copy)) {
			struct ring_copy covered = {.pages = &copy, .page_count = 1};
			ring_copy_cut(&covered, view->summary.end_ns);
			if (!covered.page_count)
				return;
			page_scrub(&copy, mappings, catalog);
		}
		page_seal(&copy);
		mirror_file_put(file, slot_of(file, placed->base, ring, sequence), &copy);
		if (copy.header.committed_bytes != whole_bytes)
			return;
	}
}

/* `slot` is as for place_rings(). */
static int mirror_rings(struct mirror_file *file, const ring_views *rings,
			const struct capture_view *view, uint64_t *slot)
{
	placed_rings all = {0};
	AUTO(state_free) struct state *mappings = NULL;
	int r = place_rings(file, rings, view->cpu_count, slot, &all)
			? load_mappings(view, &all, &mappings)
			: -ENOMEM;
	vec_each(placed, &all)
		if (r == 0)
			mirror_ring(file, placed, view, mappings);
	vec_clear(&all);
	return r;
}

/* The first page says up to when the copy is whole, so it is read first and written last. */
static void mirror_state_half(struct mirror_file *file, uint64_t base, const struct page *half,
			      size_t count)
{
	struct page first;
	uint64_t sequence = __atomic_load_n(&half->header.sequence, __ATOMIC_ACQUIRE);
	if (!page_copy(half, sequence, &first) || first.header.chain != STATE_COPY_WHOLE)
		return;
	for (size_t i = 1; i < count && half[i].header.sequence == sequence + i; i++)
		if (!mirror_file_has(file, base + i, &half[i]))
			put_sealed(file, base + i, &half[i], sequence + i);
	page_seal(&first);
	if (__atomic_load_n(&half->header.sequence, __ATOMIC_ACQUIRE) == sequence)
		mirror_file_put(file, base, &first);
}

static bool mirror_profiles(struct mirror_file *file, uint64_t base, const struct latency *latency)
{
	static const uint8_t nothing[PAGE_DATA_BYTES];
	struct profile_pages pages = {0};
	bool is_listed = profile_pages_list(latency, &pages);
	vec_each(entry, &pages.all) {
		const struct page *live = *entry;
		if (memcmp(live->data, nothing, sizeof(nothing)) == 0)
			continue;
		bool is_table = live->header.stream == STREAM_TABLES;
		struct page copy = *live;
		/* A row may have been changing. */
		for (int try = 0;
		     is_table && try < COPY_TRIES && memcmp(&copy, live, PAGE_BYTES) != 0; try++)
			copy = *live;
		page_seal(&copy);
		mirror_file_update(file,
				   base + copy.header.writer * (CPU_TABLE_PAGES + 1ULL) +
					   (is_table ? copy.header.sequence : 0),
				   &copy);
	}
	vec_clear(&pages.all);
	return is_listed;
}

/* A fact is replaced whole. Returns 1 if it was. */
static int mirror_fact(struct mirror_file *file, int boot_fd, const char *name,
		       const struct shared_array *fact)
{
	const struct page *pages = fact->data;
	struct page_header old;
	AUTO_CLOSE int fd = openat(boot_fd, name, O_RDONLY | O_CLOEXEC);
	if (!pages || (read_at(fd, &old, sizeof(old), 0) == sizeof(old) &&
		       old.base_time == pages->header.base_time))
		return 0;
	unlinkat(boot_fd, DRAFT_NAME, 0);
	mirror_file_open(file, boot_fd, DRAFT_NAME);
	for (size_t i = 0; i < fact->bytes / PAGE_BYTES; i++)
		put_sealed(file, i, &pages[i], i + 1);
	int r = mirror_file_sync(file);
	mirror_file_close(file);
	if (r == 0 && renameat(boot_fd, DRAFT_NAME, boot_fd, name) < 0)
		r = negative_errno();
	if (r < 0)
		unlinkat(boot_fd, DRAFT_NAME, 0);
	return r < 0 ? r : 1;
}

static int mirror_pages(struct mirror_file *file, const struct capture_view *view)
{
	ring_views rings = {0};
	/* These views are later than the view's end, so they have every event up to then. */
	bool has_memory = capture_rings(
		view->capture, RINGS_FILLED_AT_ONCE | RINGS_FILLED_LATE | RINGS_FOR_RECOVERY,
		&rings, NULL);
	size_t half_pages = view->state_pages.count / 2;
	for (size_t half = 0; half < 2; half++)
		mirror_state_half(file, 1 + half * half_pages,
				  view->state_pages.pages + half * half_pages, half_pages);
	uint64_t end = 1 + 2 * half_pages;
	int r = mirror_rings(file, &rings, view, &end);
	vec_clear(&rings);
	if (r < 0)
		return r;
	if (!has_memory || !mirror_profiles(file, end, capture_sources(view->capture)->latency))
		return -ENOMEM;
	r = mirror_file_sync(file);
	if (r < 0)
		return r;
	struct page mark = {0};
	fact_label(&mark, 1, &view->state_identity, FACT_MIRRORED, view->summary.end_ns);
	page_seal(&mark);
	mirror_file_put(file, 0, &mark);
	return mirror_file_sync(file);
}

int mirror_kernel(const struct capture_view *view, int boot_fd)
{
	AUTO_FREE struct mirror_file *file = malloc(sizeof(*file));
	if (!file)
		return -ENOMEM;
	uint64_t run_id = view->summary.run_id;
	int failure = 0;
	bool has_new_names = false;
	for (unsigned kind = FACT_SUMMARY; kind < FACT_KIND_END; kind++) {
		int r = mirror_fact(file, boot_fd, file_name(run_id, kind).text,
				    &capture_facts(view->capture)->held[kind]);
		failure = r < 0 ? r : failure;
		has_new_names |= r > 0;
	}
	mirror_file_open(file, boot_fd, file_name(run_id, 0).text);
	if ((has_new_names || !file->old_count) && fsync(boot_fd) < 0)
		failure = negative_errno();
	int r = mirror_pages(file, view);
	mirror_file_close(file);
	return r < 0 ? r : failure;
}
