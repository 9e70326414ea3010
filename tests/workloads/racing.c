/*
 * A real-time task keeps preempting an ordinary one on CPU 0, and both pass the same tracepoint.
 * Where BPF programs can be preempted, the kernel then skips some of the real-time task's runs.
 */
#include "common.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define PAUSE_US 500

static pid_t start_rival(void (*step)(void))
{
	pin(0);
	pid_t pid = (pid_t)MUST(fork());
	if (pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		for (;;)
			step();
	}
	return pid;
}

static void race(void (*rivals_step)(void), void (*own_step)(void), long count)
{
	pid_t rival = start_rival(rivals_step);
	MUST(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 10}));
	for (; count > 0; count--) {
		usleep(PAUSE_US + (useconds_t)(random() % PAUSE_US));
		own_step();
	}
	kill(rival, SIGKILL);
	MUST(waitpid(rival, NULL, 0));
}

static int do_nothing(void *unused)
{
	(void)unused;
	return 0;
}

/* The cheapest new task, so that the rival spends much of its time at the tracepoint. */
static void start_brief_thread(void)
{
	static char stack[16384] __attribute__((aligned(16)));
	MUST(clone(do_nothing, stack + sizeof(stack),
		   CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_VFORK,
		   NULL));
}

void in_child(void);
void in_child(void)
{
	__asm__ volatile("");
}

static void fork_child(void)
{
	pid_t pid = (pid_t)MUST(fork());
	if (pid == 0) {
		in_child();
		_exit(0);
	}
	MUST(waitpid(pid, NULL, 0));
}

/* forks COUNT: that many children call in_child(), once each. */
static void forks(char **argv)
{
	race(start_brief_thread, fork_child, number(argv[0]));
}

static long *rivals_renames;

static void rename_rival(void)
{
	prctl(PR_SET_NAME, "rival");
	++*rivals_renames;
}

static void rename_self(void)
{
	static long count;
	char name[16];
	snprintf(name, sizeof(name), "racer-%ld", count++);
	prctl(PR_SET_NAME, name);
}

/* renames COUNT: prints how often the two have renamed themselves. */
static void renames(char **argv)
{
	rivals_renames = (long *)MUST(mmap(NULL, sizeof(long), PROT_READ | PROT_WRITE,
					   MAP_SHARED | MAP_ANONYMOUS, -1, 0));
	race(rename_rival, rename_self, number(argv[0]));
	printf("%ld\n", *rivals_renames + number(argv[0]));
}

int main(int argc, char **argv)
{
	static const struct workload workloads[] = {{"forks", forks}, {"renames", renames}, {0}};
	return run_workload(workloads, argc, argv);
}
