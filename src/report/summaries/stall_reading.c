#include "stall_reading.h"

#include "fileio.h"
#include "formatted.h"
#include "journal_file.h"
#include "reports.h"
#include "stall_rows.h"

#define STALLS_IN_A_SNAPSHOT_MAX 1000
#define HAS_BEEN_TAKEN (NO_INDEX - 1)

struct merging {
	struct stall_reading *reading;
	/* HAS_BEEN_TAKEN, or the index of a row that waits in case a later one has its end. */
	struct idmap by_id;
	VEC(struct bytes) open_rows;
	/* Up to when each recorder's stalls have been read. */
	VEC(uint64_t) read_until_ns;
	struct idmap by_run;
};

static void merging_clear(struct merging *merging)
{
	vec_each(row, &merging->open_rows)
		bytes_clear(row);
	vec_clear(&merging->open_rows);
	vec_clear(&merging->read_until_ns);
	idmap_clear(&merging->by_id);
	idmap_clear(&merging->by_run);
}

static bool is_of_service(const struct stall_row *row, const char *name)
{
	char *end;
	name += *name == ':';
	return strcmp(name, row->service) == 0 || strcmp(name, row->socket) == 0 ||
	       (*row->process && strncmp(name, row->process, TASK_NAME_BYTES - 1) == 0) ||
	       (row->port && strtoull(name, &end, 10) == row->port && !*end);
}

static bool give(struct stall_reading *reading, const struct stall_row *row)
{
	const struct stall_filter *filter = &reading->filter;
	bool is_wanted = row->wall_ns >= filter->since_wall_ns &&
			 (!filter->service || is_of_service(row, filter->service)) &&
			 (!filter->container || place_is_called(row_place(row), filter->container));
	(*(is_wanted ? &reading->taken : &reading->filtered))++;
	return !is_wanted || reading->take(reading->context, row);
}

static bool merge_row(struct merging *merging, struct stall_row *row)
{
	uint32_t index = idmap_get(&merging->by_id, row->id);
	if (index == HAS_BEEN_TAKEN)
		return true;
	if (row->open)
		index = idmap_intern(&merging->by_id, row->id, &merging->open_rows,
				     (struct bytes){0});
	struct bytes *waiting = vec_at(&merging->open_rows, index);
	AUTO_VALUE(bytes_clear) struct bytes before = waiting ? *waiting : (struct bytes){0};
	if (waiting)
		*waiting = (struct bytes){0};
	struct stall_row earlier;
	struct cursor cursor = cursor_over(before.data, before.size);
	bool has_earlier = stall_row_next(&cursor, &earlier);
	/* Its end may have fallen in a cooldown, and have no snapshot. */
	if (has_earlier && !*row->path)
		row->path = earlier.path;
	if (!row->open)
		return idmap_put(&merging->by_id, row->id, HAS_BEEN_TAKEN) &&
		       give(merging->reading, row);
	if (waiting)
		stall_row_append(waiting, has_earlier && earlier.duration_ns > row->duration_ns
						  ? &earlier
						  : row);
	return waiting && !waiting->failed;
}

/* NULL if memory ran out. */
static uint64_t *read_until_of(struct merging *merging, uint64_t run)
{
	uint32_t index = idmap_intern(&merging->by_run, run, &merging->read_until_ns, 0);
	return vec_at(&merging->read_until_ns, index);
}

/* The folder of a journal's snapshots, with a slash unless it is empty. */
static struct formatted store_of(const char *journal_path)
{
	struct formatted folder = formatted("%s", journal_path);
	*basename(folder.text) = '\0';
	size_t length = strlen(folder.text), own = strlen(JOURNAL_FOLDER "/");
	if (length >= own && strcmp(folder.text + length - own, JOURNAL_FOLDER "/") == 0 &&
	    (length == own || folder.text[length - own - 1] == '/'))
		folder.text[length - own] = '\0';
	return length ? folder : formatted("../");
}

static int read_journal(struct merging *merging, const char *path, struct error *err)
{
	AUTO_VALUE(journal_contents_clear) struct journal_contents contents = {0};
	int r = journal_file_read(AT_FDCWD, path, &contents, err);
	if (r < 0)
		return r;
	damage_add(&merging->reading->damage, &contents.damage);
	struct formatted snapshot = store_of(path);
	size_t length = strlen(snapshot.text);
	each_stall_row(row, &contents.rows) {
		snprintf(snapshot.text + length, sizeof(snapshot.text) - length, "%s",
			 basename(row.path));
		row.path = *row.path ? snapshot.text : "";
		uint64_t *until_ns = read_until_of(merging, run_key(row.boot_id, row.run_id));
		if (!until_ns || !merge_row(merging, &row))
			return fail_memory(err);
		*until_ns = GREATER(*until_ns, row.open ? 0 : row.start_ns + row.duration_ns);
	}
	return 0;
}

/* Explains only the stalls that no journal and no earlier snapshot has had. */
static int read_snapshot(struct merging *merging, const struct found_snapshot *snapshot,
			 struct error *err)
{
	uint64_t *until_ns = read_until_of(merging, snapshot->run);
	if (!until_ns)
		return fail_memory(err);
	if (snapshot->end_ns <= *until_ns ||
	    (snapshot->end_wall_ns &&
	     snapshot->end_wall_ns < merging->reading->filter.since_wall_ns))
		return 0;
	AUTO(reader_free) struct reader *reader = NULL;
	AUTO_VALUE(findings_clear) struct findings findings = {0};
	AUTO_VALUE(bytes_clear) struct bytes rows = {0};
	struct stall_choice choice = {.most = STALLS_IN_A_SNAPSHOT_MAX,
				      .since_ns = stalls_settled_ns(*until_ns),
				      .wants_breaches = true,
				      .known_ids = &merging->by_id,
				      .known_mark = HAS_BEEN_TAKEN};
	int r = reader_open(snapshot->path, &reader, err);
	r = r < 0 ? r : explain_chosen(reader, &choice, &findings, err);
	if (r < 0)
		return r;
	struct damage damage = reader_damage(reader);
	damage_add(&merging->reading->damage, &damage);
	*until_ns = damage.places ? *until_ns : snapshot->end_ns;
	if (findings.left_out) {
		error_set(err, "%s has more than %s stalls, and its shortest are left out",
			  snapshot->path, count_text(STALLS_IN_A_SNAPSHOT_MAX).text);
		damage_note(&merging->reading->damage, err);
	}
	vec_each(each, &findings.stalls)
		if (explanation_is_a_stall(each))
			stall_row_of(each, reader_summary(reader), snapshot->path, &rows);
	each_stall_row(row, &rows)
		rows.failed |= !merge_row(merging, &row);
	return rows.failed ? fail_memory(err) : 0;
}

static int by_run_then_end(const void *left, const void *right)
{
	const struct found_snapshot *a = left, *b = right;
	return COMPARE(a->run, b->run) ?: COMPARE(a->end_ns, b->end_ns) ?: strcmp(a->path, b->path);
}

static int read_files(struct stall_reading *reading, const struct stall_files *files,
		      struct error *err)
{
	AUTO_VALUE(merging_clear) struct merging merging = {.reading = reading};
	for (size_t i = 0; i < files->journals.count + files->snapshots.count; i++) {
		bool is_journal = i < files->journals.count;
		int r = is_journal
				? read_journal(&merging, files->journals.items[i], err)
				: read_snapshot(&merging,
						&files->snapshots.items[i - files->journals.count],
						err);
		if (r == -ENOMEM)
			return r;
		/* Rotation may have taken it away. */
		if (r < 0 && r != -ENOENT)
			damage_note(&reading->damage, err);
		*(is_journal ? &reading->journal_files : &reading->snapshots) += r == 0;
	}
	vec_each(waiting, &merging.open_rows)
		each_stall_row(row, waiting)
			if (!give(reading, &row))
				return fail_memory(err);
	return 0;
}

int stalls_read(struct stall_reading *reading, const char *const *sources, bool is_flat,
		struct error *err)
{
	AUTO_VALUE(stall_files_clear) struct stall_files files = {0};
	for (; *sources; sources++) {
		int r = stall_files_find(&files, *sources, is_flat, err);
		if (r < 0)
			return r;
	}
	reading->damage = files.damage;
	vec_sort(&files.snapshots, by_run_then_end);
	int r = read_files(reading, &files, err);
	if (r == 0 && reading->damage.places && !reading->journal_files && !reading->snapshots)
		return fail(err, -EBADMSG, "%s", reading->damage.first.message);
	return r;
}

void say_unread_stalls(const struct stall_reading *reading)
{
	say_unread_of(&(struct unread){.damage = reading->damage});
}
