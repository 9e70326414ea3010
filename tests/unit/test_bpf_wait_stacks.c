/* Takes the stacks of real waiting threads. Needs root. */
#include "unit.h"

#include "capture.h"
#include "clocks.h"
#include "proc_task.h"
#include "raw_stacks.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Far more than a snapshot takes the stacks of. */
#define SLEEPERS 40
#define FIRST_SLEEPER_INNER_TID 2
#define PATIENCE_NS (20 * NS_PER_S)

static void *sleep_forever(void *unused)
{
	while (pause() < 0)
		continue;
	return NULL;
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

	AUTO_VALUE(raw_stacks_clear) struct raw_stacks stacks = {0};
	vec_each(ring, &contents->rings)
		if (ring->page_count && ring->pages->header.stream == STREAM_RAW_STACKS)
			assert_int_equal(raw_stacks_add(&stacks, ring->pages, ring->page_count), 0);
	uint32_t tid = proc_task_outer_tid(pid, FIRST_SLEEPER_INNER_TID);
	vec_each(stack, &stacks.all)
		if (stack->head.tid == tid && stack->head.since_ns)
			return true;
	return false;
}

static void test_a_thread_that_stalls_in_a_pid_namespace_has_its_stack_taken(void **state)
{
	uint32_t pid = start_sleepers_in_pid_namespace();
	uint64_t deadline_ns = monotonic_ns() + PATIENCE_NS;
	while (!proc_task_outer_tid(pid, SLEEPERS + 1) && monotonic_ns() < deadline_ns)
		sched_yield();
	struct capture_config config = {.scope = {.pids = {pid}, .pid_count = 1},
					.latency.on_crash = true};
	struct error err;
	AUTO(loop_free) struct loop *loop = NULL;
	AUTO(capture_free) struct capture *capture = NULL;
	assert_int_equal(loop_new(&loop, &err), 0);
	assert_int_equal(
		capture_start(&config, &(struct capture_setup){.loop = loop}, &capture, &err), 0);

	/* A wait must last a moment before it counts, and all of them should by the time we look.
	 */
	uint64_t counts_ns = monotonic_ns() + 50 * NS_PER_MS;
	while (monotonic_ns() < counts_ns)
		loop_step(loop, counts_ns);
	bool is_taken = false;
	while (!is_taken && monotonic_ns() < deadline_ns)
		is_taken = snapshot_has_stalled_stack(capture, pid);
	kill((pid_t)pid, SIGKILL);
	waitpid((pid_t)pid, NULL, 0);
	assert_true(is_taken);
}

int main(int argc, char **argv)
{
	if (argc > 1) {
		for (int i = 0; i < SLEEPERS; i++)
			pthread_create(&(pthread_t){0}, NULL, sleep_forever, NULL);
		sleep_forever(NULL);
	}
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_thread_that_stalls_in_a_pid_namespace_has_its_stack_taken),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
