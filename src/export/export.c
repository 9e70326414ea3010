#include "export.h"

#include "fileio.h"
#include "journal_file.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

const struct exporter *const exporters[] = {
	&export_html, &export_perf,   &export_perfetto, &export_ctf,  &export_pprof, &export_folded,
	&export_lbk,  &export_stalls, &export_sqlite,	&export_otlp, NULL};

uint64_t export_start_ns(const struct export *export)
{
	return LESSER(GREATER(export->from_ns, reader_extent(export->reader).start_ns),
		      export_end_ns(export));
}

uint64_t export_end_ns(const struct export *export)
{
	return LESSER(export->to_ns, reader_extent(export->reader).end_ns);
}

uint64_t export_switches_from_ns(const struct export *export)
{
	return LESSER(summary_switches_from_ns(reader_summary(export->reader)),
		      export_end_ns(export));
}

bool export_has_task(const struct export *export, uint32_t pid, uint32_t tid)
{
	return choice_has_task(&export->tasks, export->reader ? reader_state(export->reader) : NULL,
			       pid, tid);
}

bool export_has_event(const struct export *export, const struct event *event)
{
	if (event->type == EVENT_GAP)
		return !event->gap.is_head;
	return choice_has_event(&export->tasks, event);
}

int export_next(struct export *export, const struct event **ret, struct error *err)
{
	int r = 0;
	while (!export->out->error && (r = reader_next(export->reader, ret, err)) == 0 && *ret) {
		if (export_has_event(export, *ret)) {
			export->events += (*ret)->type != EVENT_GAP;
			return 1;
		}
	}
	return r;
}

int export_reopen(const struct export *export, unsigned streams, struct reader **ret,
		  struct error *err)
{
	int r = reader_open(export->source, ret, err);
	if (r < 0)
		return r;
	reader_rewind(*ret, streams);
	reader_select(*ret, export->from_ns, export->to_ns);
	return 0;
}

static int write_to(const struct exporter *exporter, struct export *export, int fd,
		    const char *path, struct error *err)
{
	struct output out = {.fd = fd};
	export->dir_fd = fd;
	export->out = &out;
	if (export->reader) {
		reader_select(export->reader, export->from_ns, export->to_ns);
		reader_mark_gaps(export->reader);
	}
	int r = exporter->write(export, err);
	export->out = NULL;
	return output_flush(&out) < 0 ? fail_code(err, out.error, "cannot write %s", path) : r;
}

struct draft_path {
	char target[PATH_MAX], folder[PATH_MAX], draft[PATH_MAX + 32];
};

static void remove_draft_folder(const char *path)
{
	AUTO(closedir) DIR *dir = list_folder(AT_FDCWD, path);
	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		unlinkat(dirfd(dir), entry->d_name, 0);
	rmdir(path);
}

static int write_folder(const struct exporter *exporter, struct export *export,
			const struct draft_path *paths, struct error *err)
{
	AUTO_CLOSE int fd = mkdir(paths->draft, 0700) < 0
				    ? -1
				    : open(paths->draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int r = fd < 0 ? fail_errno(err, "cannot create %s", paths->target)
		       : write_to(exporter, export, fd, paths->target, err);
	if (r == 0 && rename(paths->draft, paths->target) < 0)
		r = fail_errno(err, "cannot create %s", paths->target);
	if (r < 0)
		remove_draft_folder(paths->draft);
	return r;
}

/* Where the file system allows it, the draft has no name until it is whole, so even a kill leaves
 * nothing. */
static int write_file(const struct exporter *exporter, struct export *export,
		      const struct draft_path *paths, struct error *err)
{
	AUTO_CLOSE int fd = exporter->needs_path
				    ? -1
				    : open(paths->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	export->draft_path = paths->draft;
	bool has_name = fd < 0;
	if (has_name)
		fd = open(paths->draft, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
	if (fd < 0)
		return fail_errno(err, "cannot create %s", paths->target);
	int r = write_to(exporter, export, fd, paths->target, err);
	if (r == 0 && ((!has_name && linkat(AT_FDCWD, fd_path(fd).text, AT_FDCWD, paths->draft,
					    AT_SYMLINK_FOLLOW) < 0) ||
		       rename(paths->draft, paths->target) < 0))
		r = fail_errno(err, "cannot create %s", paths->target);
	if (r < 0)
		unlink(paths->draft);
	return r;
}

static int write_stream(const struct exporter *exporter, struct export *export, const char *path,
			struct error *err)
{
	if (exporter->is_folder || exporter->needs_seeking)
		return fail(err, -ESPIPE, "%s cannot go to a pipe or a device; name a %s",
			    exporter->name, exporter->is_folder ? "folder" : "file");
	bool is_standard = strcmp(path, "-") == 0;
	AUTO_CLOSE int fd =
		is_standard ? dup(STDOUT_FILENO) : open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return fail_errno(err, "cannot write %s", path);
	if (isatty(fd) && !exporter->is_text)
		return fail(err, -EINVAL, "%s is not for a terminal; name a file with -o",
			    exporter->name);
	return write_to(exporter, export, fd, is_standard ? "to standard output" : path, err);
}

static bool is_empty_folder(const char *path)
{
	AUTO(closedir) DIR *dir = list_folder(AT_FDCWD, path);
	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			return false;
	return dir;
}

/* The input that has this path too, or NULL. */
static const char *input_at(const struct export *export, const char *path)
{
	/* Stalls come from any number of files. */
	if (!export->reader)
		return (is_recording_name(path) || is_journal_name(path)) && access(path, F_OK) == 0
			       ? path
		       : export->source && is_same_file(path, export->source) ? export->source
									      : NULL;
	vec_each(part, &reader_parts(export->reader)->all)
		if (is_same_file(path, (*part)->path))
			return (*part)->path;
	return NULL;
}

int export_to(const struct exporter *exporter, struct export *export, const char *path,
	      struct error *err)
{
	bool is_standard = strcmp(path, "-") == 0;
	struct fd_path standard = fd_path(STDOUT_FILENO);
	const char *input = input_at(export, is_standard ? standard.text : path);
	if (input)
		return fail(err, -EINVAL, "the output would replace %s, which is %s", input,
			    export->reader ? "its input" : "a recording");
	struct stat status;
	bool exists = !is_standard && stat(path, &status) == 0;
	if (is_standard || (exists && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)))
		return write_stream(exporter, export, path, err);
	if (exists && exporter->is_folder && !is_empty_folder(path))
		return fail(err, -EEXIST, "%s is in the way; %s needs a new or empty folder", path,
			    exporter->name);
	if (exists && !exporter->is_folder && S_ISDIR(status.st_mode))
		return fail(err, -EISDIR, "%s is a folder, and %s is a file", path, exporter->name);

	struct draft_path paths;
	/* A link stays a link. */
	if (!realpath(path, paths.target) &&
	    snprintf(paths.target, sizeof(paths.target), "%s", path) >= PATH_MAX)
		return fail_code(err, -ENAMETOOLONG, "cannot create %.200s", path);
	for (size_t length = strlen(paths.target);
	     exporter->is_folder && length > 1 && paths.target[length - 1] == '/';)
		paths.target[--length] = '\0';
	snprintf(paths.folder, sizeof(paths.folder), "%.*s.",
		 (int)(basename(paths.target) - paths.target), paths.target);
	snprintf(paths.draft, sizeof(paths.draft), "%slookback-draft-%08x", paths.folder,
		 (unsigned)random_id());
	return (exporter->is_folder ? write_folder : write_file)(exporter, export, &paths, err);
}
