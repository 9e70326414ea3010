#include "program_totals.h"

#include "app_folder.h"
#include "cleanup.h"
#include "output.h"
#include "profile_records.h"

/* Each name makes 29 series. */
#define NAMES_MAX 100
#define NAMES_PER_USER_MAX 50
#define COUNTS_MAX 65536
#define COUNTS_PER_USER_MAX 16384

struct update {
	struct program_totals *totals;
	struct ring_counts now;
	const struct ring_file *file;
	size_t user_start;
};

static void ring_counts_clear(struct ring_counts *counts)
{
	vec_clear(&counts->all);
	idmap_clear(&counts->by_key);
}

static struct histogram *sum_for(struct program_totals *totals, const char *typed, uint32_t uid)
{
	/* Two names that are no UTF-8 may come out alike, and a series must be there only once. */
	char room[3 * APP_NAME_MAX_BYTES + 1];
	const char *name = text_as_utf8(typed, room, sizeof(room));
	uint32_t number = name_table_find(&totals->names, name);
	if (number != NO_INDEX)
		return &totals->spans.items[number].histogram;
	size_t own = 0;
	vec_each(span, &totals->spans)
		own += span->uid == uid;
	if (own == NAMES_PER_USER_MAX || totals->spans.count == NAMES_MAX ||
	    !vec_push(&totals->spans, (struct span_sum){.uid = uid}))
		return NULL;
	number = name_table_add(&totals->names, name);
	totals->spans.count -= number == NO_INDEX;
	return number == NO_INDEX ? NULL : &totals->spans.items[number].histogram;
}

/* Notes how a count stands, and returns what has been added to it since the last update. */
static struct histogram growth(struct update *update, uint32_t span_id, struct histogram count)
{
	uint64_t key = hash_words((uint64_t[]){update->file->id, update->file->uid, span_id}, 3);
	struct ring_counts *now = &update->now;
	if (now->all.count == COUNTS_MAX ||
	    now->all.count - update->user_start == COUNTS_PER_USER_MAX ||
	    idmap_get(&now->by_key, key) != NO_INDEX || !vec_push(&now->all, count) ||
	    !idmap_put(&now->by_key, key, (uint32_t)now->all.count - 1))
		return (struct histogram){0};
	const struct ring_counts *seen = &update->totals->seen;
	const struct histogram *before = vec_at(&seen->all, idmap_get(&seen->by_key, key));
	if (!before)
		return count;
	struct histogram added = count;
	bool was_reset = __builtin_sub_overflow(count.total_ns, before->total_ns, &added.total_ns);
	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
		was_reset |= __builtin_sub_overflow(count.buckets[i], before->buckets[i],
						    &added.buckets[i]);
	return was_reset ? count : added;
}

static void add_ring(struct update *update, const struct app_ring *ring)
{
	struct program_totals *totals = update->totals;
	/* No span has the id 0. */
	if (ring->lost)
		totals->lost +=
			growth(update, 0, (struct histogram){.buckets = {ring->lost}}).buckets[0];
	vec_each(span, &ring->spans) {
		struct histogram count = {.total_ns = span->histogram.total_ns};
		memcpy(count.buckets, span->histogram.buckets, sizeof(count.buckets));
		struct histogram added = growth(update, span->histogram.span_id, count);
		struct histogram *sum = sum_for(totals, span->name, update->file->uid);
		histogram_add(&totals->all_spans, &added);
		if (sum)
			histogram_add(sum, &added);
	}
}

void program_totals_update(struct program_totals *totals, int folder_fd, const char *boot_id)
{
	struct update update = {.totals = totals};
	struct ring_identity identity = {0};
	boot_id_parse(boot_id, identity.boot_id);
	ring_files files = {0};
	app_folder_list(folder_fd, NULL, 0, &files);
	vec_each(file, &files) {
		if (update.file && update.file->uid != file->uid)
			update.user_start = update.now.all.count;
		update.file = file;
		file->bytes = LESSER(file->bytes, sizeof(struct app_ring_file));
		AUTO_VALUE(app_ring_clear) struct app_ring ring = {0};
		struct error err;
		if (app_folder_read(folder_fd, file, &identity, &ring, &err) == 0)
			add_ring(&update, &ring);
	}
	vec_clear(&files);
	ring_counts_clear(&totals->seen);
	totals->seen = update.now;
}

void program_totals_clear(struct program_totals *totals)
{
	name_table_clear(&totals->names);
	vec_clear(&totals->spans);
	ring_counts_clear(&totals->seen);
}
