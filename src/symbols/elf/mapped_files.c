#include "mapped_files.h"

#include "clocks.h"
#include "fileio.h"
#include "formatted.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <sys/stat.h>

/* How many of the processes that mapped a file are asked for it. */
#define PROCESSES_TRIED_MAX 8

struct search {
	const struct state *state;
	const struct symbol_sources *sources;
	const struct mapped_file *file;
	const struct mapped_address *addresses;
	size_t count;
	struct elf_file elf;
	int error; /* the most telling failure so far */
};

/*
 * Without a build-id, it must be the same inode, untouched since it was first mapped. The device
 * is compared only when the file was found by name, since btrfs reports another. So does an
 * overlay, but its inodes' numbers are those of its layers, and not repeated in each copy.
 */
static bool is_untouched(const struct search *search, const struct elf_file *elf, bool by_name)
{
	const struct file_identity *identity = &search->file->identity;
	struct stat status;
	if (fstat(elf->fd, &status) < 0 || !is_reported_inode(status.st_ino, identity->inode) ||
	    (by_name && status.st_dev != identity->device &&
	     file_system_of(elf->fd) != OVERLAYFS_SUPER_MAGIC))
		return false;
	uint64_t seen_wall_ns = state_wall_ns(search->state, search->file->seen_ns);
	if (!seen_wall_ns)
		seen_wall_ns = clock_ns(CLOCK_REALTIME) - (monotonic_ns() - search->file->seen_ns);
	/* Unlinking changes ctime, but then nobody can have set mtime back either. */
	return timespec_ns(status.st_nlink ? status.st_ctim : status.st_mtim) <= seen_wall_ns;
}

static bool try_path(struct search *search, const char *path, bool by_name)
{
	int r = elf_file_open(path, &search->elf);
	if (r == 0 && (search->file->identity.build_id_bytes
			       ? elf_has_build_id(&search->elf, &search->file->identity)
			       : is_untouched(search, &search->elf, by_name)))
		return true;
	elf_file_close(&search->elf);
	if (search->error == -ENOENT)
		search->error = r < 0 ? r : -ESTALE;
	return false;
}

static bool try_process(struct search *search, const struct mapped_address *address)
{
	struct formatted mapping =
		formatted("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, address->pid,
			  address->place.mapping_start, address->place.mapping_end);
	if (try_path(search, mapping.text, false))
		return true;
	/* A process in a container may have ended, but its ancestors probably have the same root.
	 */
	uint32_t pid = address->pid;
	for (int generation = 0; pid && generation < PROCESSES_TRIED_MAX; generation++) {
		int error = search->error;
		if (try_path(search, formatted("/proc/%u/root%s", pid, search->file->path).text,
			     true))
			return true;
		/* An ancestor's root may be closed to us, which is no failure of the file's. */
		if (generation && search->error != -ESTALE)
			search->error = error;
		const struct thread *thread = state_thread(search->state, pid, address->time_ns);
		pid = thread ? thread->parent_pid : 0;
	}
	return false;
}

static bool try_kept_files(struct search *search)
{
	uint32_t pid = search->sources->keeping_pid;
	AUTO(closedir)
	DIR *fds = pid ? list_folder(AT_FDCWD, formatted("/proc/%u/fd", pid).text) : NULL;
	size_t length = strlen(search->file->path);
	for (uint32_t fd; fds && (fd = next_numbered(fds));) {
		struct formatted path = formatted("/proc/%u/fd/%u", pid, fd), target;
		if (readlink(path.text, target.text, sizeof(target.text)) > (ssize_t)length &&
		    memcmp(target.text, search->file->path, length) == 0 &&
		    try_path(search, path.text, false))
			return true;
	}
	return false;
}

static bool open_only_file(struct search *search)
{
	const struct elf_file *only = search->sources->only_file;
	if (elf_file_open(fd_path(only->fd).text, &search->elf) < 0)
		return false;
	search->elf.has_code_bias = only->has_code_bias;
	search->elf.code_bias = only->code_bias;
	return true;
}

static bool find_file(struct search *search)
{
	if (search->sources->only_file)
		return open_only_file(search);
	if (strcmp(search->file->path, "[vdso]") == 0)
		return !search->sources->is_of_other_boot &&
		       search->addresses->place.mapping_start > UINT32_MAX &&
		       elf_file_open_vdso(&search->elf) == 0;
	if (search->file->path[0] == '/' && try_path(search, search->file->path, true))
		return true;
	for (size_t i = 0; i < search->sources->held_count; i++)
		if (search->sources->held[i].file_id == search->file->identity.id &&
		    try_path(search, fd_path(search->sources->held[i].fd).text, false))
			return true;
	uint32_t tried[PROCESSES_TRIED_MAX];
	size_t tried_count = 0;
	for (size_t i = 0; i < search->count && tried_count < ARRAY_SIZE(tried); i++) {
		size_t at = 0;
		while (at < tried_count && tried[at] != search->addresses[i].pid)
			at++;
		if (at < tried_count)
			continue;
		tried[tried_count++] = search->addresses[i].pid;
		if (try_process(search, &search->addresses[i]))
			return true;
	}
	return try_kept_files(search);
}

int mapped_file_open(const struct state *state, const struct symbol_sources *sources,
		     const struct mapped_address *addresses, size_t count, struct elf_file *ret)
{
	struct search search = {.state = state,
				.sources = sources,
				.file = addresses->place.file,
				.addresses = addresses,
				.count = count,
				.error = -ENOENT};
	if (!find_file(&search))
		return search.error;
	*ret = search.elf;
	return 0;
}
