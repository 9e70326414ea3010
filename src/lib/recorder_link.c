/*
 * Finds the recorder, makes the ring file, and sends it messages. No descriptor stays open, since
 * a program may close them all, and nothing waits.
 */
#include "recorder_link.h"

#include "clock.h"
#include "ring.h"
#include "settings.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define CHECK_INTERVAL_NS NS_PER_S
#define TRIGGER_INTERVAL_NS (100 * NS_PER_MS)

static void close_fd(long fd)
{
	if (fd >= 0)
		syscall(SYS_close, fd);
}

static long open_runtime_dir(void)
{
	return syscall(SYS_openat, AT_FDCWD, settings.runtime_dir,
		       O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static char *put_decimal(char *at, uint64_t value)
{
	uint64_t scale = 1;
	while (value / scale >= 10)
		scale *= 10;
	for (; scale; scale /= 10)
		*at++ = (char)('0' + value / scale % 10);
	return at;
}

static char *put_number(char *at, const char *key, uint64_t value)
{
	at = put_decimal(stpcpy(at, key), value);
	*at = '\0';
	return at + 1;
}

static char *put_ring_name(char *at, uint64_t file_id)
{
	for (int shift = 60; shift >= 0; shift -= 4)
		*at++ = "0123456789abcdef"[file_id >> shift & 15];
	return stpcpy(at, APP_RING_SUFFIX);
}

struct ring_path {
	char text[sizeof(APP_FOLDER_NAME) + APP_RING_NAME_BYTES];
};

static struct ring_path ring_path(uint64_t file_id)
{
	struct ring_path path;
	put_ring_name(stpcpy(path.text, APP_FOLDER_NAME "/"), file_id);
	return path;
}

static long connect_to_recorder(long dir_fd)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	bool fits = strlen(settings.runtime_dir) + sizeof("/" APP_SOCKET_NAME) <=
		    sizeof(address.sun_path);
	char *at = fits ? stpcpy(address.sun_path, settings.runtime_dir)
			: put_decimal(stpcpy(address.sun_path, "/proc/self/fd/"), (uint64_t)dir_fd);
	stpcpy(at, "/" APP_SOCKET_NAME);
	long fd = syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd >= 0 && syscall(SYS_connect, fd, &address, sizeof(address)) == 0)
		return fd;
	close_fd(fd);
	return -1;
}

static bool send_message(long fd, const char *start, const char *end)
{
	return fd >= 0 && syscall(SYS_sendto, fd, start, end - start, MSG_NOSIGNAL, NULL, 0) > 0;
}

/* Going past this limit would raise SIGXFSZ. */
static bool may_have_file_of(size_t bytes)
{
	struct rlimit limit;
	return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= bytes;
}

static void *map_private_to_us(size_t bytes, int flags, long fd)
{
	void *memory = (void *)syscall(SYS_mmap, NULL, bytes, PROT_READ | PROT_WRITE, flags, fd, 0);
	if (memory == MAP_FAILED)
		return NULL;
	/* A child must not use its parent's claims or file: it may even become another user. */
	syscall(SYS_madvise, memory, bytes, fd < 0 ? MADV_WIPEONFORK : MADV_DONTFORK);
	return memory;
}

/*
 * On persistent memory, a store into a block that the file system has yet to call written would
 * wait for the journal. So that is done once, here.
 */
static bool write_zeros(long fd, struct app_ring_file *file, size_t bytes)
{
	void *zeros = map_private_to_us(bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	bool is_written = zeros && syscall(SYS_write, fd, zeros, bytes) == (long)bytes &&
			  syscall(SYS_fsync, fd) == 0;
	if (zeros)
		syscall(SYS_munmap, zeros, bytes);
	syscall(is_written ? SYS_madvise : SYS_munmap, file, bytes, MADV_POPULATE_WRITE);
	return is_written;
}

/*
 * The mapping holds the file's lock, which tells the recorder that the program is alive. Every
 * block is allocated now, so that a full file system can never raise SIGBUS.
 */
static bool map_file(long dir_fd, struct ring *ring, size_t bytes)
{
	struct ring_path path = ring_path(ring->file_id);
	long fd =
		syscall(SYS_openat, dir_fd, path.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return false;
	if (syscall(SYS_flock, fd, LOCK_SH | LOCK_NB) == 0) {
		struct app_ring_file *lasting =
			map_private_to_us(bytes, MAP_SHARED_VALIDATE | MAP_SYNC, fd);
		ring->needs_flushing = lasting && syscall(SYS_faccessat, dir_fd,
							  APP_LASTING_CACHES_NAME, F_OK) < 0;
		if (lasting && write_zeros(fd, lasting, bytes))
			ring->file = lasting;
		else if (!lasting && syscall(SYS_fallocate, fd, 0, 0L, bytes) == 0)
			ring->file = map_private_to_us(bytes, MAP_SHARED, fd);
	}
	if (!ring->file)
		syscall(SYS_unlinkat, dir_fd, path.text, 0);
	close_fd(fd);
	return ring->file;
}

static bool attach(long dir_fd)
{
	uint32_t page_count = settings.event_pages;
	size_t file_bytes = sizeof(struct app_ring_file) + (size_t)page_count * PAGE_BYTES;
	size_t own_bytes = page_count * sizeof(struct claim) + sizeof(struct ring);
	struct claim *claims =
		may_have_file_of(file_bytes)
			? map_private_to_us(own_bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1)
			: NULL;
	if (!claims)
		return false;
	struct ring *ring = (struct ring *)(claims + page_count);
	*ring = (struct ring){
		.claims = claims, .page_count = page_count, .file_id = random_number()};
	if (!map_file(dir_fd, ring, file_bytes)) {
		syscall(SYS_munmap, claims, own_bytes);
		return false;
	}
	ring->control = &ring->file->control;
	ring->pages = ring->file->events;
	ring_switch(ring);
	return true;
}

static bool ring_is_in_place(long dir_fd)
{
	struct stat status;
	return process.ring->file &&
	       (fstatat((int)dir_fd, ring_path(process.ring->file_id).text, &status, 0) == 0 ||
		errno != ENOENT);
}

/* The program reads the thresholds itself, so that they hold from its very first span. */
static void read_thresholds(long dir_fd)
{
	struct app_control *control = process.ring->control;
	STORE(control->main.threshold_count, 0);
	long fd =
		syscall(SYS_openat, dir_fd, APP_THRESHOLDS_NAME, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	long bytes = fd < 0 ? 0
			    : syscall(SYS_read, fd, control->main.thresholds,
				      sizeof(control->main.thresholds));
	close_fd(fd);
	/* Pairs with the load in threshold_ns(). */
	STORE(control->main.threshold_count,
	      bytes > 0 ? (uint32_t)((size_t)bytes / sizeof(struct app_threshold)) : 0);
}

/* The kernel tells the recorder who connected, and so whose ring this is. */
static void greet(long dir_fd)
{
	struct stat socket;
	if (fstatat((int)dir_fd, APP_SOCKET_NAME, &socket, 0) < 0)
		return;
	uint64_t recorder = socket.st_ino ^ ((uint64_t)socket.st_mtim.tv_sec * NS_PER_S +
					     (uint64_t)socket.st_mtim.tv_nsec);
	bool in_place = ring_is_in_place(dir_fd);
	if (in_place && recorder == process.greeted_recorder)
		return;
	/* Connect before making a ring: without a live recorder, nobody would remove its file. */
	long fd = connect_to_recorder(dir_fd);
	if (fd < 0)
		return;
	char message[64];
	char *at = stpcpy(message, "command=no-ring") + 1;
	bool has_ring = in_place || attach(dir_fd);
	read_thresholds(dir_fd);
	if (has_ring)
		at = put_ring_name(stpcpy(stpcpy(message, "command=ring") + 1, "name="),
				   process.ring->file_id) +
		     1;
	if ((has_ring || recorder != process.greeted_recorder) && send_message(fd, message, at))
		process.greeted_recorder = recorder;
	close_fd(fd);
}

void link_check(uint64_t now_ns, bool forced)
{
	if ((!forced && now_ns < LOAD(process.next_attach_ns)) || LOAD(lookback_mode_) != MODE_ON ||
	    !SWAP_IF(process.attaching, 0, 1))
		return;
	STORE(process.next_attach_ns, now_ns + CHECK_INTERVAL_NS);
	long dir_fd = open_runtime_dir();
	if (dir_fd >= 0)
		greet(dir_fd);
	close_fd(dir_fd);
	STORE(process.attaching, 0);
}

void link_trigger(const char *reason, const struct slow_span *span)
{
	uint64_t now_ns = clock_read(), due_ns = LOAD(process.next_trigger_ns);
	if (now_ns < due_ns ||
	    !SWAP_IF(process.next_trigger_ns, due_ns, now_ns + TRIGGER_INTERVAL_NS)) {
		ADD(LOAD(process.ring)->control->main.triggers_suppressed, 1);
		return;
	}
	int saved_errno = errno;
	link_check(now_ns, true);
	char message[APP_STRING_MAX_BYTES + 128];
	char *at = stpcpy(stpcpy(message, "command=trigger") + 1, span ? "span=" : "reason=");
	at = mempcpy(at, reason, strnlen(reason, APP_STRING_MAX_BYTES));
	*at++ = '\0';
	if (span) {
		at = put_number(at, "tid=", span->tid);
		at = put_number(at, "start_ns=", span->start_ns);
		at = put_number(at, "duration_ns=", span->duration_ns);
	}
	long dir_fd = open_runtime_dir();
	long fd = dir_fd < 0 ? -1 : connect_to_recorder(dir_fd);
	send_message(fd, message, at);
	close_fd(fd);
	close_fd(dir_fd);
	errno = saved_errno;
}

/* A last look, for a recorder that has started since the previous one. */
__attribute__((destructor)) static void check_at_exit(void)
{
	if (!LOAD(process.epoch))
		return;
	int saved_errno = errno;
	link_check(clock_read(), true);
	STORE(LOAD(process.ring)->control->main.exited, 1);
	errno = saved_errno;
}
