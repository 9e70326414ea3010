#include "store.h"

#include "clocks.h"
#include "fileio.h"
#include "idmap.h"
#include "journal.h"
#include "sharing.h"
#include "snapshot_file.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

/* lookback-000042-20260131T120000Z.lbk. The number gives the order, since clocks get set back. */
#define PREFIX "lookback-"
#define SEGMENT_PREFIX "segment-"
#define DIGITS_6 "[0-9][0-9][0-9][0-9][0-9][0-9]"
#define DATE_PATTERN "-[0-9][0-9]" DIGITS_6 "T" DIGITS_6 "Z*"
#define DATE_BYTES 17
#define POOL_PREFIX "-uid"
#define EARLY_MARK RECOVERED_MARK "-early"
/* Saves of one recorder finish out of order by less than this. */
#define DISORDER_MAX 64
#define DRAFT_PATTERN ".lookback-draft-????????????????"
/* A draft is locked an instant after it is made. */
#define DRAFT_MIN_AGE_NS (10 * NS_PER_S)
#define NUMBERING_TRIES 1000

typedef VEC(struct stored_file) stored_list;

static bool is_recovered(uint32_t pool)
{
	return pool == RECOVERED_POOL || pool == EARLY_POOL;
}

static int open_store(const char *dir, struct error *err)
{
	int r = make_folders(dir, 0700);
	if (r < 0)
		return fail_code(err, r, "cannot create the snapshot folder %s", dir);
	int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? fail_errno(err, "cannot open the snapshot folder %s", dir) : fd;
}

/* The number is 0 unless it is a name that we give. */
static struct naming parse_name(const char *name)
{
	static const char digits[] = "0123456789";
	const struct naming foreign = {0};
	bool is_segment = strncmp(name, SEGMENT_PREFIX, strlen(SEGMENT_PREFIX)) == 0;
	if (!is_segment && strncmp(name, PREFIX, strlen(PREFIX)) != 0)
		return foreign;
	name += strlen(is_segment ? SEGMENT_PREFIX : PREFIX);
	struct naming naming = {.number = strtoull(name, NULL, 10),
				.pool = is_segment ? SEGMENT_POOL : OWN_POOL};
	size_t length = strspn(name, digits);
	if (length < 6 || length > 15 || fnmatch(DATE_PATTERN, name + length, 0) != 0)
		return foreign;
	name += length + DATE_BYTES;
	if (is_segment)
		return is_recording_name(name) && strlen(name) <= strlen(UNFINISHED_SUFFIX) &&
				       *name == '.'
			       ? naming
			       : foreign;
	if (strncmp(name, POOL_PREFIX, strlen(POOL_PREFIX)) == 0) {
		name += strlen(POOL_PREFIX);
		naming.pool = (uint32_t)strtoul(name, NULL, 10);
		length = strspn(name, digits);
		if (!length || length > 10)
			return foreign;
		name += length;
	} else if (strncmp(name, RECOVERED_MARK, strlen(RECOVERED_MARK)) == 0) {
		bool is_early = strncmp(name, EARLY_MARK, strlen(EARLY_MARK)) == 0;
		naming.pool = is_early ? EARLY_POOL : RECOVERED_POOL;
		name += strlen(is_early ? EARLY_MARK : RECOVERED_MARK);
	}
	return strcmp(name, SNAPSHOT_SUFFIX) == 0 ? naming : foreign;
}

uint64_t snapshot_number(const char *name)
{
	return parse_name(name).number;
}

/* Segments are numbered apart. */
static uint64_t highest_number(int dir_fd, const struct naming *wanted, bool *ret_taken)
{
	AUTO(closedir) DIR *dir = list_folder(dir_fd, ".");
	uint64_t highest = 0;
	*ret_taken = false;
	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		struct naming found = parse_name(entry->d_name);
		if ((found.pool == SEGMENT_POOL) != (wanted->pool == SEGMENT_POOL))
			continue;
		highest = GREATER(highest, found.number);
		*ret_taken |= found.number == wanted->number;
	}
	return highest;
}

int store_prepare(const char *dir, struct store *ret, struct error *err)
{
	bool created = access(dir, F_OK) < 0, unused;
	AUTO_VALUE(draft_close) struct draft trial = {0};
	int r = draft_open(dir, &trial, err);
	if (r < 0)
		return fail(err, r, "%s; choose another with --dir", err->message);
	char *absolute = realpath(dir, NULL);
	if (!absolute)
		return fail_errno(err, "cannot resolve %s", dir);
	*ret = (struct store){.dir = absolute,
			      .created = created,
			      .highest_number =
				      highest_number(trial.dir_fd, &(struct naming){0}, &unused)};
	return 0;
}

int draft_open(const char *dir, struct draft *ret, struct error *err)
{
	AUTO_VALUE(draft_close)
	struct draft draft = {.dir = dir, .dir_fd = open_store(dir, err), .fd = -1};
	if (draft.dir_fd < 0)
		return draft.dir_fd;
	draft.fd = openat(draft.dir_fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	if (draft.fd < 0 && errno == EOPNOTSUPP) {
		snprintf(draft.name, sizeof(draft.name), ".lookback-draft-%016" PRIx64,
			 random_id());
		draft.fd = openat(draft.dir_fd, draft.name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC,
				  0600);
		draft.hidden = draft.fd >= 0;
		if (draft.hidden)
			flock(draft.fd, LOCK_SH | LOCK_NB);
	}
	if (draft.fd < 0)
		return fail_errno(err, "cannot write in the snapshot folder %s", dir);
	*ret = draft;
	draft.dir = NULL;
	return 0;
}

void draft_close(struct draft *draft)
{
	if (!draft->dir)
		return;
	if (draft->hidden)
		unlinkat(draft->dir_fd, draft->name, 0);
	close_fd(&draft->fd);
	close_fd(&draft->dir_fd);
	draft->dir = NULL;
}

/* Never replaces a file. */
static int give_name(struct draft *draft, const char *name)
{
	if (!draft->hidden)
		return linkat(AT_FDCWD, fd_path(draft->fd).text, draft->dir_fd, name,
			      AT_SYMLINK_FOLLOW);
	if (renameat2(draft->dir_fd, draft->name, draft->dir_fd, name, RENAME_NOREPLACE) == 0)
		return 0;
	if (errno != EINVAL || linkat(draft->dir_fd, draft->name, draft->dir_fd, name, 0) < 0)
		return -1;
	unlinkat(draft->dir_fd, draft->name, 0);
	return 0;
}

static struct short_text name_date(uint64_t wall_ns)
{
	time_t seconds = (time_t)(wall_ns / NS_PER_S);
	struct tm parts;
	struct short_text date;
	strftime(date.text, sizeof(date.text), "%Y%m%dT%H%M%SZ", gmtime_r(&seconds, &parts));
	return date;
}

int draft_publish(struct draft *draft, struct naming *naming, struct error *err)
{
	share_new_file(draft->dir_fd, draft->fd);
	if (fsync(draft->fd) < 0)
		return fail_errno(err, "cannot write a snapshot in %s", draft->dir);
	char name[sizeof(draft->name)];

	/* No lock, which anyone who can read the folder could hold. At worst two share a number. */
	bool taken;
	uint64_t highest = highest_number(draft->dir_fd, naming, &taken);
	if (taken || highest > naming->number + DISORDER_MAX)
		naming->number = highest + 1;
	char pool[24] = "";
	if (is_recovered(naming->pool))
		snprintf(pool, sizeof(pool), "%s",
			 naming->pool == EARLY_POOL ? EARLY_MARK : RECOVERED_MARK);
	else if (naming->pool != OWN_POOL)
		snprintf(pool, sizeof(pool), POOL_PREFIX "%u", naming->pool);
	int r = -EEXIST;
	for (int try = 0; r == -EEXIST && try < NUMBERING_TRIES; try++) {
		naming->number += try > 0;
		snprintf(name, sizeof(name), PREFIX "%06" PRIu64 "-%s%s" SNAPSHOT_SUFFIX,
			 naming->number, name_date(naming->wall_ns).text, pool);
		r = give_name(draft, name) < 0 ? negative_errno() : 0;
	}
	if (r < 0)
		return fail_code(err, r, "cannot name a snapshot in %s", draft->dir);
	draft->hidden = false;
	memcpy(draft->name, name, sizeof(name));
	/* The link count is part of the file, and the name part of the folder. */
	if (fsync(draft->fd) < 0 || (fsync(draft->dir_fd) < 0 && errno != EINVAL))
		return fail_errno(err, "cannot make %s/%s durable", draft->dir, name);
	return 0;
}

int segment_file_open(const char *dir, uint64_t wall_ns, struct draft *ret, struct error *err)
{
	AUTO_VALUE(draft_close)
	struct draft draft = {.dir = dir, .dir_fd = open_store(dir, err), .fd = -1};
	if (draft.dir_fd < 0)
		return draft.dir_fd;
	uint64_t number =
		highest_number(draft.dir_fd, &(struct naming){.pool = SEGMENT_POOL}, &(bool){0});
	for (int try = 0; try < NUMBERING_TRIES && draft.fd < 0 && (!try || errno == EEXIST);
	     try++) {
		snprintf(draft.name, sizeof(draft.name),
			 SEGMENT_PREFIX "%06" PRIu64 "-%s" UNFINISHED_SUFFIX, ++number,
			 name_date(wall_ns).text);
		draft.fd = openat(draft.dir_fd, draft.name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC,
				  0600);
	}
	if (draft.fd < 0)
		return fail_errno(err, "cannot write a segment in %s", dir);
	share_new_file(draft.dir_fd, draft.fd);
	/* Keeps another recorder's rotation away. */
	flock(draft.fd, LOCK_SH | LOCK_NB);
	*ret = draft;
	draft.dir = NULL;
	return 0;
}

int segment_file_finish(struct draft *draft)
{
	char name[sizeof(draft->name)];
	snprintf(name, sizeof(name), "%.*s" SNAPSHOT_SUFFIX,
		 (int)(strlen(draft->name) - strlen(UNFINISHED_SUFFIX)), draft->name);
	if (fsync(draft->fd) < 0 || renameat(draft->dir_fd, draft->name, draft->dir_fd, name) < 0)
		return negative_errno();
	return fsync(draft->dir_fd) < 0 && errno != EINVAL ? negative_errno() : 0;
}

/* Opens a regular file of our own, and nothing else. */
static int open_ours(int dir_fd, const char *name, struct stat *status)
{
	AUTO_CLOSE int handle = openat(dir_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (handle < 0 || fstat(handle, status) < 0 || !S_ISREG(status->st_mode) ||
	    status->st_uid != geteuid())
		return -ENOENT;
	return reopen(handle, O_RDONLY);
}

static uint64_t age_ns(uint64_t written_ns)
{
	uint64_t now_ns = clock_ns(CLOCK_REALTIME);
	return now_ns > written_ns ? now_ns - written_ns : 0;
}

static int remove_unless_locked(int dir_fd, const char *name)
{
	struct stat status;
	AUTO_CLOSE int fd = open_ours(dir_fd, name, &status);
	if (fd < 0 || (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK))
		return 0;
	return unlinkat(dir_fd, name, 0) < 0 && errno != ENOENT ? negative_errno() : 0;
}

/* Also removes the drafts of writers that were killed. */
static bool list_stored(DIR *dir, stored_list *list)
{
	for (const struct dirent *entry; (entry = readdir(dir));) {
		struct naming naming = parse_name(entry->d_name);
		if (!naming.number && fnmatch(DRAFT_PATTERN, entry->d_name, 0) != 0)
			continue;
		struct stat status;
		AUTO_CLOSE int fd = open_ours(dirfd(dir), entry->d_name, &status);
		if (fd < 0)
			continue;
		struct stored_file file = {.pool = naming.pool,
					   .number = naming.number,
					   .bytes = (uint64_t)status.st_size,
					   .age_ns = age_ns(timespec_ns(status.st_mtim))};
		snprintf(file.name, sizeof(file.name), "%s", entry->d_name);
		if (!file.number && file.age_ns > DRAFT_MIN_AGE_NS)
			remove_unless_locked(dirfd(dir), file.name);
		if (file.number && has_snapshot_magic(fd) && !vec_push(list, file))
			return false;
	}
	return true;
}

static bool is_spared(const struct spared *spared, uint64_t number)
{
	for (size_t i = 0; i < spared->count; i++)
		if (spared->numbers[i] == number)
			return true;
	return number >= spared->from;
}

int store_rotate(const char *path, const struct rotation *rotation, const struct spared *spared,
		 struct error *err)
{
	AUTO(closedir) DIR *dir = list_folder(AT_FDCWD, path);
	if (!dir)
		return errno == ENOENT ? 0 : fail_errno(err, "cannot rotate %s", path);
	stored_list list = {0};
	bool is_listed = list_stored(dir, &list);
	journal_describe_files(dirfd(dir), list.items, list.count);
	bool is_chosen = is_listed && rotation_choose(rotation, list.items, list.count);
	int r = is_chosen ? 0 : fail_memory(err);
	vec_each(file, &list) {
		if (!is_chosen || !file->must_go ||
		    (file->pool != SEGMENT_POOL && is_spared(spared, file->number)))
			continue;
		int removed = remove_unless_locked(dirfd(dir), file->name);
		if (removed < 0)
			r = fail_code(err, removed, "cannot remove %s/%s", path, file->name);
	}
	vec_clear(&list);
	return r;
}
