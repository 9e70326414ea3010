#include "held_files.h"

#include "clocks.h"
#include "descriptors.h"
#include "fileio.h"
#include "formatted.h"

#include <signal.h>
#include <sys/stat.h>

/* Not long, because a descriptor keeps a deleted file's space, and its mount busy. */
#define HOLD_AFTER_EXIT_NS (60 * NS_PER_S)
/* A file that is not held may cost some names, but a shortage of descriptors costs snapshots. */
#define RESERVED_DESCRIPTORS 32

static bool identify(int dir_fd, const char *path, struct statx *ret)
{
	return statx(dir_fd, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_MNT_ID,
		     ret) == 0;
}

static bool is_same_root(const struct statx *theirs, const char *path)
{
	struct statx root;
	return identify(AT_FDCWD, path, &root) && root.stx_mnt_id == theirs->stx_mnt_id &&
	       root.stx_ino == theirs->stx_ino;
}

/* Negative unless the process has a root of its own. A hardened service's is not the host's. */
static int open_own_root(uint32_t pid)
{
	struct statx theirs;
	AUTO_CLOSE int fd = open(formatted("/proc/%u/root", pid).text, O_PATH | O_CLOEXEC);
	if (fd < 0 || !identify(fd, "", &theirs) || is_same_root(&theirs, "/") ||
	    is_same_root(&theirs, "/proc/1/root"))
		return -1;
	return take_fd(&fd);
}

static bool is_alive(uint32_t pid)
{
	return kill((pid_t)pid, 0) == 0 || errno == EPERM;
}

void held_files_note(struct held_files *held, const struct state_record *record, const char *path)
{
	if (record->type != STATE_MAPPING || !path ||
	    (record->mapping.pid == held->native.pid && record->time_ns < held->native.alive_ns))
		return;
	struct holder holder = {.pid = record->mapping.pid, .alive_ns = monotonic_ns()};
	uint32_t index = idmap_get(&held->by_id, record->mapping.file_id);
	if (index == NO_INDEX ? held->files.count == HELD_FILES_MAX
			      : is_alive(held->holders.items[index].pid))
		return;
	AUTO_CLOSE int root = open_own_root(holder.pid);
	if (root < 0) {
		held->native = holder;
		return;
	}
	if (index == NO_INDEX && descriptors_require(RESERVED_DESCRIPTORS, NULL) < 0)
		return;
	/* Through map_files, we would wait for the process's lock. */
	AUTO_CLOSE int fd = open_cached(root, path);
	if (fd < 0)
		return;
	/* The newest user's descriptor replaces the old, so a dead container's mount can go. */
	if (index != NO_INDEX) {
		close_fd(&held->files.items[index].fd);
		held->files.items[index].fd = take_fd(&fd);
		held->holders.items[index] = holder;
		return;
	}
	held->holders.count = held->files.count;
	if (!vec_push(&held->holders, holder) ||
	    !vec_push(&held->files, (struct held_file){record->mapping.file_id, fd}))
		return;
	take_fd(&fd);
	(void)idmap_put(&held->by_id, record->mapping.file_id, (uint32_t)held->files.count - 1);
}

void held_files_expire(struct held_files *held)
{
	uint64_t now_ns = monotonic_ns();
	uint32_t kept = 0;
	idmap_clear(&held->by_id);
	for (size_t i = 0; i < held->files.count; i++) {
		struct holder holder = held->holders.items[i];
		struct held_file file = held->files.items[i];
		if (is_alive(holder.pid))
			holder.alive_ns = now_ns;
		if (now_ns - holder.alive_ns > HOLD_AFTER_EXIT_NS) {
			close_fd(&file.fd);
			continue;
		}
		(void)idmap_put(&held->by_id, file.file_id, kept);
		held->holders.items[kept] = holder;
		held->files.items[kept++] = file;
	}
	held->files.count = held->holders.count = kept;
}

void held_files_clear(struct held_files *held)
{
	vec_each(file, &held->files)
		close_fd(&file->fd);
	vec_clear(&held->files);
	vec_clear(&held->holders);
	idmap_clear(&held->by_id);
}
