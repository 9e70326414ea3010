#include "app_folder.h"

#include "clocks.h"
#include "fileio.h"
#include "idmap.h"

#include <inttypes.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define LISTED_MAX 16384
/* A program locks its file an instant after making it, and before it has any size. */
#define EMPTY_MIN_AGE_NS (10 * NS_PER_S)
/* The sweep gives this to a ring once it has seen that its program has ended. */
#define ENDED_MODE 0700

int app_folder_open(int runtime_fd, struct error *err)
{
	mkdirat(runtime_fd, APP_FOLDER_NAME, 0700);
	/* It may be a link to persistent memory, which only we can have made. */
	AUTO_CLOSE int fd = openat(runtime_fd, APP_FOLDER_NAME, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return fail_errno(err, "cannot create the folder for programs' rings");
	if (status.st_uid != geteuid())
		return fail(err, -EPERM,
			    "the runtime folder's " APP_FOLDER_NAME "/ belongs to another user");
	/* Under root, anyone can add a file; nobody can list them, or remove another's. */
	fchmod(fd, geteuid() == 0 ? 01733 : 0700);
	return take_fd(&fd);
}

uint64_t ring_file_id(const char *name)
{
	bool is_ring =
		strspn(name, "0123456789abcdef") == 16 && strcmp(name + 16, APP_RING_SUFFIX) == 0;
	return is_ring ? strtoull(name, NULL, 16) : 0;
}

struct short_text ring_file_name(uint64_t id)
{
	struct short_text name;
	snprintf(name.text, sizeof(name.text), "%016" PRIx64 APP_RING_SUFFIX, id);
	return name;
}

void app_folder_remove(int runtime_fd)
{
	int fd = openat(runtime_fd, APP_FOLDER_NAME, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	AUTO(closedir) DIR *dir = list_folder(fd, ".");
	close_fd(&fd);
	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		if (ring_file_id(entry->d_name))
			unlinkat(dirfd(dir), entry->d_name, 0);
	if (unlinkat(runtime_fd, APP_FOLDER_NAME, AT_REMOVEDIR) < 0 && errno == ENOTDIR)
		unlinkat(runtime_fd, APP_FOLDER_NAME, 0);
	unlinkat(runtime_fd, APP_LASTING_CACHES_NAME, 0);
}

/* -EINVAL for a link, a FIFO, or anything else that no library has made. Never waits. */
static int open_ring(int folder_fd, uint64_t id, int flags, struct stat *status)
{
	AUTO_CLOSE int handle =
		openat(folder_fd, ring_file_name(id).text, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (handle < 0 || fstat(handle, status) < 0)
		return negative_errno();
	if (!S_ISREG(status->st_mode) || status->st_nlink != 1 ||
	    (uint64_t)status->st_size > RING_FILE_MAX_BYTES)
		return -EINVAL;
	return reopen(handle, flags | O_NONBLOCK);
}

static int describe_ring(int folder_fd, uint64_t id, struct ring_file *ret)
{
	struct stat status;
	AUTO_CLOSE int fd = open_ring(folder_fd, id, O_RDONLY, &status);
	if (fd < 0)
		return fd;
	uint64_t changed_ns = timespec_ns(status.st_mtim);
	if (!status.st_size)
		return timespec_ns(status.st_ctim) + EMPTY_MIN_AGE_NS > clock_ns(CLOCK_REALTIME)
			       ? -EAGAIN
			       : -EINVAL;
	uint32_t exited = 0;
	read_at(fd, &exited, sizeof(exited), offsetof(struct app_control, main.exited));
	bool ended = (status.st_mode & 0777) == ENDED_MODE;
	bool running = !ended && flock(fd, LOCK_EX | LOCK_NB) < 0;
	*ret = (struct ring_file){.id = id,
				  .uid = status.st_uid,
				  .bytes = (uint64_t)status.st_size,
				  .running = running,
				  .exited = exited && !running,
				  .changed_ns =
					  ended || running ? changed_ns : clock_ns(CLOCK_REALTIME)};
	return 0;
}

static int most_valuable_first(const void *left, const void *right)
{
	const struct ring_file *a = left, *b = right;
	if (a->uid != b->uid)
		return COMPARE(a->uid, b->uid);
	if (a->running != b->running || a->exited != b->exited)
		return COMPARE(b->running - b->exited, a->running - a->exited);
	return COMPARE(b->changed_ns, a->changed_ns);
}

void app_folder_list(int folder_fd, const struct greeting *known, size_t known_count,
		     ring_files *files)
{
	AUTO_VALUE(idmap_clear) struct idmap seen = {0};
	AUTO(closedir) DIR *dir = list_folder(folder_fd, ".");
	for (size_t i = 0; i < known_count + LISTED_MAX; i++) {
		const struct dirent *entry = i < known_count || !dir ? NULL : readdir(dir);
		if (i >= known_count && !entry)
			break;
		uint64_t id = entry ? ring_file_id(entry->d_name) : known[i].ring_id;
		struct ring_file file;
		if (id && idmap_get(&seen, id) == NO_INDEX && idmap_put(&seen, id, 0) &&
		    describe_ring(folder_fd, id, &file) == 0)
			(void)vec_push(files, file);
	}
	vec_sort(files, most_valuable_first);
}

/* Notes the time of the end in the file, and frees the pages that the program never reached. */
static void mark_ended(int folder_fd, struct ring_file *file)
{
	struct stat status;
	AUTO_CLOSE int fd = open_ring(folder_fd, file->id, O_RDWR, &status);
	uint64_t begun = UINT64_MAX;
	if (fd < 0 || (status.st_mode & 0777) == ENDED_MODE)
		return;
	read_at(fd, &begun, sizeof(begun), offsetof(struct app_control, main.pages_begun));
	uint64_t used_bytes =
		sizeof(struct app_ring_file) + LESSER(begun, APP_EVENT_PAGES_MAX) * PAGE_BYTES;
	if (used_bytes < file->bytes && ftruncate(fd, (off_t)used_bytes) == 0)
		file->bytes = used_bytes;
	futimens(fd, NULL);
	fchmod(fd, ENDED_MODE);
}

static void remove_junk(int folder_fd)
{
	AUTO(closedir) DIR *dir = list_folder(folder_fd, ".");
	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		uint64_t id = ring_file_id(entry->d_name);
		struct ring_file file;
		if ((!id || describe_ring(folder_fd, id, &file) == -EINVAL) &&
		    unlinkat(folder_fd, entry->d_name, 0) < 0)
			unlinkat(folder_fd, entry->d_name, AT_REMOVEDIR);
	}
}

uint64_t app_folder_sweep(int folder_fd)
{
	remove_junk(folder_fd);
	ring_files files = {0};
	app_folder_list(folder_fd, NULL, 0, &files);
	uint64_t retired = 0, count = 0, bytes = 0;
	vec_each(file, &files) {
		if (file > files.items && file->uid != file[-1].uid)
			count = bytes = 0;
		if (file->running)
			continue;
		if (count < ENDED_RINGS_MAX)
			mark_ended(folder_fd, file);
		bytes += file->bytes;
		if (++count > ENDED_RINGS_MAX || bytes > ENDED_RINGS_MAX_BYTES)
			retired += unlinkat(folder_fd, ring_file_name(file->id).text, 0) == 0;
	}
	vec_clear(&files);
	return retired;
}

int app_folder_open_owned(int folder_fd, uint64_t id, uint32_t uid)
{
	struct stat status;
	AUTO_CLOSE int fd = open_ring(folder_fd, id, O_RDONLY, &status);
	return fd >= 0 && (status.st_uid == uid || status.st_uid == 0) ? take_fd(&fd) : -EPERM;
}

/* The program adds to each count atomically, so it cannot write an old value back. */
static void reset_spans(int fd)
{
	const struct app_histogram zeros = {0};
	const size_t kept = sizeof(zeros.span_id);
	for (size_t page = 0; page < HISTOGRAM_PAGES; page++) {
		size_t first = offsetof(struct app_control, histograms) + page * PAGE_BYTES +
			       sizeof(struct page_header);
		for (size_t i = 0; i < HISTOGRAMS_PER_PAGE; i++)
			if (pwrite(fd, &zeros, sizeof(zeros) - kept,
				   (off_t)(first + i * sizeof(zeros) + kept)) < 0)
				return;
	}
	(void)!pwrite(fd, &zeros, sizeof(uint64_t),
		      offsetof(struct app_control, main.spans_untracked));
}

void app_folder_reset_spans(int folder_fd)
{
	ring_files files = {0};
	app_folder_list(folder_fd, NULL, 0, &files);
	vec_each(file, &files) {
		struct stat status;
		AUTO_CLOSE int fd = open_ring(folder_fd, file->id, O_RDWR, &status);
		if (fd < 0 || (size_t)status.st_size < sizeof(struct app_ring_file))
			continue;
		reset_spans(fd);
		/* The time of an ended ring's file says when it ended, so it must not change. */
		futimens(fd, (struct timespec[]){status.st_atim, status.st_mtim});
	}
	vec_clear(&files);
}

static sigjmp_buf after_bus_error;

static void on_bus_error(int signal_number)
{
	(void)signal_number;
	siglongjmp(after_bus_error, 1);
}

static int visit_guarded(ring_visitor visit, void *context, const void *memory, size_t bytes,
			 struct error *err)
{
	if (sigsetjmp(after_bus_error, true))
		return fail(err, -EIO, "it shrank while it was read");
	return visit(context, memory, bytes, err);
}

int app_folder_visit(int folder_fd, const struct ring_file *file, ring_visitor visit, void *context,
		     struct error *err)
{
	struct stat status;
	AUTO_CLOSE int fd = open_ring(folder_fd, file->id, O_RDONLY, &status);
	if (fd < 0)
		return fail_code(err, fd, "it cannot be opened");
	size_t bytes = LESSER((size_t)status.st_size, file->bytes);
	if (status.st_uid != file->uid || !bytes)
		return fail(err, -ESTALE, "it was replaced while it was read");
	/* Reading the holes of a sparse file would spend our memory. */
	if ((size_t)status.st_blocks * 512 < bytes && is_in_memory(fd))
		return fail(err, -EBADMSG, "it is not a ring");
	void *memory = mmap(NULL, bytes, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0);
	if (memory == MAP_FAILED)
		return fail_errno(err, "it cannot be mapped");
	struct sigaction before;
	sigaction(SIGBUS, &(struct sigaction){.sa_handler = on_bus_error}, &before);
	int r = visit_guarded(visit, context, memory, bytes, err);
	sigaction(SIGBUS, &before, NULL);
	munmap(memory, bytes);
	return r;
}

struct reading {
	const struct ring_identity *identity;
	struct app_ring *ring;
};

static int read_ring(void *context, const void *memory, size_t bytes, struct error *err)
{
	const struct reading *reading = context;
	return app_ring_read(memory, bytes, reading->identity, reading->ring, err);
}

int app_folder_read(int folder_fd, const struct ring_file *file,
		    const struct ring_identity *identity, struct app_ring *ring, struct error *err)
{
	int r = app_folder_visit(folder_fd, file, read_ring, &(struct reading){identity, ring},
				 err);
	if (r < 0)
		app_ring_clear(ring);
	return r;
}
