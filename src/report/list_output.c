#include "list_output.h"

#include "fileio.h"
#include "snapshot_file.h"

struct entry {
	char *path;
	uint64_t bytes;
	struct bytes pairs;
	struct summary summary;
	char *problem;
};
typedef VEC(struct entry) entry_list;

static void entries_clear(entry_list *entries)
{
	vec_each(entry, entries) {
		free(entry->path);
		free(entry->problem);
		bytes_clear(&entry->pairs);
	}
	vec_clear(entries);
}

/* Reads only the index and the summary. Returns false if the file has been rotated away. */
static bool describe(struct entry *entry)
{
	AUTO(snapshot_file_free) struct snapshot_file *file = NULL;
	struct error err;
	int r = snapshot_file_open(entry->path, &file, &err);
	if (r == 0) {
		entry->bytes = snapshot_file_bytes(file);
		r = snapshot_file_summary(file, &entry->pairs, &err);
	}
	entry->summary = summary_decode(&entry->pairs);
	if (entry->summary.unfinished)
		snapshot_file_expect_cut(file);
	if (r < 0 || snapshot_file_damage(file)->places)
		entry->problem =
			strdup(r < 0 ? err.message : snapshot_file_damage(file)->first.message);
	return r != -ENOENT;
}

static int oldest_first(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;
	return COMPARE(a->summary.end_wall_ns, b->summary.end_wall_ns) ?: strcmp(a->path, b->path);
}

static int read_folder(const char *path, entry_list *entries, struct error *err)
{
	AUTO(closedir) DIR *dir = list_folder(AT_FDCWD, path);
	if (!dir && errno == EACCES)
		return fail(err, -EACCES, "cannot list %s, which is another user's; try sudo",
			    path);
	if (!dir)
		return fail_errno(err, "cannot list %s", path);
	const char *slash = path[strlen(path) - 1] == '/' ? "" : "/";
	uint64_t summary_bytes = 0;
	for (const struct dirent *found; (found = readdir(dir));) {
		if (!is_recording_name(found->d_name))
			continue;
		AUTO_FREE char *file = NULL;
		if (asprintf(&file, "%s%s%s", path, slash, found->d_name) < 0 ||
		    !vec_push(entries, (struct entry){0}))
			return fail_memory(err);
		struct entry *entry = &entries->items[entries->count - 1];
		entry->path = TAKE(file);
		if (!describe(entry)) {
			free(entry->path);
			free(entry->problem);
			entries->count--;
			continue;
		}
		summary_bytes += entry->pairs.size;
		if (folder_check_size(path, entries->count, summary_bytes, err) < 0)
			return -E2BIG;
	}
	vec_sort(entries, oldest_first);
	return 0;
}

static void show_json(const char *dir, const entry_list *entries)
{
	struct json json = json_result();
	json_string(&json, "dir", dir);
	json_open(&json, "snapshots", "[");
	vec_each(entry, entries) {
		const struct summary *summary = &entry->summary;
		json_open(&json, NULL, "{");
		json_string(&json, "path", entry->path);
		json_number_if(&json, "wall_ns", summary->end_wall_ns, summary->end_wall_ns);
		json_number_if(&json, "end_ns", summary->end_ns, summary->end_ns);
		json_string(&json, "reason", summary->reason);
		json_string(&json, "trigger", summary->trigger);
		json_number_if(&json, "bytes", entry->bytes, entry->bytes);
		json_number_if(&json, "events", summary->end_ns && !summary->unfinished,
			       summary_total(summary).events);
		json_string(&json, "hostname", summary->hostname);
		json_string(&json, "boot_id", summary->boot_id);
		json_string(&json, "problem", entry->problem);
		json_close(&json, "}");
	}
	json_close(&json, "]");
	json_close(&json, "}");
}

static void show_text(const char *dir, const entry_list *entries)
{
	if (!entries->count) {
		say("no snapshots in %s", dir);
		return;
	}
	int width = 0;
	vec_each(entry, entries)
		width = GREATER(width, (int)strlen(entry->path));
	output_line(&results, "%-20s %9s  %-*s  %s", "TIME", "SIZE", width, "FILE", "REASON");
	vec_each(entry, entries) {
		const struct summary *summary = &entry->summary;
		output_line(&results, "%-20s %9s  %-*s  %s", end_date(summary).text,
			    entry->bytes ? size_text(entry->bytes).text : "unknown", width,
			    entry->path, or_unknown(summary->reason));
	}
	output_flush(&results);
	vec_each(entry, entries)
		if (entry->problem)
			say("warning: %s", entry->problem);
}

int show_list(const char *dir, bool must_exist, bool is_json, struct error *err)
{
	AUTO_VALUE(entries_clear) entry_list entries = {0};
	int r = read_folder(dir, &entries, err);
	if (r < 0 && (must_exist || r != -ENOENT))
		return r;
	(is_json ? show_json : show_text)(dir, &entries);
	return 0;
}
