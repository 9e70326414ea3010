#include "journal.h"

#include "fileio.h"
#include "formatted.h"
#include "sharing.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#define LOCK_NAME "lock"
#define STORED_NAME "snapshots"
#define DRAFT_PATTERN "*.draft-????????"
/* A file with this many bytes of rows is packed as a whole, which makes it several times smaller,
 * and the next is begun. */
#define FULL_BYTES MIB

static struct formatted file_name(uint64_t number)
{
	return formatted("%06" PRIu64 JOURNAL_SUFFIX, number);
}

struct listing {
	uint64_t oldest, newest, bytes;
};

/* Also removes the drafts of writers that were killed. */
static struct listing list_files(const struct journal *journal)
{
	struct listing found = {.oldest = UINT64_MAX};
	AUTO(closedir) DIR *dir = list_folder(journal->dir_fd, ".");
	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		struct stat status;
		uint64_t number = strtoull(entry->d_name, NULL, 10);
		if (fnmatch(DRAFT_PATTERN, entry->d_name, 0) == 0)
			unlinkat(journal->dir_fd, entry->d_name, 0);
		if (strcmp(entry->d_name, file_name(number).text) != 0 ||
		    fstatat(journal->dir_fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		found.oldest = LESSER(found.oldest, number);
		found.newest = GREATER(found.newest, number);
		found.bytes += (uint64_t)status.st_size;
	}
	return found;
}

static void remember(struct journal *journal, const struct bytes *rows)
{
	/* A lack of memory costs only a repeated row. */
	each_stall_row(row, rows)
		(void)idmap_put(&journal->stage_by_id, row.id, row_stage(&row));
}

static void read_latest(struct journal *journal)
{
	uint64_t newest = list_files(journal).newest;
	AUTO_VALUE(journal_contents_clear) struct journal_contents before = {0};
	journal_file_read(journal->dir_fd, file_name(newest - 1).text, &before, NULL);
	int r = journal_file_read(journal->dir_fd, file_name(newest).text, &journal->last, NULL);
	remember(journal, &before.rows);
	remember(journal, &journal->last.rows);
	/* One that we cannot read whole is left as it is. */
	bool takes_more =
		r == 0 && !journal->last.damage.places && journal->last.rows.size < FULL_BYTES;
	journal->number = newest + !takes_more;
	if (!takes_more)
		journal_contents_clear(&journal->last);
}

/* Leaves out the snapshots that are gone. */
static void read_stored(int store_fd, struct bytes *rows)
{
	AUTO_VALUE(journal_contents_clear) struct journal_contents contents = {0};
	journal_file_read(store_fd, JOURNAL_FOLDER "/" STORED_NAME, &contents, NULL);
	each_stall_row(row, &contents.rows)
		if (*row.path && faccessat(store_fd, row.path, F_OK, 0) == 0)
			stall_row_append(rows, &row);
}

/* Another user who can write in the snapshots' folder must not choose what we write to. */
static int open_folder(struct journal *journal)
{
	journal->store_fd = open(journal->store, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (journal->store_fd < 0)
		return negative_errno();
	bool is_shared = folder_is_shared(journal->store_fd);
	/* A chmod() afterwards would take away the setgid bit that it inherits. */
	mode_t mask = umask(0);
	int made = mkdirat(journal->store_fd, JOURNAL_FOLDER, is_shared ? 0750 : 0700);
	umask(mask);
	if (made < 0 && errno != EEXIST)
		return negative_errno();
	struct stat status;
	journal->dir_fd = openat(journal->store_fd, JOURNAL_FOLDER,
				 O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (journal->dir_fd < 0 || fstat(journal->dir_fd, &status) < 0)
		return negative_errno();
	if (status.st_uid != geteuid())
		return -EPERM;
	journal->mode = is_shared ? 0640 : 0600;
	/* The group cannot open it, and so cannot make a worker wait for ever. */
	journal->lock_fd = openat(journal->dir_fd, LOCK_NAME, O_CREAT | O_RDWR | O_CLOEXEC, 0600);
	return journal->lock_fd < 0 || flock(journal->lock_fd, LOCK_EX) < 0 ? negative_errno() : 0;
}

int journal_open(struct journal *journal, const char *store, struct error *err)
{
	journal->store = store;
	int r = open_folder(journal);
	if (r < 0) {
		close_fd(&journal->dir_fd);
		return fail_code(err, r, "cannot write the journal in %s", store);
	}
	read_latest(journal);
	read_stored(journal->store_fd, &journal->stored);
	return 0;
}

void journal_close(struct journal *journal)
{
	close_fd(&journal->lock_fd);
	close_fd(&journal->dir_fd);
	close_fd(&journal->store_fd);
	journal_contents_clear(&journal->last);
	idmap_clear(&journal->stage_by_id);
	bytes_clear(&journal->stored);
}

bool journal_lacks(const struct journal *journal, const struct stall_row *row)
{
	uint32_t stage = idmap_get(&journal->stage_by_id, row->id);
	return stage == NO_INDEX || stage < row_stage(row);
}

bool journal_lacks_example(const struct journal *journal, const struct stall_row *row)
{
	each_stall_row(example, &journal->stored)
		if (example.fingerprint == row->fingerprint &&
		    example.duration_ns >= row->duration_ns / 2)
			return false;
	return journal->dir_fd >= 0;
}

static int write_whole(const struct journal *journal, const char *name, const struct bytes *rows)
{
	AUTO_VALUE(bytes_clear) struct bytes file = {0};
	journal_pack_header(&file);
	journal_pack_rows(&file, rows);
	if (file.failed)
		return -ENOMEM;
	int r = replace_file(journal->dir_fd, name, file.data, file.size, 0600);
	if (r == 0)
		fchmodat(journal->dir_fd, name, journal->mode, 0);
	return r == 0 && fsync(journal->dir_fd) < 0 && errno != EINVAL ? negative_errno() : r;
}

/* Readers pass over a batch that a failure or a crash has cut short. */
static int add_batch(const struct journal *journal, const char *name, const struct bytes *rows)
{
	AUTO_VALUE(bytes_clear) struct bytes batch = {0};
	journal_pack_rows(&batch, rows);
	AUTO_CLOSE int fd = openat(journal->dir_fd, name, O_WRONLY | O_APPEND | O_CLOEXEC);
	int r = batch.failed ? -ENOMEM
		: fd < 0     ? negative_errno()
			     : write_all(fd, batch.data, batch.size);
	return r == 0 && fdatasync(fd) < 0 ? negative_errno() : r;
}

static void remove_oldest(const struct journal *journal)
{
	for (struct listing files = list_files(journal);
	     files.bytes + FULL_BYTES > JOURNAL_MAX_BYTES && files.oldest < files.newest &&
	     unlinkat(journal->dir_fd, file_name(files.oldest).text, 0) == 0;)
		files = list_files(journal);
}

int journal_append(struct journal *journal, const struct bytes *rows, struct error *err)
{
	if (!rows->size)
		return 0;
	struct journal_contents *last = &journal->last;
	struct formatted name = file_name(journal->number);
	bool is_appended =
		last->file_bytes && !last->is_cut && last->rows.size + rows->size < FULL_BYTES;
	bytes_append(&last->rows, rows->data, rows->size);
	int r = is_appended ? add_batch(journal, name.text, rows)
			    : write_whole(journal, name.text, &last->rows);
	if (!is_appended)
		remove_oldest(journal);
	return r < 0 ? fail_code(err, r, "cannot write the journal in %s", journal->store) : 0;
}

int journal_note_examples(struct journal *journal, const struct bytes *rows, struct error *err)
{
	size_t before = journal->stored.size;
	each_stall_row(row, rows)
		stall_row_append(&journal->stored,
				 &(struct stall_row){.id = row.id,
						     .fingerprint = row.fingerprint,
						     .duration_ns = row.duration_ns,
						     .path = row.path});
	int r = journal->stored.size > before ? write_whole(journal, STORED_NAME, &journal->stored)
					      : 0;
	return r < 0 ? fail_code(err, r, "cannot write the journal in %s", journal->store) : 0;
}

struct examples {
	struct stored_file *first, *worst, *latest;
	uint64_t worst_ns;
	uint32_t count; /* of snapshots */
};

void journal_describe_files(int store_fd, struct stored_file *files, size_t count)
{
	AUTO_VALUE(bytes_clear) struct bytes rows = {0};
	AUTO_VALUE(idmap_clear) struct idmap file_by_name = {0};
	AUTO_VALUE(idmap_clear) struct idmap cause_by_fingerprint = {0};
	AUTO_VEC VEC(struct examples) causes = {0};
	read_stored(store_fd, &rows);
	for (uint32_t i = 0; rows.size && i < count; i++)
		(void)idmap_put(&file_by_name, hash_text(0, files[i].name), i);
	/* The first pass counts, and the second gives each file the count of its rarest cause. */
	for (int pass = 0; pass < 2; pass++) {
		each_stall_row(row, &rows) {
			uint32_t at = idmap_get(&file_by_name, hash_text(0, row.path));
			if (at == NO_INDEX)
				continue;
			struct stored_file *file = &files[at];
			uint32_t index = idmap_intern(&cause_by_fingerprint, row.fingerprint,
						      &causes, (struct examples){.first = file});
			struct examples *cause = vec_at(&causes, index);
			if (cause && pass) {
				file->repeats = LESSER(file->repeats ?: UINT32_MAX, cause->count);
				file->is_notable |= file == cause->first || file == cause->worst;
			} else if (cause) {
				cause->count += file != cause->latest;
				cause->latest = file;
				cause->worst =
					row.duration_ns > cause->worst_ns ? file : cause->worst;
				cause->worst_ns = GREATER(cause->worst_ns, row.duration_ns);
			}
		}
	}
}
