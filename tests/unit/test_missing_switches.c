/* What the timeline says of a thread's time, if events are missing. */
#include "made_up_history.h"

static enum activity activity_at(struct history *history, uint32_t tid, unsigned ms)
{
	return segment_of(history->timeline, tid, ms).activity;
}

static void a_thread_that_a_cpus_first_switch_takes_off_was_running(void **state)
{
	HISTORY(history);
	sleep_at(&history, 800, 0, VICTIM);
	history_finish(&history);
	assert_int_equal(activity_at(&history, VICTIM, 500), ACTIVITY_RUNNING);
}

static void a_thread_whose_arrival_is_missing_was_not_running_all_along(void **state)
{
	HISTORY(history);
	switch_at(&history, 790, 0, IDLE, TASK_STATE_RUNNING, HOLDER);
	sleep_at(&history, 800, 0, VICTIM);
	history_finish(&history);
	assert_int_equal(activity_at(&history, VICTIM, 500), ACTIVITY_UNKNOWN);
	assert_int_equal(activity_at(&history, VICTIM, 900), ACTIVITY_SLEEPING);
}

static void a_thread_whose_wake_up_is_missing_did_not_wait_for_an_idle_cpu(void **state)
{
	HISTORY(history);
	switch_at(&history, 790, 0, IDLE, TASK_STATE_RUNNING, HOLDER);
	switch_at(&history, 800, 0, BYSTANDER, TASK_STATE_SLEEPING, VICTIM);
	history_finish(&history);
	assert_int_equal(activity_at(&history, VICTIM, 500), ACTIVITY_UNKNOWN);
	assert_int_equal(activity_at(&history, VICTIM, 900), ACTIVITY_RUNNING);
}

static void a_thread_did_wait_for_a_busy_cpu_whatever_another_cpu_lacks(void **state)
{
	HISTORY(history);
	switch_at(&history, 300, 1, IDLE, TASK_STATE_RUNNING, HOLDER);
	sleep_at(&history, 400, 1, BYSTANDER);
	switch_at(&history, 800, 0, CULPRIT, TASK_STATE_SLEEPING, VICTIM);
	history_finish(&history);
	assert_int_equal(activity_at(&history, VICTIM, 500), ACTIVITY_RUNNABLE);
}

/* The victim shows itself by getting the CPU, by leaving it, or by waking another thread. */
static void a_wait_without_a_wake_up_lasts_until_the_threads_next_cpu_was_last_idle(void **state)
{
	for (int way = 0; way < 3; way++) {
		HISTORY(history);
		sleep_at(&history, 200, 0, VICTIM);
		switch_at(&history, 600, 1, IDLE, TASK_STATE_RUNNING, HOLDER);
		if (way == 0)
			switch_at(&history, 800, 1, HOLDER, TASK_STATE_SLEEPING, VICTIM);
		else if (way == 1)
			sleep_at(&history, 800, 1, VICTIM);
		else
			wake_at(&history, 800, 1, VICTIM, WAKE_TASK, BYSTANDER);
		history_finish(&history);
		assert_int_equal(activity_at(&history, VICTIM, 599), ACTIVITY_SLEEPING);
		assert_int_equal(activity_at(&history, VICTIM, 600), ACTIVITY_UNKNOWN);
		assert_int_equal(activity_at(&history, VICTIM, 799), ACTIVITY_UNKNOWN);
	}
}

static void a_wait_without_a_wake_up_is_unknown_if_the_cpu_was_never_idle(void **state)
{
	HISTORY(history);
	switch_at(&history, 150, 0, IDLE, TASK_STATE_RUNNING, VICTIM);
	switch_at(&history, 200, 0, VICTIM, TASK_STATE_SLEEPING, HOLDER);
	switch_at(&history, 800, 0, HOLDER, TASK_STATE_SLEEPING, VICTIM);
	history_finish(&history);
	assert_int_equal(activity_at(&history, VICTIM, 201), ACTIVITY_UNKNOWN);
}

static void a_wait_without_a_wake_up_lasts_until_a_break_that_has_just_ended(void **state)
{
	for (unsigned ms = 805; ms <= 900; ms += 95) {
		HISTORY(history);
		switch_at(&history, 150, 0, IDLE, TASK_STATE_RUNNING, VICTIM);
		switch_at(&history, 200, 0, VICTIM, TASK_STATE_SLEEPING, HOLDER);
		switch_at(&history, 790, 0, HOLDER, TASK_STATE_PREEMPTED, CULPRIT);
		wake_at(&history, 800, 0, HOLDER, WAKE_TASK, BYSTANDER);
		switch_at(&history, ms, 0, HOLDER, TASK_STATE_SLEEPING, VICTIM);
		history_finish(&history);
		assert_int_equal(activity_at(&history, VICTIM, 789),
				 ms == 805 ? ACTIVITY_SLEEPING : ACTIVITY_UNKNOWN);
		assert_int_equal(activity_at(&history, VICTIM, 790), ACTIVITY_UNKNOWN);
	}
}

/* The victim shows itself by leaving the CPU, or by waking another thread. */
static void a_wait_for_a_cpu_without_its_switch_lasts_until_the_break(void **state)
{
	for (int way = 0; way < 2; way++) {
		HISTORY(history);
		switch_at(&history, 150, 1, VICTIM, TASK_STATE_SLEEPING, CULPRIT);
		wake_at(&history, 200, 1, CULPRIT, WAKE_TIMER, VICTIM);
		switch_at(&history, 790, 1, CULPRIT, TASK_STATE_SLEEPING, HOLDER);
		if (way == 0)
			sleep_at(&history, 800, 1, VICTIM);
		else
			wake_at(&history, 800, 1, VICTIM, WAKE_TASK, BYSTANDER);
		history_finish(&history);
		struct segment wait = segment_of(history.timeline, VICTIM, 200);
		assert_int_equal(wait.activity, ACTIVITY_RUNNABLE);
		assert_int_equal(wait.cpu, 1);
		assert_int_equal(wait.time.end_ns, MS(790));
		assert_int_equal(activity_at(&history, VICTIM, 799), ACTIVITY_UNKNOWN);
	}
}

static void a_wait_for_a_cpu_without_its_switch_is_unknown_if_it_was_woken_again(void **state)
{
	HISTORY(history);
	switch_at(&history, 150, 1, VICTIM, TASK_STATE_PREEMPTED, CULPRIT);
	wake_at(&history, 600, 1, CULPRIT, WAKE_TIMER, VICTIM);
	switch_at(&history, 790, 1, CULPRIT, TASK_STATE_SLEEPING, HOLDER);
	sleep_at(&history, 800, 1, VICTIM);
	history_finish(&history);
	assert_int_equal(activity_at(&history, VICTIM, 200), ACTIVITY_UNKNOWN);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_thread_that_a_cpus_first_switch_takes_off_was_running),
		cmocka_unit_test(a_thread_whose_arrival_is_missing_was_not_running_all_along),
		cmocka_unit_test(a_thread_whose_wake_up_is_missing_did_not_wait_for_an_idle_cpu),
		cmocka_unit_test(a_thread_did_wait_for_a_busy_cpu_whatever_another_cpu_lacks),
		cmocka_unit_test(
			a_wait_without_a_wake_up_lasts_until_the_threads_next_cpu_was_last_idle),
		cmocka_unit_test(a_wait_without_a_wake_up_is_unknown_if_the_cpu_was_never_idle),
		cmocka_unit_test(a_wait_without_a_wake_up_lasts_until_a_break_that_has_just_ended),
		cmocka_unit_test(a_wait_for_a_cpu_without_its_switch_lasts_until_the_break),
		cmocka_unit_test(
			a_wait_for_a_cpu_without_its_switch_is_unknown_if_it_was_woken_again),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
