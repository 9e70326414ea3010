#include "build_ids.h"

#include "clocks.h"
#include "elf_file.h"
#include "fileio.h"
#include "formatted.h"
#include "worker.h"

#include <linux/magic.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define KNOWN_MAX 4096
#define WAIT_MAX_MS 250
/* Waiting for workers takes at most a tenth of the time, and two seconds in one burst. */
#define SHARE_OF_TIME 10
#define BURST_NS (2 * NS_PER_S * SHARE_OF_TIME)

static bool read_version(int fd, struct file_version *ret)
{
	struct statx status;
	if (fd < 0 ||
	    statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &status) < 0)
		return false;
	*ret = (struct file_version){.device = makedev(status.stx_dev_major, status.stx_dev_minor),
				     .inode = status.stx_ino,
				     .bytes = status.stx_size,
				     .changed_ns = (uint64_t)status.stx_ctime.tv_sec * NS_PER_S +
						   status.stx_ctime.tv_nsec};
	return true;
}

static uint64_t device_pair(const struct code_mapping *mapping, const struct file_version *version)
{
	return hash_bytes(mapping->identity.device, &version->device, sizeof(version->device));
}

static int open_same_inode(int root, const struct code_mapping *mapping, struct file_version *ret)
{
	AUTO_CLOSE int fd = open_cached(root, mapping->path);
	if (!read_version(fd, ret) || !is_reported_inode(ret->inode, mapping->identity.inode))
		return -1;
	return take_fd(&fd);
}

/*
 * btrfs and overlayfs give stat() devices of their own making. Two snapshots of btrfs can have
 * different files of one path and number, so the process's own root goes first there, and on btrfs
 * nothing else will do.
 */
static int open_mapped(struct build_ids *ids, const struct code_mapping *mapping,
		       struct file_version *ret)
{
	AUTO_CLOSE int ours = open_same_inode(AT_FDCWD, mapping, ret);
	if (ours >= 0 && ret->device == mapping->identity.device)
		return take_fd(&ours);
	struct file_version seen;
	AUTO_CLOSE int root =
		open(formatted("/proc/%u/root", mapping->pid).text, O_PATH | O_CLOEXEC);
	AUTO_CLOSE int theirs = root < 0 ? -1 : open_same_inode(root, mapping, &seen);
	if (theirs >= 0 && (seen.device == mapping->identity.device || !major(seen.device))) {
		*ret = seen;
		(void)idmap_put(&ids->devices, device_pair(mapping, ret), 0);
		return take_fd(&theirs);
	}
	if (ours < 0 || idmap_get(&ids->devices, device_pair(mapping, ret)) == NO_INDEX ||
	    file_system_of(ours) == BTRFS_SUPER_MAGIC)
		return -1;
	return take_fd(&ours);
}

/* A change that seems to lie in the future was made before the clock was set back. */
static bool has_changed_since(const struct file_version *version, uint64_t time_ns)
{
	uint64_t age_ns = clock_ns(CLOCK_REALTIME) - version->changed_ns;
	return age_ns < monotonic_ns() - time_ns;
}

static int run_reader(void *context, int fd)
{
	AUTO_VALUE(elf_file_close) struct elf_file elf = {0};
	struct file_identity found = {0};
	if (elf_file_open(fd_path(*(const int *)context).text, &elf) == 0)
		elf_build_id(&elf, &found);
	return worker_send(fd, &found, sizeof(found));
}

/* The result has no build-id if the file has none, or cannot be read in time. */
static struct file_identity read_build_id(int fd)
{
	struct file_identity found = {0};
	struct worker reader = {0};
	struct worker_job job = {.name = "lookback-id",
				 .run = run_reader,
				 .context = &fd,
				 .keep_fds = &fd,
				 .keep_count = 1,
				 .capabilities = CAN_READ_FILES};
	if (worker_start(&job, &reader, NULL) == 0 &&
	    poll(&(struct pollfd){reader.fd, POLLIN}, 1, WAIT_MAX_MS) > 0)
		worker_receive(&reader, &found, sizeof(found));
	worker_abandon(&reader);
	return found;
}

static uint64_t version_key(const struct file_version *version)
{
	return hash_bytes(0, version, sizeof(*version));
}

static const struct file_identity *learn(struct build_ids *ids, int fd,
					 const struct file_version *version)
{
	uint64_t start_ns = monotonic_ns();
	if (ids->spent_until_ns > start_ns + BURST_NS)
		return NULL;
	struct file_identity found = read_build_id(fd);
	ids->spent_until_ns = GREATER(ids->spent_until_ns, start_ns) +
			      SHARE_OF_TIME * (monotonic_ns() - start_ns);
	if (ids->known.count == KNOWN_MAX || ids->devices.count >= KNOWN_MAX)
		build_ids_clear(ids);
	struct file_version after;
	if (!read_version(fd, &after) || memcmp(&after, version, sizeof(after)) != 0 ||
	    !vec_push(&ids->known, found))
		return NULL;
	(void)idmap_put(&ids->by_version, version_key(version), (uint32_t)ids->known.count - 1);
	return &ids->known.items[ids->known.count - 1];
}

static const struct file_identity *recall(struct build_ids *ids, const struct file_version *version)
{
	return vec_at(&ids->known, idmap_get(&ids->by_version, version_key(version)));
}

static const struct file_identity *look_up(struct build_ids *ids,
					   const struct code_mapping *mapping)
{
	const struct file_identity *identity = &mapping->identity;
	struct file_look *last = &ids->looks[identity->inode % ARRAY_SIZE(ids->looks)];
	const struct file_identity *found = NULL;
	if (last->version.device == identity->device && last->version.inode == identity->inode &&
	    last->time_ns >= mapping->time_ns && (found = recall(ids, &last->version)))
		return has_changed_since(&last->version, mapping->time_ns) ? NULL : found;

	struct file_look look = {.time_ns = monotonic_ns()};
	AUTO_CLOSE int fd = open_mapped(ids, mapping, &look.version);
	if (fd < 0 || has_changed_since(&look.version, mapping->time_ns))
		return NULL;
	/* Where stat() makes up its devices, the file may depend on the process's root. */
	if (look.version.device == identity->device)
		*last = look;
	found = recall(ids, &look.version);
	return found ? found : learn(ids, fd, &look.version);
}

bool build_ids_find(struct build_ids *ids, struct code_mapping *mapping)
{
	const struct file_identity *found = look_up(ids, mapping);
	if (!found || !found->build_id_bytes)
		return false;
	mapping->identity = *found;
	return true;
}

void build_ids_clear(struct build_ids *ids)
{
	vec_clear(&ids->known);
	idmap_clear(&ids->by_version);
	idmap_clear(&ids->devices);
}
