#include "scan_kdump.h"

#include "fileio.h"
#include "units.h"
#include "worker.h"

#include <dlfcn.h>
#include <endian.h>
#include <libkdumpfile/kdumpfile.h>
#include <poll.h>

#define FLAT_HEADER_BYTES 4096
#define FLAT_SIGNATURE "makedumpfile"
#define COPY_BYTES (256 * KIB)
#define PROGRESS_STEP_BYTES (4 * MIB)
#define FRAME_MAX_BYTES MIB
#define SILENCE_MAX_MS 120000

struct library {
	__typeof__(kdump_new) *new;
	__typeof__(kdump_get_err) *get_err;
	__typeof__(kdump_open_fdset) *open_fdset;
	__typeof__(kdump_get_attr) *get_attr;
	__typeof__(kdump_set_attr) *set_attr;
	__typeof__(kdump_bmp_find_set) *bmp_find_set;
	__typeof__(kdump_read) *read;
};

#define FIND(library, handle, name) (((library)->name = dlsym(handle, "kdump_" #name)) != NULL)

static bool load_library(struct library *library)
{
	/* These functions are the same in all three. */
	static const char *const names[] = {"libkdumpfile.so.12", "libkdumpfile.so.11",
					    "libkdumpfile.so.10"};
	void *handle = NULL;
	for (size_t i = 0; !handle && i < ARRAY_SIZE(names); i++)
		handle = dlopen(names[i], RTLD_NOW);
	return handle && FIND(library, handle, new) && FIND(library, handle, get_err) &&
	       FIND(library, handle, open_fdset) && FIND(library, handle, get_attr) &&
	       FIND(library, handle, set_attr) && FIND(library, handle, bmp_find_set) &&
	       FIND(library, handle, read);
}

/* What the worker says between the pages that it sends. */
struct progress {
	uint64_t done_bytes, total_bytes, unreadable_bytes;
	struct error failure;
};

static void read_frames(const struct library *library, kdump_ctx_t *dump, kdump_bmp_t *present,
			uint64_t frame_bytes, int fd)
{
	struct progress progress = {0};
	for (kdump_addr_t frame = 0; library->bmp_find_set(present, &frame) == KDUMP_OK; frame++)
		progress.total_bytes += frame_bytes;
	struct page page;
	for (kdump_addr_t frame = 0; library->bmp_find_set(present, &frame) == KDUMP_OK; frame++) {
		for (uint64_t at = 0; at < frame_bytes; at += PAGE_BYTES) {
			if (progress.done_bytes % PROGRESS_STEP_BYTES == 0)
				worker_send(fd, &progress, sizeof(progress));
			progress.done_bytes += PAGE_BYTES;
			size_t size = sizeof(page);
			if (library->read(dump, KDUMP_MACHPHYSADDR, frame * frame_bytes + at, &page,
					  &size) != KDUMP_OK)
				progress.unreadable_bytes += PAGE_BYTES;
			else if (page.header.magic == PAGE_MAGIC)
				worker_send(fd, &page, sizeof(page));
		}
	}
	worker_send(fd, &progress, sizeof(progress));
}

/* It frees nothing, since the library can crash on that after a failure. */
static int read_dump(void *context, int fd)
{
	struct library library;
	struct progress progress = {
		.failure = {"makedumpfile's format takes libkdumpfile; install that"}};
	static kdump_ctx_t *dump;
	if (!load_library(&library) || !(dump = library.new()))
		return worker_send(fd, &progress, sizeof(progress));
	/* A mapping would fill our memory, and raise SIGBUS in a dump that is cut short. */
	library.set_attr(dump, KDUMP_ATTR_FILE_MMAP_POLICY,
			 &(kdump_attr_t){KDUMP_NUMBER, {.number = KDUMP_MMAP_NEVER}});
	kdump_attr_t present, frame_bytes;
	if (library.open_fdset(dump, 1, context) != KDUMP_OK ||
	    library.get_attr(dump, KDUMP_ATTR_FILE_PAGEMAP, &present) != KDUMP_OK ||
	    library.get_attr(dump, KDUMP_ATTR_PAGE_SIZE, &frame_bytes) != KDUMP_OK) {
		error_set(&progress.failure, "%s", library.get_err(dump));
		return worker_send(fd, &progress, sizeof(progress));
	}
	read_frames(&library, dump, present.val.bitmap,
		    LESSER(frame_bytes.val.number, FRAME_MAX_BYTES), fd);
	return 0;
}

/* A damaged dump can crash or hang the library, so a worker reads it. What that sent is kept. */
int scan_kdump(struct scan *scan, int fd, const char *name, struct error *err)
{
	struct worker worker;
	int r = worker_start(&(struct worker_job){.name = "lookback-kdump",
						  .run = read_dump,
						  .context = &fd,
						  .keep_fds = &fd,
						  .keep_count = 1},
			     &worker, err);
	if (r < 0)
		return r;
	scan->kind = IMAGE_FILTERED_DUMP;
	struct progress progress = {0};
	struct page page;
	ssize_t size;
	while ((size = worker_receive(&worker, &page, sizeof(page))) && !scan->collection->error) {
		if (size == sizeof(page)) {
			page_collection_take(scan->collection, &page);
		} else if (size == sizeof(progress)) {
			memcpy(&progress, &page, sizeof(progress));
			scan->total_bytes = progress.total_bytes;
			scan_advance(scan, progress.done_bytes - scan->done_bytes);
		} else if (!poll(&(struct pollfd){worker.fd, POLLIN}, 1, SILENCE_MAX_MS)) {
			error_set(&progress.failure, "libkdumpfile makes no progress with it");
			break;
		}
	}
	if (size)
		worker_abandon(&worker);
	else
		worker_finish(&worker, *progress.failure.message ? NULL : &progress.failure);
	scan->unreadable_bytes += progress.unreadable_bytes + progress.total_bytes -
				  LESSER(progress.done_bytes, progress.total_bytes);
	return *progress.failure.message && !progress.total_bytes
		       ? fail(err, -EBADMSG, "cannot read %s: %s", name, progress.failure.message)
		       : 0;
}

/* Returns the bytes that the file still had. */
static int64_t copy_piece(int from, uint64_t from_offset, int to, uint64_t offset, uint64_t bytes,
			  void *buffer)
{
	if (lseek(to, (off_t)offset, SEEK_SET) < 0)
		return negative_errno();
	uint64_t done = 0;
	for (ssize_t got = 1; got > 0 && done < bytes; done += (uint64_t)got) {
		got = read_at(from, buffer, LESSER(bytes - done, COPY_BYTES), from_offset + done);
		int r = got < 0 ? (int)got : write_all(to, buffer, (size_t)got);
		if (r < 0)
			return r;
	}
	return (int64_t)done;
}

int flattened_dump_join(struct scan *scan, int fd, const char *name, struct error *err)
{
	AUTO_CLOSE int whole = scratch_file(scan->scratch_dir);
	AUTO_FREE char *buffer = malloc(COPY_BYTES);
	if (whole < 0 || !buffer)
		return fail_memory(err);
	uint64_t piece[2], at = FLAT_HEADER_BYTES;
	/* A negative offset ends it. */
	while (read_at(fd, piece, sizeof(piece), at) == sizeof(piece) &&
	       be64toh(piece[0]) <= INT64_MAX) {
		int64_t done = copy_piece(fd, at + sizeof(piece), whole, be64toh(piece[0]),
					  be64toh(piece[1]), buffer);
		if (done < 0)
			return fail_code(err, (int)done,
					 "cannot put the pieces of %s together in %s", name,
					 scan->scratch_dir);
		at += sizeof(piece) + (uint64_t)done;
		scan_advance(scan, sizeof(piece) + (uint64_t)done);
	}
	if (read_at(whole, buffer, strlen(FLAT_SIGNATURE), 0) <= 0 ||
	    memcmp(buffer, FLAT_SIGNATURE, strlen(FLAT_SIGNATURE)) == 0)
		return fail(err, -EBADMSG, "%s holds no dump", name);
	return take_fd(&whole);
}
