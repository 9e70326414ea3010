/* Programs whose right recording is known by construction. Each prints what a test must know. */
#include "common.h"
#include "instructions.h"
#include "spin.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <linux/sched.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

DEFINE_SPIN(spin_left)
DEFINE_SPIN(spin_right)

/* Runs a function in a named process of its own, and returns its pid. */
static pid_t start_process(const char *name, void (*run)(void))
{
	pid_t pid = (pid_t)MUST(fork());
	if (pid == 0) {
		prctl(PR_SET_NAME, name);
		run();
		_exit(0);
	}
	return pid;
}

struct game {
	int there[2], back[2];
	long rounds;
};

static void *pong(void *argument)
{
	const struct game *game = argument;
	prctl(PR_SET_NAME, "pong");
	char ball;
	for (long i = 0; i < game->rounds; i++) {
		MUST(read(game->there[0], &ball, 1));
		MUST(write(game->back[1], &ball, 1));
	}
	return NULL;
}

static void play(char **argv, int as_threads)
{
	struct game game = {.rounds = number(argv[0])};
	pin(number(argv[1]));
	MUST(pipe(game.there));
	MUST(pipe(game.back));
	prctl(PR_SET_NAME, "ping");
	pthread_t thread = as_threads ? start_thread(pong, &game) : 0;
	if (!as_threads && MUST(fork()) == 0) {
		close(game.there[1]);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pong(&game);
		_exit(0);
	}
	char ball = 0;
	long long start_ns = clock_read_ns(CLOCK_MONOTONIC);
	for (long i = 0; i < game.rounds; i++) {
		MUST(write(game.there[1], &ball, 1));
		MUST(read(game.back[0], &ball, 1));
	}
	printf("%d %lld\n", getpid(), clock_read_ns(CLOCK_MONOTONIC) - start_ns);
	if (as_threads)
		pthread_join(thread, NULL);
	else
		wait(NULL);
}

/* pingpong ROUNDS CPU: two processes on one CPU. Prints the pid and the nanoseconds taken. */
static void pingpong(char **argv)
{
	play(argv, 0);
}

/* thread-pingpong ROUNDS CPU: the same with two threads. */
static void thread_pingpong(char **argv)
{
	play(argv, 1);
}

static void nap(void)
{
	for (int i = 0; i < 20; i++)
		usleep(1000);
}

static void nap_niced(void)
{
	MUST(setpriority(PRIO_PROCESS, 0, 7));
	nap();
}

static void nap_in_real_time(void)
{
	/* Some cgroups allow no real-time tasks, and then this is one more sleeper. */
	sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){10});
	nap();
}

static void hog(void)
{
	spin_left(60);
}

/* Like vfork(), this holds the parent in an uninterruptible wait. */
static void block(void)
{
	if (MUST(syscall(SYS_clone, CLONE_VFORK | SIGCHLD, 0, 0, 0, 0)) == 0) {
		nap();
		_exit(0);
	}
	wait(NULL);
}

static void stop(void)
{
	raise(SIGSTOP);
}

static void stop_traced(void)
{
	MUST(ptrace(PTRACE_TRACEME, 0, 0, 0));
	raise(SIGSTOP);
}

static void *do_nothing(void *argument)
{
	return argument;
}

static void *send_datagrams(void *argument)
{
	int fd = *(int *)argument;
	for (int i = 0; i < 10; i++) {
		usleep(3000);
		MUST(send(fd, "", 1, 0));
	}
	return NULL;
}

/* The loopback device delivers in a soft interrupt. */
static void receive_datagrams(void)
{
	struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof(address);
	int fd = (int)MUST(socket(AF_INET, SOCK_DGRAM, 0));
	MUST(bind(fd, (struct sockaddr *)&address, size));
	MUST(getsockname(fd, (struct sockaddr *)&address, &size));
	MUST(connect(fd, (struct sockaddr *)&address, size));
	pthread_t sender = start_thread(send_datagrams, &fd);
	for (int i = 0; i < 10; i++)
		MUST(recv(fd, &(char){0}, 1, 0));
	pthread_join(sender, NULL);
}

/* states: leaves the CPU in every way that a program can, and is woken in every way. */
static void states(char **argv)
{
	(void)argv;
	pin(0);
	start_process("hog", hog);
	start_process("hog", hog);
	start_process("sleeper", nap);
	start_process("niced", nap_niced);
	start_process("real-time", nap_in_real_time);
	start_process("blocked", block);
	start_process("receiver", receive_datagrams);
	pid_t stopped = start_process("stopped", stop),
	      traced = start_process("traced", stop_traced);
	MUST(waitpid(stopped, NULL, WUNTRACED));
	MUST(waitpid(traced, NULL, 0));
	nap();
	kill(stopped, SIGCONT);
	MUST(ptrace(PTRACE_DETACH, traced, 0, 0));
	pthread_join(start_thread(do_nothing, NULL), NULL);
	/* Long enough for them to be seen as zombies. */
	for (int i = 0; i < 10; i++)
		nap();
	while (wait(NULL) > 0)
		continue;
}

/* named NAME...: sleeps under each name. */
static void named(char **argv)
{
	for (; *argv; argv++) {
		prctl(PR_SET_NAME, *argv);
		nap();
	}
}

/* forks COUNT [PROGRAM ARGUMENT...]: one child after another, each named after its pid. */
static void forks(char **argv)
{
	for (long left = number(argv[0]); left > 0; left--) {
		if (MUST(fork()) == 0) {
			char name[16];
			snprintf(name, sizeof(name), "child-%d", getpid());
			prctl(PR_SET_NAME, name);
			_exit(argv[1] ? execv(argv[1], argv + 1) : 0);
		}
		wait(NULL);
	}
}

/* renames COUNT: floods the state channel, and ends as "renamed". */
static void renames(char **argv)
{
	for (long left = number(argv[0]); left > 0; left--)
		prctl(PR_SET_NAME, left % 2 ? "odd" : "even");
	prctl(PR_SET_NAME, "renamed");
}

/* same-pid MS PROGRAM...: runs each program under one pid, which it prints. */
static void same_pid(char **argv)
{
	pid_t pid = 0;
	for (char **program = argv + 1; *program; program++) {
		struct clone_args request = {.exit_signal = SIGCHLD,
					     .set_tid = pid ? (size_t)&pid : 0,
					     .set_tid_size = pid != 0};
		pid = (pid_t)MUST(syscall(SYS_clone3, &request, sizeof(request)));
		if (pid == 0)
			_exit(execl(*program, *program, argv[0], NULL));
		wait(NULL);
	}
	printf("%d\n", pid);
}

/* plugins MS PATH...: spins in each, and unloads it. Prints its address, start and end. */
static void plugins(char **argv)
{
	for (char **path = argv + 1; *path; path++) {
		void *plugin = dlopen(*path, RTLD_NOW);
		if (!plugin)
			errx(1, "%s", dlerror());
		void (*entry)(long) = (void (*)(long))dlsym(plugin, "plugin_entry");
		long long start_ns = clock_read_ns(CLOCK_MONOTONIC);
		entry(number(argv[0]));
		printf("%p %lld %lld\n", (void *)entry, start_ns, clock_read_ns(CLOCK_MONOTONIC));
		dlclose(plugin);
	}
}

static void *exec_program(void *argument)
{
	char **argv = argument;
	execv(argv[0], argv);
	err(1, "%s", argv[0]);
}

/* thread-exec PROGRAM ARGUMENT...: a thread other than the first calls exec. */
static void thread_exec(char **argv)
{
	pthread_join(start_thread(exec_program, argv), NULL);
}

static void *left_thread(void *ms)
{
	prctl(PR_SET_NAME, "left");
	spin_left((long)ms);
	return NULL;
}

static void *right_thread(void *ms)
{
	prctl(PR_SET_NAME, "right");
	spin_right((long)ms);
	return NULL;
}

/* two-threads MS CPU: "left" and "right" share a CPU, each in its own functions. */
static void two_threads(char **argv)
{
	pin(number(argv[1]));
	pthread_t left = start_thread(left_thread, (void *)number(argv[0]));
	pthread_join(start_thread(right_thread, (void *)number(argv[0])), NULL);
	pthread_join(left, NULL);
}

/* orphan MS: a grandchild that never calls exec spins after its parent has gone. */
static void orphan(char **argv)
{
	int alive[2];
	MUST(pipe(alive));
	if (MUST(fork()) == 0) {
		if (MUST(fork()) == 0) {
			setsid();
			prctl(PR_SET_NAME, "orphan");
			nap();
			spin_right(number(argv[0]));
		}
		_exit(0);
	}
	close(alive[1]);
	MUST(read(alive[0], &(char){0}, 1));
}

/* on-cue MS: says that it is ready, and spins once for each line of its input. */
static void on_cue(char **argv)
{
	char line[16];
	do {
		puts("ready");
		fflush(stdout);
	} while (fgets(line, sizeof(line), stdin) && (spin_left(number(argv[0])), 1));
}

static __attribute__((noinline)) void recurse(long depth, long ms)
{
	if (depth)
		recurse(depth - 1, ms);
	else
		spin_left(ms);
}

/* deep DEPTH MS */
static void deep(char **argv)
{
	recurse(number(argv[0]), number(argv[1]));
}

/* false-frame MS: spins with a frame pointer that leads to data, as code without them may. */
static void false_frame(char **argv)
{
	static const unsigned long data[2] = {0, 0x5ec2e75ec2e7};
	long long end_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + number(argv[0]) * 1000000;
	while (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
		spin_with_frame(data, 1000000);
}

/* mark NAME: sleeps under a name, and prints the wall time before and after. */
static void mark(char **argv)
{
	long long before_ns = clock_read_ns(CLOCK_REALTIME);
	named(argv);
	prctl(PR_SET_NAME, "marked");
	printf("%lld %lld\n", before_ns, clock_read_ns(CLOCK_REALTIME));
}

static jmp_buf way_out;

void descend(long depth, bool leaps);
void descend(long depth, bool leaps)
{
	if (depth > 1)
		descend(depth - 1, leaps);
	else if (leaps)
		longjmp(way_out, 1);
	else
		usleep(1000);
}

/* calls DEPTH: goes that deep three times, and leaves the second by longjmp(). */
static void calls(char **argv)
{
	descend(number(argv[0]), false);
	if (!setjmp(way_out))
		descend(number(argv[0]), true);
	descend(number(argv[0]), false);
}

static int wait_for_parents_end(void *unused)
{
	(void)unused;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pause();
}

/* The parent of a vfork() sleeps uninterruptibly, though it can be killed. */
static void vfork_forever(char **argv)
{
	static char stack[65536];
	(void)argv;
	MUST(clone(wait_for_parents_end, stack + sizeof(stack), CLONE_VFORK | SIGCHLD, NULL));
}

struct seat {
	sem_t turn, *next;
};

static void *pass_on(void *argument)
{
	for (struct seat *seat = argument; sem_wait(&seat->turn) == 0;)
		sem_post(seat->next);
	return NULL;
}

/*
 * crowd THREADS CPU: says that it is ready. For each line, passes a turn that many times through
 * all the threads, and prints the nanoseconds taken.
 */
static void crowd(char **argv)
{
	static struct seat seats[20000];
	long count = number(argv[0]);
	if (count > (long)(sizeof(seats) / sizeof(*seats)))
		errx(2, "too many threads");
	pin(number(argv[1]));
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 65536);
	pthread_setattr_default_np(&small);
	for (long i = 0; i < count; i++) {
		sem_init(&seats[i].turn, 0, 0);
		seats[i].next = &seats[(i + 1) % count].turn;
		if (i)
			start_thread(pass_on, &seats[i]);
	}
	puts("ready");
	for (char line[32]; fflush(stdout) == 0 && fgets(line, sizeof(line), stdin);) {
		long long start_ns = clock_read_ns(CLOCK_MONOTONIC);
		for (long laps = number(line); laps > 0; laps--) {
			sem_post(seats->next);
			sem_wait(&seats->turn);
		}
		printf("%lld\n", clock_read_ns(CLOCK_MONOTONIC) - start_ns);
	}
}

static void abort_now(char **argv)
{
	(void)argv;
	abort();
}

int main(int argc, char **argv)
{
	static const struct workload workloads[] = {
		{"calls", calls},
		{"vfork-forever", vfork_forever},
		{"abort", abort_now},
		{"pingpong", pingpong},
		{"thread-pingpong", thread_pingpong},
		{"states", states},
		{"named", named},
		{"forks", forks},
		{"renames", renames},
		{"same-pid", same_pid},
		{"plugins", plugins},
		{"thread-exec", thread_exec},
		{"two-threads", two_threads},
		{"orphan", orphan},
		{"on-cue", on_cue},
		{"deep", deep},
		{"false-frame", false_frame},
		{"mark", mark},
		{"crowd", crowd},
		{0},
	};
	return run_workload(workloads, argc, argv);
}
