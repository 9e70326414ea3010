/* Threads that preempt each other at any instruction, also within the recorder's programs. */
#include "common.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

#define ORDINARY_THREADS 3

static _Thread_local long own_calls;
static long calls;
static bool is_over;

void timed(void);

void timed(void)
{
	own_calls++;
}

static void become_real_time(void)
{
	MUST(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}));
}

static void *call_until_over(void *unused)
{
	while (!__atomic_load_n(&is_over, __ATOMIC_RELAXED))
		timed();
	__atomic_fetch_add(&calls, own_calls, __ATOMIC_RELAXED);
	return unused;
}

/*
 * calls ROUNDS BURST: ordinary threads call timed() without pause. ROUNDS times, a real-time thread
 * on their CPU wakes and makes BURST calls. Prints how many calls there were in all.
 */
static void call_on_one_cpu(char **argv)
{
	long rounds = number(argv[0]), burst = number(argv[1]);
	pin(0);
	pthread_t threads[ORDINARY_THREADS];
	for (int i = 0; i < ORDINARY_THREADS; i++)
		threads[i] = start_thread(call_until_over, NULL);
	become_real_time();
	for (long round = 0; round < rounds; round++) {
		usleep(500 + round * 37 % 500);
		for (long i = 0; i < burst; i++)
			timed();
	}
	__atomic_store_n(&is_over, true, __ATOMIC_RELAXED);
	for (int i = 0; i < ORDINARY_THREADS; i++)
		pthread_join(threads[i], NULL);
	printf("%ld\n", calls + own_calls);
}

static struct bpf_prog_info program_info(int fd)
{
	struct bpf_prog_info info = {0};
	union bpf_attr request;
	memset(&request, 0, sizeof(request));
	request.info.bpf_fd = (uint32_t)fd;
	request.info.info_len = sizeof(info);
	request.info.info = (uintptr_t)&info;
	MUST(syscall(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &request, sizeof(request)));
	return info;
}

/* The last that was loaded of those with that name, as far as the kernel keeps it. */
static int open_program(const char *name)
{
	int found = -1;
	union bpf_attr next, wanted;
	memset(&next, 0, sizeof(next));
	memset(&wanted, 0, sizeof(wanted));
	while (syscall(SYS_bpf, BPF_PROG_GET_NEXT_ID, &next, sizeof(next)) == 0) {
		wanted.prog_id = next.start_id = next.next_id;
		next.next_id = 0;
		int fd = (int)syscall(SYS_bpf, BPF_PROG_GET_FD_BY_ID, &wanted, sizeof(wanted));
		if (fd >= 0 && strncmp(program_info(fd).name, name, BPF_OBJ_NAME_LEN - 1) == 0)
			found = fd;
	}
	if (found < 0)
		errx(1, "there is no program %s", name);
	return found;
}

/* Something that a thread does over and over. */
struct activity {
	void (*act)(int fd);
	int fd;
};

static void *act_until_over(void *argument)
{
	const struct activity *activity = argument;
	while (!__atomic_load_n(&is_over, __ATOMIC_RELAXED))
		activity->act(activity->fd);
	return NULL;
}

/*
 * An ordinary thread acts on one file, and a real-time thread on its CPU acts on another, until the
 * kernel has skipped a run of the program for the second. Then all is quiet for long enough that a
 * wait which still seems open would trigger.
 */
static void skip_run(const char *program, void (*act)(int fd), int ordinary_fd, int real_time_fd)
{
	int fd = open_program(program);
	pin(0);
	struct activity ordinary = {.act = act, .fd = ordinary_fd};
	pthread_t thread = start_thread(act_until_over, &ordinary);
	become_real_time();
	for (uint64_t before = 0, after = 0; after == before;) {
		usleep(1000 + (unsigned)random() % 2000);
		before = program_info(fd).recursion_misses;
		act(real_time_fd);
		after = program_info(fd).recursion_misses;
	}
	__atomic_store_n(&is_over, true, __ATOMIC_RELAXED);
	sleep(3);
	pthread_join(thread, NULL);
}

static void read_block(int fd)
{
	_Alignas(4096) char block[4096];
	MUST(pread(fd, block, sizeof(block), 0));
}

/* skip-io INLINE TIMED: the second device completes in an interrupt, and the first without one. */
static void skip_io(char **argv)
{
	skip_run("lb_io_complete", read_block, (int)MUST(open(argv[0], O_RDONLY | O_DIRECT)),
		 (int)MUST(open(argv[1], O_RDONLY | O_DIRECT)));
}

/* It fails if there is nothing to reclaim, but only after it has tried. */
static void reclaim(int fd)
{
	if (write(fd, "4096", 4) < 0 && errno != EAGAIN)
		err(1, "memory.reclaim");
}

/* skip-reclaim FILE: that is a cgroup's memory.reclaim. */
static void skip_reclaim(char **argv)
{
	skip_run("lb_reclaim_cgroup_end", reclaim, (int)MUST(open(argv[0], O_WRONLY)),
		 (int)MUST(open(argv[0], O_WRONLY)));
}

static void *exec_command(void *argv)
{
	char tid[16];
	snprintf(tid, sizeof(tid), "%d", gettid());
	setenv("OLD_TID", tid, 1);
	execvp(*(char **)argv, argv);
	err(1, "exec");
}

/* exec COMMAND...: from a thread that is not the leader, whose id is left in $OLD_TID. */
static void exec_from_thread(char **argv)
{
	pthread_join(start_thread(exec_command, argv), NULL);
}

int main(int argc, char **argv)
{
	static const struct workload workloads[] = {
		{.name = "calls", .run = call_on_one_cpu},
		{.name = "skip-io", .run = skip_io},
		{.name = "skip-reclaim", .run = skip_reclaim},
		{.name = "exec", .run = exec_from_thread},
		{0},
	};
	return run_workload(workloads, argc, argv);
}
