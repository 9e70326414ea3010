#include "stall_files.h"

#include "fileio.h"
#include "journal_file.h"
#include "part.h"

#include <sys/stat.h>

#define DEPTH_MAX 8
#define FILES_MAX 1000000

uint64_t run_key(const char *boot_id, uint64_t run_id)
{
	return hash_text(run_id, boot_id ?: "");
}

void damage_note(struct damage *damage, const struct error *cause)
{
	damage_add(damage, &(struct damage){.places = 1, .first = *cause});
}

static int add_snapshot(struct stall_files *files, const char *path, struct error *err)
{
	AUTO(snapshot_file_free) struct snapshot_file *file = NULL;
	AUTO_VALUE(bytes_clear) struct bytes pairs = {0};
	int r = snapshot_file_open(path, &file, err);
	r = r < 0 ? r : snapshot_file_summary(file, &pairs, err);
	struct summary summary = summary_decode(&pairs);
	if (r == 0)
		return fail(err, -EBADMSG, "%s has lost its summary", path);
	if (r < 0 || summary.segment || summary_is_boot(&summary))
		return LESSER(r, 0);
	struct found_snapshot found = {.path = strdup(path),
				       .run = run_key(summary.boot_id, summary.run_id),
				       .end_ns = summary.end_ns,
				       .end_wall_ns = summary.end_wall_ns};
	if (found.path && vec_push(&files->snapshots, found))
		return 0;
	free(found.path);
	return fail_memory(err);
}

static int add_file(struct stall_files *files, const char *path, struct error *err)
{
	if (files->journals.count + files->snapshots.count >= FILES_MAX)
		return fail(err, -E2BIG, "there are more than %s snapshots and files of journals",
			    count_text(FILES_MAX).text);
	if (!is_journal_name(path))
		return add_snapshot(files, path, err);
	char *copy = strdup(path);
	if (copy && vec_push(&files->journals, copy))
		return 0;
	free(copy);
	return fail_memory(err);
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.' || strcmp(entry->d_name, JOURNAL_FOLDER) == 0;
}

static int add_folder(struct stall_files *files, const char *folder, unsigned depth_left,
		      struct error *err);

/* A link to a folder is not followed, since it could lead in a circle. */
static int add_entry(struct stall_files *files, const char *folder, const char *name,
		     unsigned depth_left, struct error *err)
{
	AUTO_FREE char *path = NULL;
	struct stat status;
	if (asprintf(&path, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name) <
	    0)
		return fail_memory(err);
	if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
		return depth_left || strcmp(name, JOURNAL_FOLDER) == 0
			       ? add_folder(files, path, depth_left - (depth_left > 0), err)
			       : 0;
	bool is_wanted = is_journal_name(name) ||
			 (is_recording_name(name) && !strstr(name, UNFINISHED_SUFFIX));
	return is_wanted ? add_file(files, path, err) : 0;
}

static int add_folder(struct stall_files *files, const char *folder, unsigned depth_left,
		      struct error *err)
{
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(folder, &entries, is_visible, versionsort), fatal = 0;
	if (count < 0)
		return fail_errno(err, "cannot list %s", folder);
	for (int i = 0; i < count; free(entries[i++])) {
		int r = fatal ? 0 : add_entry(files, folder, entries[i]->d_name, depth_left, err);
		if (r == -ENOMEM || r == -E2BIG)
			fatal = r;
		/* Rotation may have taken it away. */
		else if (r < 0 && r != -ENOENT)
			damage_note(&files->damage, err);
	}
	return fatal;
}

int stall_files_find(struct stall_files *files, const char *path, bool is_flat, struct error *err)
{
	struct stat status;
	if (stat(path, &status) < 0)
		return fail_errno(err, "cannot open %s", path);
	return S_ISDIR(status.st_mode) ? add_folder(files, path, is_flat ? 0 : DEPTH_MAX, err)
				       : add_file(files, path, err);
}

void stall_files_clear(struct stall_files *files)
{
	vec_each(path, &files->journals)
		free(*path);
	vec_each(snapshot, &files->snapshots)
		free(snapshot->path);
	vec_clear(&files->journals);
	vec_clear(&files->snapshots);
}
