/* Takes the stacks of real waiting threads. Needs root. */
#include "unit.h"

#include "capture.h"
#include "clocks.h"
#include "proc_task.h"
#include "raw_stacks.h"
#include "source.h"
#include "thread_look.h"
#include "wait_stacks.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Far more than a snapshot takes the stacks of. */
#define SLEEPERS 40
#define FIRST_SLEEPER_INNER_TID 2
#define OWNER_INNER_TID 3
#define PATIENCE_NS (20 * NS_PER_S)

static sem_t is_locked;

static void *sleep_forever(void *unused)
{
	while (pause() < 0)
		continue;
	return NULL;
}

static void *lock_and_sleep(void *unused)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	pthread_mutex_lock(&mutex);
	sem_post(&is_locked);
	return sleep_forever(NULL);
}

/* The second sleeper owns a mutex, for which the last one waits. Nothing leads to the first. */
static void be_sleepers(void)
{
	sem_init(&is_locked, 0, 0);
	pthread_create(&(pthread_t){0}, NULL, sleep_forever, NULL);
	pthread_create(&(pthread_t){0}, NULL, lock_and_sleep, NULL);
	sem_wait(&is_locked);
	for (int i = 3; i < SLEEPERS; i++)
		pthread_create(&(pthread_t){0}, NULL, sleep_forever, NULL);
	pthread_create(&(pthread_t){0}, NULL, lock_and_sleep, NULL);
	sleep_forever(NULL);
}

/* It runs this program anew, since a recorder takes its own forks for its workers. */
static uint32_t start_sleepers_in_pid_namespace(void)
{
	long pid = syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0);
	if (pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		execl("/proc/self/exe", "sleepers", "sleep", NULL);
		_exit(1);
	}
	assert_true(pid > 0);
	return (uint32_t)pid;
}

/* The sleepers, and a recorder that has them for its scope. */
struct sleepers {
	uint32_t pid;
	struct loop *loop;
	struct capture *capture;
};

static struct sleepers sleepers_start(void)
{
	struct sleepers all = {.pid = start_sleepers_in_pid_namespace()};
	uint64_t deadline_ns = monotonic_ns() + PATIENCE_NS;
	while (!proc_task_outer_tid(all.pid, SLEEPERS + 1) && monotonic_ns() < deadline_ns)
		sched_yield();
	/* The recorder keeps a pointer to it. */
	static struct capture_config config;
	config = (struct capture_config){.scope = {.pids = {all.pid}, .pid_count = 1},
					 .latency.on_crash = true};
	struct error err;
	assert_int_equal(loop_new(&all.loop, &err), 0);
	assert_int_equal(capture_start(&config, &(struct capture_setup){.loop = all.loop},
				       &all.capture, &err),
			 0);

	/* A wait counts only after a moment, and all of them should by the time we look. */
	uint64_t counts_ns = monotonic_ns() + 50 * NS_PER_MS;
	while (monotonic_ns() < counts_ns)
		loop_step(all.loop, counts_ns);
	return all;
}

static void sleepers_stop(struct sleepers *all)
{
	kill((pid_t)all->pid, SIGKILL);
	waitpid((pid_t)all->pid, NULL, 0);
	capture_free(all->capture);
	loop_free(all->loop);
}

static bool has_stack_of(const struct contents *contents, uint32_t tid)
{
	AUTO_VALUE(raw_stacks_clear) struct raw_stacks stacks = {0};
	vec_each(ring, &contents->rings)
		if (ring->page_count && ring->pages->header.stream == STREAM_RAW_STACKS)
			assert_int_equal(raw_stacks_add(&stacks, ring->pages, ring->page_count), 0);
	vec_each(stack, &stacks.all)
		if (stack->head.tid == tid && stack->head.since_ns)
			return true;
	return false;
}

/* The stall begins now, so by their times alone the latest sleepers would be chosen. */
static bool snapshot_has_stalled_stack(struct capture *capture, uint32_t pid)
{
	struct error err;
	AUTO_VALUE(capture_snapshot_clear) struct capture_snapshot snapshot;
	struct contents *contents = &snapshot.contents;
	assert_int_equal(capture_snapshot_begin(capture, true, &snapshot, &err), 0);
	contents->has_inner_tid = contents->summary.has_stall = true;
	contents->summary.stall = (struct stall){.kind = LATENCY_SPAN,
						 .pid = pid,
						 .tid = FIRST_SLEEPER_INNER_TID,
						 .start_ns = monotonic_ns()};
	assert_int_equal(capture_snapshot_gather(&snapshot, &err), 0);
	return has_stack_of(contents, proc_task_outer_tid(pid, FIRST_SLEEPER_INNER_TID));
}

static void test_a_thread_that_stalls_in_a_pid_namespace_has_its_stack_taken(void **state)
{
	AUTO_VALUE(sleepers_stop) struct sleepers sleepers = sleepers_start();
	uint64_t deadline_ns = monotonic_ns() + PATIENCE_NS;
	bool is_taken = false;
	while (!is_taken && monotonic_ns() < deadline_ns)
		is_taken = snapshot_has_stalled_stack(sleepers.capture, sleepers.pid);
	assert_true(is_taken);
}

/* What the next look at one thread finds, in place of the truth. */
static struct {
	uint32_t tid;
	bool fails; /* otherwise, the thread has yet to leave its CPU */
} spoiled_look;

bool __real_look_at_thread(const struct latency *latency, uint32_t tid, struct thread_look *ret);
bool __wrap_look_at_thread(const struct latency *latency, uint32_t tid, struct thread_look *ret);

bool __wrap_look_at_thread(const struct latency *latency, uint32_t tid, struct thread_look *ret)
{
	bool exists = __real_look_at_thread(latency, tid, ret);
	if (tid != spoiled_look.tid)
		return exists;
	spoiled_look.tid = 0;
	ret->report.is_on_cpu = !spoiled_look.fails;
	return !spoiled_look.fails;
}

static bool ring_has_stack_of(const struct worker_ring *ring, uint32_t tid)
{
	struct ring_view view = worker_ring_view(ring);
	AUTO_VALUE(contents_clear) struct contents contents = {0};
	assert_int_equal(
		contents_copy_rings(&contents, &(ring_views){.items = &view, .count = 1}, NULL), 0);
	return has_stack_of(&contents, tid);
}

/* Makes one request, and then repeats the other until this sleeper's stack is there. */
static bool takes_sleeper(const struct sleepers *sleepers, uint32_t inner_tid,
			  struct stack_request first, struct stack_request later)
{
	struct stall stall = {.pid = sleepers->pid,
			      .tid = proc_task_outer_tid(sleepers->pid, inner_tid)};
	/* This puts it before all other threads. */
	first.stall = later.stall = &stall;
	AUTO(worker_ring_free) struct worker_ring *ring = worker_ring_new(STREAM_RAW_STACKS, 1024);
	AUTO_VALUE(stack_taker_clear)
	struct stack_taker taker = {.latency = capture_sources(sleepers->capture)->latency,
				    .ring = ring};
	take_wait_stacks(&taker, &first);
	uint64_t deadline_ns = monotonic_ns() + PATIENCE_NS;
	while (!ring_has_stack_of(ring, stall.tid) && monotonic_ns() < deadline_ns) {
		usleep(1000);
		take_wait_stacks(&taker, &later);
	}
	return ring_has_stack_of(ring, stall.tid);
}

static void test_a_wait_is_looked_at_again_if_the_first_look_was_of_no_use(void **state)
{
	AUTO_VALUE(sleepers_stop) struct sleepers sleepers = sleepers_start();
	struct stack_request one = {.most = 1};
	for (int fails = 0; fails < 2; fails++) {
		spoiled_look.tid = proc_task_outer_tid(sleepers.pid, FIRST_SLEEPER_INNER_TID);
		spoiled_look.fails = fails;
		assert_true(takes_sleeper(&sleepers, FIRST_SLEEPER_INNER_TID, one, one));
		assert_int_equal(spoiled_look.tid, 0);
	}
}

static void test_a_locks_owner_is_taken_although_it_had_been_passed_over(void **state)
{
	AUTO_VALUE(sleepers_stop) struct sleepers sleepers = sleepers_start();
	struct stack_request only_it = {.most_searched = 1}, all = {.most_searched = 2 * SLEEPERS};
	assert_true(takes_sleeper(&sleepers, OWNER_INNER_TID, all, all));
	assert_true(takes_sleeper(&sleepers, OWNER_INNER_TID, only_it, all));
}

int main(int argc, char **argv)
{
	if (argc > 1)
		be_sleepers();
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_thread_that_stalls_in_a_pid_namespace_has_its_stack_taken),
		cmocka_unit_test(test_a_wait_is_looked_at_again_if_the_first_look_was_of_no_use),
		cmocka_unit_test(test_a_locks_owner_is_taken_although_it_had_been_passed_over),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
