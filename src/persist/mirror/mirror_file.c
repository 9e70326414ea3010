#include "mirror_file.h"

#include "fail.h"
#include "fileio.h"

#include <sys/mman.h>

void mirror_file_open(struct mirror_file *file, int dir_fd, const char *name)
{
	file->fd =
		openat(dir_fd, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	file->error = file->fd < 0 ? negative_errno() : 0;
	file->is_changed = false;
	file->batch_count = 0;
	off_t bytes = lseek(file->fd, 0, SEEK_END);
	file->old_count = bytes > 0 ? (size_t)bytes / PAGE_BYTES : 0;
	file->old = mmap(NULL, file->old_count * PAGE_BYTES, PROT_READ, MAP_SHARED, file->fd, 0);
	if (file->old == MAP_FAILED)
		file->old_count = 0;
}

void mirror_file_close(struct mirror_file *file)
{
	if (file->old_count)
		munmap((void *)file->old, file->old_count * PAGE_BYTES);
	file->old_count = 0;
	close_fd(&file->fd);
}

bool mirror_file_has(const struct mirror_file *file, uint64_t slot, const struct page *live)
{
	if (slot >= file->old_count)
		return false;
	const struct page_header *old = &file->old[slot].header, *new = &live->header;
	return old->sequence == new->sequence && old->committed_bytes == new->committed_bytes &&
	       old->ring_id == new->ring_id && old->base_time == new->base_time;
}

uint64_t mirror_file_sequence(const struct mirror_file *file, uint64_t slot)
{
	return slot < file->old_count ? file->old[slot].header.sequence : 0;
}

static void write_batch(struct mirror_file *file)
{
	if (file->batch_count && !file->error)
		file->error =
			lseek(file->fd, (off_t)(file->batch_slot * PAGE_BYTES), SEEK_SET) < 0
				? negative_errno()
				: write_all(file->fd, file->batch, file->batch_count * PAGE_BYTES);
	file->batch_count = 0;
}

void mirror_file_put(struct mirror_file *file, uint64_t slot, const struct page *page)
{
	if (file->batch_count == MIRROR_BATCH_PAGES || slot != file->batch_slot + file->batch_count)
		write_batch(file);
	if (!file->batch_count)
		file->batch_slot = slot;
	file->batch[file->batch_count++] = *page;
	file->is_changed = true;
}

void mirror_file_update(struct mirror_file *file, uint64_t slot, const struct page *page)
{
	if (slot >= file->old_count || memcmp(&file->old[slot], page, PAGE_BYTES) != 0)
		mirror_file_put(file, slot, page);
}

int mirror_file_sync(struct mirror_file *file)
{
	write_batch(file);
	if (file->is_changed && !file->error && fdatasync(file->fd) < 0)
		file->error = negative_errno();
	file->is_changed = false;
	return file->error;
}
