/*
 * generated SEED: a stall through a chain of one to five waits of any kinds, across threads and
 * processes, while bystanders wake the waiters needlessly. It prints the truth as JSON.
 */
#include "loopback.h"
#include "planted.h"

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>

#define LINKS_MAX 5

/* A thread waits on it for the next one of the chain. It lies in shared memory. */
struct link {
	const struct link_kind *kind;
	sem_t is_ready, may_go, semaphore;
	pthread_mutex_t mutex;
	pthread_rwlock_t rwlock;
	pthread_cond_t condition;
	int ends[2]; /* the waiter's comes first */
	bool is_done, is_process;
	long timeout_ms, signal_ms, broadcast_ms;
	pid_t waiter_pid, waiter_tid;
};

struct link_kind {
	const char *name;
	void (*open)(struct link *link), (*hold)(struct link *link); /* either may be NULL */
	void (*wait)(struct link *link), (*release)(struct link *link);
};

static void open_pipe(struct link *link)
{
	MUST(pipe(link->ends));
}

#define PIPE_BYTES 4096

static void open_full_pipe(struct link *link)
{
	int ends[2];
	MUST(pipe(ends));
	MUST(fcntl(ends[1], F_SETPIPE_SZ, PIPE_BYTES));
	MUST(write(ends[1], (char[PIPE_BYTES]){0}, PIPE_BYTES));
	link->ends[0] = ends[1];
	link->ends[1] = ends[0];
}

static void open_unix(struct link *link)
{
	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, link->ends));
}

static void open_tcp(struct link *link)
{
	tcp_pair(link->ends);
}

static void open_file(struct link *link)
{
	char path[32];
	link->ends[0] = (int)MUST(memfd_create("lock", 0));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", link->ends[0]);
	link->ends[1] = (int)MUST(open(path, O_RDWR));
}

static void open_inheriting(struct link *link)
{
	pthread_mutexattr_t options;
	pthread_mutexattr_init(&options);
	pthread_mutexattr_setpshared(&options, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setprotocol(&options, PTHREAD_PRIO_INHERIT);
	pthread_mutex_init(&link->mutex, &options);
}

#define STEP(name, ...)                   \
	KEPT void name(struct link *link) \
	{                                 \
		__VA_ARGS__;              \
		AFTERWARDS();             \
	}
#define RETRIED(call) while ((call) < 0 && errno == EINTR)

STEP(lock_mutex, pthread_mutex_lock(&link->mutex))
STEP(unlock_mutex, pthread_mutex_unlock(&link->mutex))
STEP(lock_to_read, pthread_rwlock_rdlock(&link->rwlock))
STEP(lock_to_write, pthread_rwlock_wrlock(&link->rwlock))
STEP(unlock_rwlock, pthread_rwlock_unlock(&link->rwlock))
STEP(await_semaphore, await(&link->semaphore))
STEP(post_semaphore, sem_post(&link->semaphore))
STEP(await_byte, RETRIED(read(link->ends[0], &(char){0}, 1)))
STEP(await_room, RETRIED(write(link->ends[0], "x", 1)))
STEP(answer, send_byte(link->ends[1]))
STEP(make_room, MUST(read(link->ends[1], (char[PIPE_BYTES]){0}, PIPE_BYTES)))
STEP(poll_for_byte,
     while (poll(&(struct pollfd){link->ends[0], POLLIN}, 1, (int)link->timeout_ms) != 1))
STEP(hold_file, MUST(flock(link->ends[1], LOCK_EX)))
STEP(await_file, RETRIED(flock(link->ends[0], LOCK_EX)))
STEP(retry_file,
     while (flock(link->ends[0], LOCK_EX | LOCK_NB) < 0) usleep((useconds_t)link->timeout_ms * 300))
STEP(release_file, MUST(flock(link->ends[1], LOCK_UN)))
STEP(hold_range, MUST(fcntl(link->ends[1], F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK})))
STEP(await_range, RETRIED(fcntl(link->ends[0], F_OFD_SETLKW, &(struct flock){.l_type = F_RDLCK})))
STEP(release_range, MUST(fcntl(link->ends[1], F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK})))
STEP(announce, lock_mutex(link); link->is_done = true; unlock_mutex(link);
     pthread_cond_broadcast(&link->condition))
STEP(await_condition, lock_mutex(link);
     while (!link->is_done) pthread_cond_wait(&link->condition, &link->mutex))

KEPT void poll_condition(struct link *link)
{
	lock_mutex(link);
	while (!link->is_done) {
		long long until_ns = clock_read_ns(CLOCK_REALTIME) + link->timeout_ms * 1000000;
		struct timespec until = {until_ns / 1000000000, until_ns % 1000000000};
		pthread_cond_timedwait(&link->condition, &link->mutex, &until);
	}
}

static const struct link_kind link_kinds[] = {
	{"mutex", NULL, lock_mutex, lock_mutex, unlock_mutex},
	{"inheriting mutex", open_inheriting, lock_mutex, lock_mutex, unlock_mutex},
	{"writer", NULL, lock_to_write, lock_to_read, unlock_rwlock},
	{"reader", NULL, lock_to_read, lock_to_write, unlock_rwlock},
	{"semaphore", NULL, NULL, await_semaphore, post_semaphore},
	{"condition", NULL, NULL, await_condition, announce},
	{"timed condition", NULL, NULL, poll_condition, announce},
	{"pipe", open_pipe, NULL, await_byte, answer},
	{"full pipe", open_full_pipe, NULL, await_room, make_room},
	{"unix", open_unix, NULL, await_byte, answer},
	{"tcp", open_tcp, NULL, await_byte, answer},
	{"polled pipe", open_pipe, NULL, poll_for_byte, answer},
	{"polled tcp", open_tcp, NULL, poll_for_byte, answer},
	{"flock", open_file, hold_file, await_file, release_file},
	{"retried flock", open_file, hold_file, retry_file, release_file},
	{"range lock", open_file, hold_range, await_range, release_range},
};

static const struct ending {
	const char *kind, *function;
	void (*run)(void);
} endings[] = {
	{"running", "guilty_loop", guilty_loop},
	{"sleep", "guilty_sleep", guilty_sleep},
	{"sleep", "guilty_naps", guilty_naps},
};

static struct link *links;
static long link_count;
static const struct ending *ending;

static unsigned short seed[3];

static long choose(long count)
{
	return (nrand48(seed) >> 8) % count;
}

/* Neighbouring seeds of that generator would otherwise begin alike. */
static void set_seed(unsigned long long bits)
{
	for (int round = 0; round < 3; round++) {
		bits = (bits + 1) * 0x9e3779b97f4a7c15ULL;
		bits ^= bits >> 31;
	}
	memcpy(seed, &bits, sizeof(seed));
}

KEPT void wait_on(struct link *link)
{
	sem_post(&link->may_go);
	link->kind->wait(link);
	AFTERWARDS();
}

static void ignore(int signal_number)
{
	(void)signal_number;
}

static void *disturb(void *argument)
{
	struct link *link = argument;
	prctl(PR_SET_NAME, "bystander");
	await(&go);
	usleep((useconds_t)(link->signal_ms + link->broadcast_ms) * 1000);
	if (link->signal_ms)
		syscall(SYS_tgkill, link->waiter_pid, link->waiter_tid, SIGUSR1);
	else
		pthread_cond_broadcast(&link->condition);
	return NULL;
}

/* The thread for which the link's waiter waits. */
static void *hold_up(void *argument)
{
	struct link *link = argument, *next = link + 1 < links + link_count ? link + 1 : NULL;
	become(next ? "middle" : "culprit", next ? (next - links) % 2 : 1);
	if (next) {
		next->waiter_pid = getpid();
		next->waiter_tid = gettid();
	}
	if (link->kind->hold)
		link->kind->hold(link);
	sem_post(&link->is_ready);
	await(&link->may_go);
	if (next)
		wait_on(next);
	else
		ending->run();
	link->kind->release(link);
	usleep(20000);
	return NULL;
}

static void make_link(struct link *link)
{
	pthread_mutexattr_t mutex;
	pthread_rwlockattr_t rwlock;
	pthread_condattr_t condition;
	pthread_mutexattr_init(&mutex);
	pthread_rwlockattr_init(&rwlock);
	pthread_condattr_init(&condition);
	pthread_mutexattr_setpshared(&mutex, PTHREAD_PROCESS_SHARED);
	pthread_rwlockattr_setpshared(&rwlock, PTHREAD_PROCESS_SHARED);
	pthread_condattr_setpshared(&condition, PTHREAD_PROCESS_SHARED);
	pthread_mutex_init(&link->mutex, &mutex);
	pthread_rwlock_init(&link->rwlock, &rwlock);
	pthread_cond_init(&link->condition, &condition);
	sem_init(&link->is_ready, 1, 0);
	sem_init(&link->may_go, 1, 0);
	sem_init(&link->semaphore, 1, 0);
	link->kind = &link_kinds[choose(sizeof(link_kinds) / sizeof(*link_kinds))];
	link->is_process = choose(2);
	link->timeout_ms = 5 + choose(60);
	bool has_condition = link->kind->release == announce;
	if (choose(2))
		*(has_condition && choose(2) ? &link->broadcast_ms : &link->signal_ms) =
			stall_ms / 10 + choose(stall_ms * 8 / 10);
	if (link->kind->open)
		link->kind->open(link);
	printf("%s\"%s%s%s%s\"", link == links ? "" : ", ", link->kind->name,
	       link->is_process ? " to a process" : "", link->signal_ms ? ", signalled" : "",
	       link->broadcast_ms ? ", broadcast" : "");
}

static void wait_on_first(void)
{
	wait_on(links);
}

int main(int argc, char **argv)
{
	set_seed((unsigned long long)number(argc > 1 ? argv[1] : NULL));
	stall_ms = 200;
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL);
	links = mmap(NULL, LINKS_MAX * sizeof(*links), PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	link_count = 1 + choose(LINKS_MAX);
	ending = &endings[choose(sizeof(endings) / sizeof(*endings))];
	printf("{\"kind\": \"%s\", \"function\": \"%s\", \"links\": [", ending->kind,
	       ending->function);
	for (struct link *link = links; link < links + link_count; link++)
		make_link(link);
	printf("], \"pid\": %d}\n", getpid());
	fflush(stdout);
	links->waiter_pid = links->waiter_tid = getpid();
	for (struct link *link = links; link < links + link_count; link++) {
		if (link->is_process && !MUST(fork())) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			hold_up(link);
			_exit(0);
		}
	}
	set_the_scene();
	LOOKBACK_EVENT("ready");
	long disturbers = 0;
	for (struct link *link = links; link < links + link_count; link++) {
		if (!link->is_process)
			start_thread(hold_up, link);
		await(&link->is_ready);
		if (link->signal_ms || link->broadcast_ms) {
			start_thread(disturb, link);
			disturbers++;
		}
	}
	usleep((useconds_t)(10 + choose(30)) * 1000);
	while (disturbers--)
		sem_post(&go);
	request(wait_on_first);
	while (wait(NULL) > 0)
		continue;
}
