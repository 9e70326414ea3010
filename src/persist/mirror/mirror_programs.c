#include "mirror_programs.h"

#include "fileio.h"
#include "mirror_file.h"
#include "program_rings.h"
#include "recovery_input.h"

#include <sys/stat.h>

/* The copy of a ring whose program has ended gets this, and is not looked at again. */
#define FINAL_MODE 0400

static int copy_ring(void *context, const void *memory, size_t bytes, struct error *err)
{
	(void)err;
	struct mirror_file *file = context;
	const struct app_ring_file *ring = memory;
	if (bytes < sizeof(*ring))
		return -EBADMSG;
	/* This is copied first, so that it never says that the pages we copy were overwritten. */
	struct app_control control = ring->control;
	size_t first = sizeof(*ring) / PAGE_BYTES;
	size_t count = LESSER(bytes / PAGE_BYTES - first, control.main.pages_begun);
	for (size_t i = 0; i < count; i++) {
		const struct page *live = &ring->events[i];
		struct page copy;
		if (!mirror_file_has(file, first + i, live) &&
		    page_copy(live, __atomic_load_n(&live->header.sequence, __ATOMIC_RELAXED),
			      &copy))
			mirror_file_put(file, first + i, &copy);
	}
	for (size_t i = 0; i < APP_CONTROL_PAGES; i++)
		mirror_file_update(file, i, (const struct page *)&control + i);
	for (size_t i = 0; i < APP_DEFINITION_PAGES; i++)
		mirror_file_update(file, APP_CONTROL_PAGES + i, &ring->definitions[i]);
	return 0;
}

static int mirror_one(struct mirror_file *file, int rings_fd, int copies_fd,
		      const struct ring_file *ring)
{
	struct short_text name = ring_file_name(ring->id);
	struct stat status;
	bool is_new = fstatat(copies_fd, name.text, &status, 0) < 0;
	if (!is_new && (status.st_mode & 0777) == FINAL_MODE)
		return 0;
	mirror_file_open(file, copies_fd, name.text);
	/* If the program has not greeted us, only the file's owner says whose ring it is. */
	if (is_new && !file->error && fchown(file->fd, ring->uid, (gid_t)-1) < 0)
		file->error = negative_errno();
	bool is_whole = app_folder_visit(rings_fd, ring, copy_ring, file, NULL) == 0;
	int r = mirror_file_sync(file);
	if (r == 0 && is_new && fsync(copies_fd) < 0)
		r = negative_errno();
	if (r == 0 && is_whole && !ring->running)
		fchmod(file->fd, FINAL_MODE);
	mirror_file_close(file);
	return r;
}

int mirror_programs(int rings_fd, int boot_fd)
{
	AUTO_FREE struct mirror_file *file = malloc(sizeof(*file));
	AUTO(closedir) DIR *copies = list_folder(boot_fd, APP_FOLDER_NAME);
	if (!file || !copies)
		return negative_errno();
	mknodat(boot_fd, MIRRORED_RINGS_NAME, S_IFREG | 0600, 0);
	ring_files rings = {0};
	app_folder_list(rings_fd, NULL, 0, &rings);
	AUTO_VALUE(idmap_clear) struct idmap wanted = {0};
	uint64_t share_bytes = program_rings_share(&rings), bytes = 0;
	int failure = 0;
	vec_each(ring, &rings) {
		bytes = ring->bytes + (ring > rings.items && ring->uid == ring[-1].uid ? bytes : 0);
		if (bytes > share_bytes || ring->bytes < sizeof(struct app_ring_file))
			continue;
		idmap_mark(&wanted, ring->id);
		int r = mirror_one(file, rings_fd, dirfd(copies), ring);
		failure = r < 0 ? r : failure;
	}
	vec_clear(&rings);
	for (const struct dirent *entry; (entry = readdir(copies));)
		if (idmap_get(&wanted, ring_file_id(entry->d_name)) == NO_INDEX)
			unlinkat(dirfd(copies), entry->d_name, 0);
	return failure;
}
