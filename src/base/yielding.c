#include "yielding.h"

#include "clocks.h"
#include "fileio.h"

#include <linux/ioprio.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define CHECK_INTERVAL_NS (10 * NS_PER_MS)
#define STARVED_BELOW_NS (CHECK_INTERVAL_NS / 8)
#define GUARD_STACK_BYTES (256 * KIB)

static bool has_begun;
static sem_t guard_has_started;

static bool main_thread_is_runnable(void)
{
	char text[128];
	const char *name_end = read_text(AT_FDCWD, "/proc/self/stat", text, sizeof(text)) > 0
				       ? strrchr(text, ')')
				       : NULL;
	return !name_end || strncmp(name_end, ") R", 3) == 0;
}

/* A busy machine must not starve the snapshot that explains it. */
static void *guard(void *unused)
{
	/* If the main thread did this itself, it might come after the rescue. */
	sched_setscheduler(getpid(), SCHED_IDLE, &(struct sched_param){0});
	sem_post(&guard_has_started);
	for (bool was_runnable = true;;) {
		uint64_t before_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
		nanosleep(&(struct timespec){.tv_nsec = CHECK_INTERVAL_NS}, NULL);
		bool has_run = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - before_ns >= STARVED_BELOW_NS;
		bool is_runnable = has_run || main_thread_is_runnable();
		if (!has_run && is_runnable && was_runnable)
			break;
		was_runnable = is_runnable;
	}
	yielding_end(getpid());
	/* A thread that ends takes locks, which a fork at that moment would inherit. */
	while (pause() < 0)
		continue;
	return unused;
}

/*
 * The scheduler from before EEVDF would hold an idle task's time against it for seconds afterwards.
 * But it lets a waking server take the CPU anyway. Only its successor reports a time slice.
 */
static bool scheduler_has_slices(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		uint32_t nice, priority;
		uint64_t slice_ns, deadline_ns, period_ns;
	} attributes = {0};
	syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0);
	return attributes.policy == SCHED_OTHER && attributes.slice_ns;
}

/* That takes the same right as to raise its priority. */
static bool may_come_back(void)
{
	int nice = getpriority(PRIO_PROCESS, 0);
	return setpriority(PRIO_PROCESS, 0, nice - 1) == 0 &&
	       setpriority(PRIO_PROCESS, 0, nice) == 0;
}

/* Unless that is set, it follows the CPU's, and the stall may be a busy disk. */
static bool keep_disk_priority(void)
{
	long priority = syscall(SYS_ioprio_get, IOPRIO_WHO_PROCESS, 0);
	if (priority >> IOPRIO_CLASS_SHIFT == IOPRIO_CLASS_NONE)
		priority = IOPRIO_CLASS_BE << IOPRIO_CLASS_SHIFT | IOPRIO_NORM;
	return syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, priority) == 0;
}

static bool start_guard(void)
{
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, GUARD_STACK_BYTES);
	sem_init(&guard_has_started, 0, 0);
	bool is_made = pthread_create(&(pthread_t){0}, &attributes, guard, NULL) == 0;
	pthread_attr_destroy(&attributes);
	return is_made && TEMP_FAILURE_RETRY(sem_wait(&guard_has_started)) == 0;
}

void yielding_begin(void)
{
	has_begun =
		scheduler_has_slices() && may_come_back() && keep_disk_priority() && start_guard();
}

bool is_yielding(void)
{
	return has_begun && sched_getscheduler(0) == SCHED_IDLE;
}

void yielding_end(pid_t pid)
{
	sched_setscheduler(pid, SCHED_OTHER, &(struct sched_param){0});
}
