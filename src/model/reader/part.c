#include "part.h"

#include "fileio.h"

#include <sys/stat.h>

#define PARTS_MAX 65536
#define SUMMARIES_MAX_BYTES (256 * MIB)

/* Returns false if a page is malformed. */
static bool append_page_data(const struct bytes *raw, struct bytes *records)
{
	const struct page *pages = (const struct page *)raw->data;
	for (size_t i = 0; i < raw->size / PAGE_BYTES; i++) {
		if (!page_is_valid(&pages[i]))
			return false;
		bytes_append(records, pages[i].data, pages[i].header.committed_bytes);
	}
	return raw->size % PAGE_BYTES == 0;
}

int part_records(const struct part *part, struct bytes *records, struct error *err)
{
	AUTO_VALUE(bytes_clear) struct bytes raw = {0};
	const struct chunk_header *chunk;
	uint64_t total_bytes = 0;
	for (size_t i = 0; (chunk = snapshot_file_chunk(part->file, i)); i++) {
		if (chunk->type != CHUNK_STATE && chunk->type != CHUNK_SYMBOLS)
			continue;
		total_bytes += chunk->raw_bytes;
		if (total_bytes > TABLE_MAX_BYTES)
			return fail(err, -EFBIG, "%s has more than %s of names and symbols",
				    part->path, size_text(TABLE_MAX_BYTES).text);
		int r = snapshot_file_unpack(part->file, chunk, &raw, err);
		if (r < 0)
			return r;
		/* Part of the state could give a task a name that it no longer had. */
		size_t before = records->size;
		if (!append_page_data(&raw, records)) {
			records->size = before;
			snapshot_file_note(part->file, chunk->offset, "a page is malformed");
		}
	}
	return 0;
}

void (*part_find_names)(const struct state *state, struct bytes *records);

static int add_late_names(struct part *part, struct error *err)
{
	AUTO_VALUE(bytes_clear) struct bytes names = {0};
	AUTO_VALUE(bytes_clear) struct bytes records = {0};
	if (part_find_names)
		part_find_names(part->state, &names);
	int r = names.size && !names.failed ? part_records(part, &records, err) : 0;
	if (r < 0 || !records.size)
		return r;
	state_free(TAKE(part->state));
	bytes_append(&records, names.data, names.size);
	part->state_bytes = records.size;
	return state_load(&records, UINT64_MAX, &part->state, err);
}

static int load_state(struct part *part, struct error *err)
{
	AUTO_VALUE(bytes_clear) struct bytes records = {0};
	int r = part_records(part, &records, err);
	if (r < 0)
		return r;
	part->state_bytes = records.size;
	r = state_load(&records, UINT64_MAX, &part->state, err);
	if (r != -EBADMSG)
		return r < 0 ? r : add_late_names(part, err);
	snapshot_file_note(part->file, sizeof(struct file_header), "a state record is malformed");
	return state_load(&records, UINT64_MAX, &part->state, err);
}

static int compare_chunks(const void *left, const void *right)
{
	const struct chunk_header *a = *(const struct chunk_header *const *)left;
	const struct chunk_header *b = *(const struct chunk_header *const *)right;
	return COMPARE(a->first_ns, b->first_ns) ?: COMPARE(a->offset, b->offset);
}

static bool list_event_chunks(struct part *part)
{
	struct extent *extent = &part->extent;
	*extent = (struct extent){.start_ns = part->summary.started_ns,
				  .end_ns = part->summary.end_ns,
				  .file_bytes = snapshot_file_bytes(part->file),
				  .format_version = snapshot_file_version(part->file)};
	part->listed_events = 0;
	const struct chunk_header *chunk;
	for (size_t i = 0; (chunk = snapshot_file_chunk(part->file, i)); i++) {
		if (chunk->type != CHUNK_EVENTS)
			continue;
		if (!vec_push(&part->chunks, chunk))
			return false;
		extent->end_ns = GREATER(extent->end_ns, chunk->last_ns);
		part->listed_events += chunk->events;
	}
	vec_sort(&part->chunks, compare_chunks);
	if (part->chunks.count)
		extent->start_ns = part->chunks.items[0]->first_ns;
	extent->end_ns = GREATER(extent->end_ns, extent->start_ns);
	return true;
}

int part_open(struct part *part, struct error *err)
{
	int r = snapshot_file_open(part->path, &part->file, err);
	if (r == -ENOENT && strlen(part->path) > strlen(UNFINISHED_SUFFIX)) {
		/* Its writer may have finished it since the folder was listed. */
		char *suffix = part->path + strlen(part->path) - strlen(UNFINISHED_SUFFIX);
		if (part->extent.file_bytes && strcmp(suffix, UNFINISHED_SUFFIX) == 0) {
			suffix[strlen(SNAPSHOT_SUFFIX)] = '\0';
			r = snapshot_file_open(part->path, &part->file, err);
		}
	}
	if (r >= 0)
		r = snapshot_file_summary(part->file, &part->summary_pairs, err);
	part->summary = summary_decode(&part->summary_pairs);
	if (r < 0)
		return r;
	if (part->summary.unfinished)
		snapshot_file_expect_cut(part->file);
	return list_event_chunks(part) ? 0 : fail_memory(err);
}

int part_load(struct part *part, struct error *err)
{
	int r = part->file ? 0 : part_open(part, err);
	if (r == 0 && !part->state)
		r = load_state(part, err);
	if (r < 0)
		return r;
	const struct damage *damage = part_damage(part);
	if (damage->places && !state_totals(part->state).symbols)
		state_lack_symbols(part->state, "the snapshot is damaged");
	if (damage->places && !part->summary_pairs.size && !part->chunks.count)
		return fail(err, -EBADMSG, "%s, and nothing in it is intact",
			    damage->first.message);
	return 0;
}

void part_unload(struct part *part)
{
	part->damage = *part_damage(part);
	vec_clear(&part->chunks);
	state_free(TAKE(part->state));
	snapshot_file_free(TAKE(part->file));
}

const struct damage *part_damage(const struct part *part)
{
	return part->file ? snapshot_file_damage(part->file) : &part->damage;
}

void damage_add(struct damage *sum, const struct damage *more)
{
	if (!sum->places && more->places)
		sum->first = more->first;
	sum->places += more->places;
	sum->events += more->events;
}

static void part_free(struct part *part)
{
	part_unload(part);
	bytes_clear(&part->summary_pairs);
	free(part->path);
	free(part);
}

/* Takes over the path. */
static struct part *add_part(struct parts *parts, char *path)
{
	struct part *part = path ? calloc(1, sizeof(*part)) : NULL;
	if (part && vec_push(&parts->all, part)) {
		part->path = path;
		return part;
	}
	free(part);
	free(path);
	return NULL;
}

static bool ends_in(const char *name, const char *suffix)
{
	size_t length = strlen(name);
	return length >= strlen(suffix) && strcasecmp(name + length - strlen(suffix), suffix) == 0;
}

bool is_recording_name(const char *name)
{
	return ends_in(name, SNAPSHOT_SUFFIX) || ends_in(name, UNFINISHED_SUFFIX);
}

/* A file that cannot be read costs only itself. Returns why it could not. */
static int add_from_folder(struct parts *parts, const char *folder, const char *name,
			   struct error *err)
{
	char *path = NULL;
	if (asprintf(&path, "%s%s%s", folder, ends_in(folder, "/") ? "" : "/", name) < 0)
		return fail_memory(err);
	struct part *part = add_part(parts, path);
	if (!part)
		return fail_memory(err);
	int r = part_open(part, err);
	part_unload(part);
	if (r == 0 && !part->summary.end_ns)
		r = fail(err, -EBADMSG, "%s has lost its summary, so it is of no known run",
			 part->path);
	if (r == 0)
		return 0;
	/* A segment's writer gives it its first bytes a moment after its name. */
	if (r != -ENOENT && !ends_in(name, UNFINISHED_SUFFIX))
		damage_add(&parts->unopened, &(struct damage){.places = 1, .first = *err});
	part_free(parts->all.items[--parts->all.count]);
	return r;
}

static bool same_run(const struct summary *a, const struct summary *b)
{
	return a->run_id == b->run_id && (a->run_id || a->started_ns == b->started_ns);
}

/* Within a boot the wall clock may be set back, and between boots it is all there is. */
static bool is_newer(const struct summary *a, const struct summary *b)
{
	bool same_boot = a->boot_id && b->boot_id && strcmp(a->boot_id, b->boot_id) == 0;
	return same_boot ? a->end_ns > b->end_ns : a->end_wall_ns > b->end_wall_ns;
}

static int by_start(const void *left, const void *right)
{
	const struct part *a = *(struct part *const *)left, *b = *(struct part *const *)right;
	return COMPARE(a->extent.start_ns, b->extent.start_ns) ?: strcmp(a->path, b->path);
}

static void keep_newest_run(struct parts *parts)
{
	struct part *main = parts->all.items[0];
	vec_each(part, &parts->all)
		if (is_newer(&(*part)->summary, &main->summary))
			main = *part;
	size_t kept = 0;
	vec_each(entry, &parts->all) {
		struct part *part = *entry;
		if (!same_run(&part->summary, &main->summary)) {
			part_free(part);
			continue;
		}
		parts->all.items[kept++] = part;
		if (!part->summary.segment &&
		    (main->summary.segment || is_newer(&part->summary, &main->summary)))
			main = part;
	}
	parts->of_other_runs = parts->all.count - kept;
	parts->all.count = kept;
	parts->main = main;
	vec_sort(&parts->all, by_start);
}

int folder_check_size(const char *folder, size_t files, uint64_t summary_bytes, struct error *err)
{
	if (files > PARTS_MAX)
		return fail(err, -E2BIG, "%s has more than %d snapshots", folder, PARTS_MAX);
	if (summary_bytes > SUMMARIES_MAX_BYTES)
		return fail(err, -E2BIG, "the snapshots in %s have more than %s of summaries",
			    folder, size_text(SUMMARIES_MAX_BYTES).text);
	return 0;
}

static int list_parts(const char *folder, struct parts *parts, struct error *err)
{
	AUTO(closedir) DIR *dir = list_folder(AT_FDCWD, folder);
	if (!dir)
		return fail_errno(err, "cannot list %s", folder);
	int last = fail(err, -ENOENT, "%s is a folder with no snapshots in it", folder);
	uint64_t summary_bytes = 0;
	for (const struct dirent *entry; last != -ENOMEM && (entry = readdir(dir));) {
		if (!is_recording_name(entry->d_name))
			continue;
		int r = add_from_folder(parts, folder, entry->d_name, err);
		if (r < 0)
			last = r;
		else
			summary_bytes += parts->all.items[parts->all.count - 1]->summary_pairs.size;
		if (folder_check_size(folder, parts->all.count, summary_bytes, err) < 0)
			return -E2BIG;
	}
	if (!parts->all.count || last == -ENOMEM)
		return last;
	keep_newest_run(parts);
	return 0;
}

int parts_open(const char *path, struct parts *parts, struct error *err)
{
	struct stat status;
	struct error cause;
	parts->is_folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
	if (parts->is_folder) {
		int r = list_parts(path, parts, &cause);
		if (r < 0)
			return fail(err, r, "%s", cause.message);
	} else {
		parts->main = add_part(parts, strdup(path));
	}
	return parts->main ? part_load(parts->main, err) : fail_memory(err);
}

void parts_clear(struct parts *parts)
{
	vec_each(part, &parts->all)
		part_free(*part);
	vec_clear(&parts->all);
}
