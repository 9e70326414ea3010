#include "buffer_drain.h"

#include "fileio.h"
#include "page_spool.h"
#include "recovery_input.h"

struct drained_cpu {
	struct page_spool *spool;
	struct trace_pipe pipe;
};

struct drain {
	int fd;
	uint64_t pages;
	VEC(struct drained_cpu) cpus;
};

static void drain_clear(struct drain *drain)
{
	vec_each(drained, &drain->cpus) {
		trace_pipe_close(&drained->pipe);
		free(drained->spool);
	}
	vec_clear(&drain->cpus);
	close_fd(&drain->fd);
}

int buffer_claim(int boot_fd, const struct ring_identity *identity, struct error *err)
{
	struct page label = {0};
	pages_label(&label, 1, identity);
	AUTO_CLOSE int fd =
		openat(boot_fd, UNREAD_BUFFER_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (fd < 0 || write_all(fd, &label, sizeof(label)) < 0 || fsync(fd) < 0 ||
	    fsync(boot_fd) < 0)
		return fail_errno(err, "cannot write in the folder of --persist");
	return 0;
}

bool buffer_is_claimed(int boot_fd)
{
	return faccessat(boot_fd, UNREAD_BUFFER_NAME, F_OK, 0) == 0;
}

static int open_cpus(struct drain *drain, const struct persistent_buffer *buffer,
		     const struct page_header *label)
{
	struct ring_identity identity = {.ring_id = label->ring_id, .stream = STREAM_BUFFER};
	memcpy(identity.boot_id, label->boot_id, sizeof(identity.boot_id));
	AUTO(closedir) DIR *dir = list_folder(buffer->fd, "per_cpu");
	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		if (strncmp(entry->d_name, "cpu", 3) != 0)
			continue;
		identity.writer = (uint32_t)strtoul(entry->d_name + 3, NULL, 10);
		struct page_spool *spool = page_spool_new(&identity);
		if (!spool ||
		    !vec_push(&drain->cpus, (struct drained_cpu){spool,
								 {.instance_fd = buffer->fd,
								  .cpu = identity.writer,
								  .pages = spool->pages,
								  .page_count = SPOOL_PAGES,
								  .totals = &spool->totals,
								  .is_streamed = true,
								  .is_of_earlier_boot = true}})) {
			free(spool);
			return -ENOMEM;
		}
	}
	/* The pipe of a CPU that has never been online does not open, which is no failure. */
	vec_each(drained, &drain->cpus)
		trace_pipe_open(&drained->pipe);
	return 0;
}

static int append_new(struct drain *drain, struct page_spool *spool)
{
	struct ring_view ring = ring_head_view(&spool->totals.head, spool->pages, SPOOL_PAGES);
	int r = 0;
	for (struct page page; r == 0 && ring_follow(&ring, &spool->totals.streamed, &page, 1);) {
		/* The number is the page's place in the file, from which a second try goes on. */
		page.header.sequence = ++drain->pages;
		page_seal(&page);
		r = write_all(drain->fd, &page, sizeof(page));
	}
	return r;
}

/*
 * Reading consumes, but the page that was read last from each CPU is still there after a reboot. So
 * each round reads one from each, and is durable before the next.
 */
static int move_all(struct drain *drain)
{
	for (bool has_more = true; has_more;) {
		has_more = false;
		vec_each(drained, &drain->cpus) {
			bool has_read = drained->pipe.is_open && trace_pipe_read(&drained->pipe);
			int r = has_read ? append_new(drain, drained->spool) : 0;
			if (r < 0)
				return r;
			has_more |= has_read;
		}
		if (fdatasync(drain->fd) < 0)
			return negative_errno();
	}
	return 0;
}

int buffer_drain(const struct persistent_buffer *buffer, int boot_fd, struct error *err)
{
	AUTO_VALUE(drain_clear)
	struct drain drain = {.fd = openat(boot_fd, UNREAD_BUFFER_NAME, O_RDWR | O_CLOEXEC)};
	if (drain.fd < 0)
		return 0;
	struct page_header label;
	int r = 0;
	/* If it is on, this boot has written to it already. */
	if (buffer->is_open && !persistent_buffer_is_on(buffer) &&
	    read_at(drain.fd, &label, sizeof(label), 0) == sizeof(label)) {
		drain.pages = (uint64_t)lseek(drain.fd, 0, SEEK_END) / PAGE_BYTES;
		lseek(drain.fd, (off_t)(drain.pages * PAGE_BYTES), SEEK_SET);
		r = open_cpus(&drain, buffer, &label);
		if (r == 0)
			r = move_all(&drain);
	} else if (lseek(drain.fd, 0, SEEK_END) > PAGE_BYTES &&
		   ftruncate(drain.fd, PAGE_BYTES) < 0) {
		/* What an earlier try took ends at different times, and the rest is gone. */
		r = negative_errno();
	}
	if (r == 0 &&
	    (renameat(boot_fd, UNREAD_BUFFER_NAME, boot_fd, BUFFER_NAME) < 0 || fsync(boot_fd) < 0))
		r = negative_errno();
	return r < 0 ? fail_code(err, r, "cannot save all of ftrace's persistent buffer") : 0;
}
