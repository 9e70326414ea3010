#include "kept_files.h"

#include "fileio.h"
#include "stack.h"
#include "units.h"

#include <sys/stat.h>

#define FILES_MAX 256
/* Not long, because a descriptor keeps a deleted file's space. */
#define UNUSED_MAX_NS (60 * NS_PER_S)

static bool refresh(struct kept_files *kept, const struct file_identity *identity, uint64_t now_ns)
{
	vec_each(file, &kept->all) {
		if (file->inode == identity->inode && file->device == identity->device) {
			file->used_ns = now_ns;
			return true;
		}
	}
	return false;
}

static bool is_on_root_device(int fd)
{
	struct statx file, root;
	return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &file) == 0 &&
	       statx(AT_FDCWD, "/", AT_STATX_DONT_SYNC, STATX_TYPE, &root) == 0 &&
	       file.stx_dev_major == root.stx_dev_major && file.stx_dev_minor == root.stx_dev_minor;
}

void kept_files_add(struct kept_files *kept, const struct live_process *process, uint64_t now_ns)
{
	vec_each(mapping, &process->mappings) {
		const struct mapped_file *file = &mapping->file;
		if (!file->path || is_system_library(file->path) ||
		    refresh(kept, &file->identity, now_ns) || kept->all.count == FILES_MAX)
			continue;
		/* By our own path, since the process may have reached it through a mount of its
		 * own. */
		int fd = open_cached(AT_FDCWD, file->path);
		if (fd >= 0 && !is_on_root_device(fd))
			close_fd(&fd);
		if (!vec_push(&kept->all, (struct kept_file){file->identity.device,
							     file->identity.inode, now_ns, fd}))
			close_fd(&fd);
	}
}

void kept_files_expire(struct kept_files *kept, uint64_t now_ns)
{
	for (size_t i = kept->all.count; i-- > 0;) {
		if (kept->all.items[i].used_ns + UNUSED_MAX_NS >= now_ns)
			continue;
		close_fd(&kept->all.items[i].fd);
		kept->all.items[i] = kept->all.items[--kept->all.count];
	}
	if (!kept->all.count)
		vec_clear(&kept->all);
}
