/* One stall of each kind of cause. */
#include "planted.h"

#include <errno.h>
#include <poll.h>

static int questions[2];
static pthread_mutex_t second = PTHREAD_MUTEX_INITIALIZER;

static void busy(char **argv)
{
	(void)argv;
	request(guilty_loop);
}

static void take_real_time(void)
{
	MUST(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){10}));
}

static void *hog_on_cue(void *unused)
{
	become("culprit", 1);
	take_real_time();
	sem_post(&ready);
	await(&go);
	guilty_loop();
	return unused;
}

KEPT void innocent_work(void)
{
	sem_post(&go);
	burn(2000);
}

static void hog(char **argv)
{
	(void)argv;
	pthread_t thread = start_thread(hog_on_cue, NULL);
	await(&ready);
	pin(1);
	request(innocent_work);
	pthread_join(thread, NULL);
}

static bool first_thread_is_asleep(void)
{
	char text[128] = "";
	int fd = (int)MUST(open("/proc/self/stat", O_RDONLY));
	MUST(read(fd, text, sizeof(text) - 1));
	close(fd);
	return strstr(text, ") S ") != NULL;
}

static void *hog_once_victim_sleeps(void *unused)
{
	become("culprit", 1);
	take_real_time();
	sem_post(&ready);
	await(&go);
	while (!first_thread_is_asleep())
		usleep(1000);
	guilty_loop();
	guilty_loop();
	return unused;
}

KEPT void innocent_nap(void)
{
	sem_post(&go);
	usleep((useconds_t)stall_ms * 1000 / 2);
}

/* late-timer: the hog takes the victim's CPU while that is asleep. */
static void late_timer(char **argv)
{
	(void)argv;
	pthread_t thread = start_thread(hog_once_victim_sleeps, NULL);
	await(&ready);
	pin(1);
	request(innocent_nap);
	pthread_join(thread, NULL);
}

static int channel = -1;

/* stranger FIFO: the hog for `outside`, to be started outside the recorder's scope. */
static void stranger(char **argv)
{
	become("culprit", 1);
	take_real_time();
	receive_byte((int)MUST(open(argv[0], O_RDONLY)));
	guilty_loop();
}

KEPT void wake_stranger(void)
{
	send_byte(channel);
	burn(5000);
}

static void outside(char **argv)
{
	channel = (int)MUST(open(argv[0], O_WRONLY));
	usleep(50000);
	pin(1);
	request(wake_stranger);
}

static void join_cgroup(const char *path)
{
	int fd = (int)MUST(open(path, O_WRONLY));
	MUST(write(fd, "0", 1));
}

/* throttled FILE: joins a cgroup that has a CPU limit, by writing to its list of processes. */
static void throttled(char **argv)
{
	join_cgroup(argv[0]);
	request(guilty_loop);
}

static void wait_behind(void (*work)(void))
{
	pthread_t thread = start_thread(hold_first, work);
	await(&ready);
	request(take_first);
	pthread_join(thread, NULL);
}

static void mutex(char **argv)
{
	(void)argv;
	wait_behind(guilty_sleep);
}

static void inversion(char **argv)
{
	(void)argv;
	start_thread(hog_on_cue, NULL);
	await(&ready);
	wait_behind(innocent_work);
}

KEPT void ask_peer(void)
{
	send_byte(channel);
	receive_byte(channel);
	AFTERWARDS();
}

static void connect_over_loopback(int ends[2])
{
	struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof(address);
	int listener = (int)MUST(socket(AF_INET, SOCK_STREAM, 0));
	MUST(bind(listener, (struct sockaddr *)&address, size));
	MUST(listen(listener, 1));
	MUST(getsockname(listener, (struct sockaddr *)&address, &size));
	ends[0] = (int)MUST(socket(AF_INET, SOCK_STREAM, 0));
	MUST(connect(ends[0], (struct sockaddr *)&address, size));
	ends[1] = (int)MUST(accept(listener, NULL, NULL));
}

KEPT void ask_middle(void)
{
	send_byte(questions[1]);
	receive_byte(answers[0]);
	AFTERWARDS();
}

/* chain unix|tcp: the victim asks "middle" over pipes, which asks the culprit over a socket. */
static void chain(char **argv)
{
	int ends[2];
	if (strcmp(argv[0], "tcp") == 0)
		connect_over_loopback(ends);
	else
		MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	MUST(pipe(questions));
	MUST(pipe(answers));
	if (!MUST(fork())) {
		become("culprit", 1);
		send_byte(answers[1]);
		receive_byte(ends[1]);
		guilty_loop();
		send_byte(ends[1]);
		_exit(0);
	}
	if (!MUST(fork())) {
		become("middle", 0);
		channel = ends[0];
		send_byte(answers[1]);
		receive_byte(questions[0]);
		ask_peer();
		send_byte(answers[1]);
		_exit(0);
	}
	receive_byte(answers[0]);
	receive_byte(answers[0]);
	request(ask_middle);
	while (wait(NULL) > 0)
		continue;
}

KEPT void take_file_lock(void)
{
	MUST(flock(channel, LOCK_EX));
}

/* file-lock FILE */
static void file_lock(char **argv)
{
	MUST(pipe(answers));
	bool is_child = !MUST(fork());
	channel = (int)MUST(open(argv[0], O_RDWR | O_CREAT, 0600));
	if (is_child) {
		become("culprit", 1);
		MUST(flock(channel, LOCK_EX));
		send_byte(answers[1]);
		guilty_sleep();
		MUST(flock(channel, LOCK_UN));
		_exit(0);
	}
	receive_byte(answers[0]);
	request(take_file_lock);
	wait(NULL);
}

KEPT void guilty_sync(void)
{
	MUST(fsync(channel));
}

/* fsync FILE */
static void sync_file(char **argv)
{
	static char block[4096];
	channel = (int)MUST(open(argv[0], O_WRONLY | O_CREAT, 0600));
	MUST(write(channel, block, sizeof(block)));
	request(guilty_sync);
}

static uint64_t *memory;
static size_t memory_words;

KEPT void guilty_touch(void)
{
	for (size_t i = 0; i < memory_words; i += 64)
		memory[i] = i * 0x9e3779b97f4a7c15ULL;
}

/* reclaim FILE MEGABYTES: joins a cgroup that has a memory limit, and goes past it. */
static void reclaim(char **argv)
{
	join_cgroup(argv[0]);
	memory_words = (size_t)number(argv[1]) << 17;
	memory = (void *)MUST(mmap(NULL, 2 * memory_words * sizeof(*memory), PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	guilty_touch();
	memory += memory_words;
	request(guilty_touch);
}

/* swapped FILE FILE: joins a cgroup, and has its memory.reclaim empty the swap cache. */
static void swapped(char **argv)
{
	size_t size = 1 << 18;
	join_cgroup(argv[0]);
	memory_words = size / sizeof(*memory);
	memory = (void *)MUST(
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	guilty_touch();
	MUST(madvise(memory, size, MADV_PAGEOUT));
	int reclaim_file = (int)MUST(open(argv[1], O_WRONLY));
	for (unsigned char is_resident = 1; is_resident & 1;) {
		usleep(300000);
		if (write(reclaim_file, "1M", 2) < 0 && errno != EAGAIN)
			err(1, "%s", argv[1]);
		MUST(mincore(memory, 1, &is_resident));
	}
	request(guilty_touch);
}

KEPT void guilty_write(void)
{
	static char block[1 << 16];
	for (int i = 0; i < 32; i++)
		MUST(write(channel, block, sizeof(block)));
}

/* write FILE: 2 MiB, into the page cache. */
static void write_file(char **argv)
{
	channel = (int)MUST(open(argv[0], O_WRONLY | O_CREAT, 0600));
	request(guilty_write);
}

KEPT void guilty_stop(void)
{
	send_byte(questions[1]);
	burn(stall_ms * 1000 / 2);
}

static void stopped(char **argv)
{
	(void)argv;
	MUST(pipe(questions));
	if (!MUST(fork())) {
		become("stopper", 1);
		receive_byte(questions[0]);
		kill(getppid(), SIGSTOP);
		usleep((useconds_t)stall_ms * 1000);
		kill(getppid(), SIGCONT);
		_exit(0);
	}
	request(guilty_stop);
	wait(NULL);
}

KEPT void guilty_order(void)
{
	pthread_mutex_lock(&second);
	sem_post(&ready);
	pthread_mutex_lock(&first);
	AFTERWARDS();
}

static void *lock_backwards(void *unused)
{
	become("culprit", 1);
	guilty_order();
	return unused;
}

KEPT void take_second(void)
{
	pthread_mutex_lock(&second);
	AFTERWARDS();
}

static void deadlock(char **argv)
{
	(void)argv;
	pthread_mutex_lock(&first);
	start_thread(lock_backwards, NULL);
	await(&ready);
	request(take_second);
}

/* The module holds interrupts off for as long as it is told. */
static void *write_to_module(void *path)
{
	become("culprit", 1);
	int fd = (int)MUST(open(path, O_WRONLY));
	char text[24];
	int length = snprintf(text, sizeof(text), "%ld", stall_ms);
	sem_post(&ready);
	await(&go);
	MUST(write(fd, text, (size_t)length));
	sem_post(&ready);
	return NULL;
}

KEPT void innocent_naps(void)
{
	sem_post(&go);
	while (sem_trywait(&ready) < 0)
		usleep(1000);
}

/* irqoff PARAMETER */
static void irqoff(char **argv)
{
	pthread_t thread = start_thread(write_to_module, argv[0]);
	await(&ready);
	pin(1);
	request(innocent_naps);
	pthread_join(thread, NULL);
}

static void *keep_cpu_busy(void *unused)
{
	become("bystander", 0);
	MUST(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}));
	burn(10 * stall_ms * 1000);
	return unused;
}

/* Its stack does not show that only a timer can end this wait. */
KEPT void guilty_poll(void)
{
	poll(NULL, 0, (int)stall_ms);
	AFTERWARDS();
}

/* timer long|short|poll: each of its timers interrupts a bystander. */
static void timer(char **argv)
{
	start_thread(keep_cpu_busy, NULL);
	request(strcmp(argv[0], "long") == 0   ? guilty_sleep
		: strcmp(argv[0], "poll") == 0 ? guilty_poll
					       : guilty_naps);
}

static void stall_then_deadlock(char **argv)
{
	request(guilty_sleep);
	deadlock(argv);
}

static void do_nothing(void)
{
}

/* Between its requests it idles for longer than any threshold. */
static void quiet(char **argv)
{
	(void)argv;
	for (int i = 0; i < 3; i++) {
		request(do_nothing);
		usleep((useconds_t)stall_ms * 1000);
	}
}

KEPT void nap(void)
{
	usleep(20);
}

/* storm COUNT */
static void storm(char **argv)
{
	for (long i = number(argv[0]); i; i--)
		request(nap);
}

KEPT void guilty_fault(int *volatile nowhere)
{
	*nowhere = 1; // NOLINT(clang-analyzer-core.NullDereference)
}

static void leave_quietly(int signal_number)
{
	_exit(signal_number == SIGSEGV ? 0 : 1);
}

/* crash fault|abort|handled */
static void crash(char **argv)
{
	if (strcmp(argv[0], "handled") == 0)
		signal(SIGSEGV, leave_quietly);
	if (strcmp(argv[0], "abort") == 0)
		abort();
	guilty_fault(NULL);
}

int main(int argc, char **argv)
{
	static const struct workload workloads[] = {
		{"busy", busy},
		{"hog", hog},
		{"stranger", stranger},
		{"outside", outside},
		{"throttled", throttled},
		{"mutex", mutex},
		{"inversion", inversion},
		{"chain", chain},
		{"file-lock", file_lock},
		{"fsync", sync_file},
		{"reclaim", reclaim},
		{"swapped", swapped},
		{"write", write_file},
		{"stopped", stopped},
		{"deadlock", deadlock},
		{"irqoff", irqoff},
		{"timer", timer},
		{"late-deadlock", stall_then_deadlock},
		{"quiet", quiet},
		{"storm", storm},
		{"crash", crash},
		{"late-timer", late_timer},
		{0},
	};
	set_the_scene();
	return run_workload(workloads, argc, argv);
}
