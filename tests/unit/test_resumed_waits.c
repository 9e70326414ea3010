/* Waits that follow each other at one place, in made-up histories. */
#include "made_up_history.h"

#include "cause_tree.h"

/* One wait of the victim. `place_since_ms` is what its event says, or 0 if it has no event. */
struct made_up_wait {
	unsigned from_ms, to_ms;
	uint32_t waker; /* IDLE for a timer, and ID_UNKNOWN if the wake-up is missing */
	unsigned place_since_ms;
};

#define WAITS(...) ((const struct made_up_wait[]){__VA_ARGS__, {0}})

static void add_wait(struct history *history, uint32_t tid, uint32_t cpu, struct made_up_wait wait)
{
	sleep_at(history, wait.from_ms, cpu, tid);
	if (wait.waker != ID_UNKNOWN)
		wake_at(history, wait.to_ms, 7, wait.waker, wait.waker ? WAKE_TASK : WAKE_TIMER,
			tid);
	switch_at(history, wait.to_ms, cpu, IDLE, TASK_STATE_RUNNING, tid);
	if (wait.place_since_ms)
		measure(history, wait.from_ms, wait.to_ms, cpu,
			(struct occurrence){.kind = LATENCY_SLEEP,
					    .tid = tid,
					    .key = MS(wait.from_ms - wait.place_since_ms)},
			FUNCTIONS("futex_wait"));
}

static void add_waits(struct history *history, const struct made_up_wait *waits)
{
	switch_at(history, 110, 1, IDLE, TASK_STATE_RUNNING, CULPRIT);
	switch_at(history, 110, 2, IDLE, TASK_STATE_RUNNING, BYSTANDER);
	for (; waits->to_ms; waits++)
		add_wait(history, VICTIM, 0, *waits);
}

/* The milliseconds of the stall that have this cause in this thread. */
static uint64_t ms_of(const struct evidence *evidence, struct stall stall, uint32_t tid,
		      const struct cause_type *cause)
{
	AUTO_VALUE(attribution_clear) struct attribution result = {0};
	assert_true(attribute(&result, evidence, &stall, SUBJECT_THREAD));
	uint64_t ns = 0;
	vec_each(share, &result.shares)
		if (share->claim.cause == cause &&
		    result.shares.items[share->parent].claim.other_tid == tid)
			ns += share->ns;
	return ns / MS(1);
}

static void test_waits_at_one_place_are_all_for_whoever_ends_the_last(void **unused)
{
	const struct {
		const struct made_up_wait *waits;
		uint64_t culprit_ms, bystander_ms, sleep_ms;
	} cases[] = {
		/* A timeout, several, and a needless wake-up. */
		{WAITS({200, 500, IDLE, 200}, {500, 600, CULPRIT, 200}), 400, 0, 0},
		{WAITS({200, 300, IDLE}, {300, 595, IDLE}, {595, 600, CULPRIT, 200}), 400, 0, 0},
		{WAITS({200, 500, BYSTANDER, 200}, {500, 600, CULPRIT, 200}), 400, 0, 0},
		/* The first wait is somewhere else, or nothing says where. */
		{WAITS({200, 300, IDLE}, {300, 500, IDLE}, {500, 600, CULPRIT, 300}), 300, 0, 100},
		{WAITS({200, 500, IDLE, 200}, {500, 600, CULPRIT, 500}), 100, 0, 300},
		{WAITS({200, 500, IDLE, 200}, {500, 600, CULPRIT}), 100, 0, 300},
		{WAITS({200, 500, BYSTANDER, 200}, {500, 600, CULPRIT, 500}), 100, 300, 0},
		/* It works in between. */
		{WAITS({200, 300, IDLE, 200}, {500, 600, CULPRIT, 200}), 100, 0, 100},
		/* It gives up, or is woken only after the stall. */
		{WAITS({200, 400, IDLE, 200}, {400, 600, IDLE, 200}), 0, 0, 400},
		{WAITS({200, 600, IDLE, 200}, {600, 700, BYSTANDER, 200}), 0, 0, 400},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		HISTORY(history);
		add_waits(&history, cases[i].waits);
		const struct evidence *evidence = history_finish(&history);
		struct stall stall = span_of(VICTIM, 200, 600);
		assert_int_equal(ms_of(evidence, stall, CULPRIT, &cause_running),
				 cases[i].culprit_ms);
		assert_int_equal(ms_of(evidence, stall, BYSTANDER, &cause_running),
				 cases[i].bystander_ms);
		assert_int_equal(ms_of(evidence, stall, VICTIM, &cause_sleep), cases[i].sleep_ms);
	}
}

static void test_a_wait_without_a_wake_up_is_resumed_by_one_with_the_same_stack(void **unused)
{
	for (int is_same = 0; is_same < 2; is_same++) {
		HISTORY(history);
		add_waits(&history, WAITS({200, 500, ID_UNKNOWN}, {500, 600, CULPRIT, 500}));
		see_stack(&history, 300, (struct stack_facts){.since_ns = MS(200), .tid = VICTIM},
			  FUNCTIONS("ep_poll"), FUNCTIONS("await", is_same ? "lock" : "pause"));
		see_stack(&history, 550, (struct stack_facts){.since_ns = MS(500), .tid = VICTIM},
			  FUNCTIONS("ep_poll"), FUNCTIONS("await", "lock"));
		assert_int_equal(ms_of(history_finish(&history), span_of(VICTIM, 200, 600), CULPRIT,
				       &cause_running),
				 is_same ? 400 : 100);
	}
}

static void test_a_server_that_is_asked_only_after_the_timeout_is_not_blamed_for_it(void **unused)
{
	for (int is_relayed = 0; is_relayed < 2; is_relayed++) {
		HISTORY(history);
		add_waits(&history, WAITS({200, 500, IDLE, 200}, {500, 600, HOLDER, 200}));
		if (is_relayed)
			add_wait(&history, PROCESS, 4, (struct made_up_wait){150, 501, VICTIM});
		add_wait(&history, HOLDER, 3,
			 (struct made_up_wait){150, 502, is_relayed ? PROCESS : VICTIM});
		assert_int_equal(ms_of(history_finish(&history), span_of(VICTIM, 200, 600), VICTIM,
				       &cause_sleep),
				 300);
	}
}

static void test_a_latecomer_that_only_hands_a_lock_on_is_not_blamed(void **unused)
{
	HISTORY(history);
	add_waits(&history,
		  WAITS({200, 400, IDLE, 200}, {400, 595, IDLE, 200}, {595, 600, HOLDER, 200}));
	add_wait(&history, HOLDER, 3, (struct made_up_wait){150, 597, IDLE, 150});
	add_wait(&history, HOLDER, 3, (struct made_up_wait){597, 600, CULPRIT});
	assert_int_equal(
		ms_of(history_finish(&history), span_of(VICTIM, 200, 600), HOLDER, &cause_sleep),
		2);
}

static void test_a_lost_wakeup_does_not_part_the_waits(void **unused)
{
	HISTORY(history);
	add_waits(&history,
		  WAITS({200, 400, IDLE}, {400, 450, ID_UNKNOWN}, {450, 600, CULPRIT, 200}));
	assert_int_equal(
		ms_of(history_finish(&history), span_of(VICTIM, 200, 600), CULPRIT, &cause_running),
		400);
}

/* Waits of 5 ms from 200 to 300. A timer ends each, but for the one at 250. */
static void add_brief_waits(struct history *history, uint32_t odd_waker)
{
	switch_at(history, 110, 1, IDLE, TASK_STATE_RUNNING, CULPRIT);
	switch_at(history, 110, 7, IDLE, TASK_STATE_RUNNING,
		  odd_waker == BYSTANDER ? BYSTANDER : IDLE);
	for (unsigned ms = 200; ms < 300; ms += 5)
		add_wait(history, VICTIM, 0,
			 (struct made_up_wait){ms, ms + 5, ms == 250 ? odd_waker : IDLE});
}

static void test_a_lost_wakeup_does_not_part_the_waits_for_the_gil(void **unused)
{
	for (int is_lost = 0; is_lost < 2; is_lost++) {
		HISTORY(history);
		add_brief_waits(&history, is_lost ? ID_UNKNOWN : BYSTANDER);
		see_stack(&history, 202,
			  (struct stack_facts){.since_ns = MS(200),
					       .tid = VICTIM,
					       .lock_owner = CULPRIT,
					       .flags = STACK_ON_GIL},
			  FUNCTIONS("futex_wait"), FUNCTIONS("take_gil"));
		assert_int_equal(ms_of(history_finish(&history), span_of(VICTIM, 255, 300), CULPRIT,
				       &cause_running),
				 is_lost ? 45 : 0);
	}
}

static void test_a_lost_wakeup_does_not_part_the_retries_of_a_file_lock(void **unused)
{
	for (int is_lost = 0; is_lost < 2; is_lost++) {
		HISTORY(history);
		add_brief_waits(&history, is_lost ? ID_UNKNOWN : BYSTANDER);
		measure(&history, 200, 300, 0,
			(struct occurrence){.kind = LATENCY_RETRY, .tid = VICTIM, .key = CULPRIT},
			NULL);
		assert_int_equal(ms_of(history_finish(&history), span_of(VICTIM, 200, 300), CULPRIT,
				       &cause_running),
				 is_lost ? 100 : 0);
	}
}

static void test_a_needless_wakeup_is_not_blamed_in_an_interval_or_an_open_stall(void **unused)
{
	HISTORY(history);
	add_waits(&history, WAITS({200, 300, IDLE, 200}, {300, 500, BYSTANDER, 200},
				  {500, 600, CULPRIT, 200}));
	const struct evidence *evidence = history_finish(&history);
	struct stall interval = span_of(VICTIM, 200, 600), open = interval;
	interval.kind = STALL_INTERVAL;
	open.is_open = true;
	assert_int_equal(ms_of(evidence, interval, CULPRIT, &cause_running), 400);
	assert_int_equal(ms_of(evidence, open, CULPRIT, &cause_running), 400);
}

static void test_an_asynchronous_span_follows_only_the_last_wait_of_a_busy_thread(void **unused)
{
	HISTORY(history);
	add_waits(&history, WAITS({200, 400, BYSTANDER, 200}, {500, 600, CULPRIT, 200}));
	const struct evidence *evidence = history_finish(&history);
	struct stall stall = span_of(VICTIM, 200, 600);
	assert_int_equal(ms_of(evidence, stall, BYSTANDER, &cause_running), 200);
	stall.is_async = true;
	assert_int_equal(ms_of(evidence, stall, BYSTANDER, &cause_running), 0);
	assert_int_equal(ms_of(evidence, stall, CULPRIT, &cause_running), 100);
}

static void test_an_asynchronous_span_follows_no_wait_before_a_lost_wakeup(void **unused)
{
	for (int is_lost = 0; is_lost < 2; is_lost++) {
		HISTORY(history);
		add_waits(&history,
			  WAITS({200, 400, CULPRIT, 200}, {590, 600, is_lost ? ID_UNKNOWN : IDLE}));
		struct stall stall = span_of(VICTIM, 200, 600);
		stall.is_async = true;
		assert_int_equal(ms_of(history_finish(&history), stall, CULPRIT, &cause_running),
				 is_lost ? 0 : 200);
	}
}

static void test_a_thread_runs_from_its_first_event_if_the_switch_to_it_is_missing(void **unused)
{
	for (int is_sample = 0; is_sample < 2; is_sample++) {
		HISTORY(history);
		sleep_at(&history, 200, 0, VICTIM);
		wake_at(&history, 250, 0, IDLE, WAKE_TIMER, VICTIM);
		add_scheduler_event(&history,
				    (struct event){.type = is_sample ? EVENT_SAMPLE : EVENT_WAKING,
						   .time_ns = MS(300),
						   .tid = VICTIM,
						   .other_tid = BYSTANDER});
		sleep_at(&history, 600, 0, VICTIM);
		const struct evidence *evidence = history_finish(&history);
		struct stall stall = span_of(VICTIM, 200, 600);
		assert_int_equal(ms_of(evidence, stall, VICTIM, &cause_unknown), 50);
		assert_int_equal(ms_of(evidence, stall, VICTIM, &cause_running), 300);
	}
}

static void test_a_chain_of_threads_that_all_retry_is_followed_to_its_end(void **unused)
{
	HISTORY(history);
	switch_at(&history, 110, 1, IDLE, TASK_STATE_RUNNING, CULPRIT);
	for (unsigned ms = 200; ms < 590; ms += 5) {
		add_wait(&history, VICTIM, 0, (struct made_up_wait){ms, ms + 5, IDLE});
		add_wait(&history, HOLDER, 3, (struct made_up_wait){ms - 2, ms + 3, IDLE});
	}
	add_wait(&history, HOLDER, 3, (struct made_up_wait){588, 592, CULPRIT, 198});
	add_wait(&history, VICTIM, 0, (struct made_up_wait){590, 593, HOLDER, 200});
	assert_int_equal(
		ms_of(history_finish(&history), span_of(VICTIM, 200, 593), CULPRIT, &cause_running),
		392);
}

static void test_a_timeout_is_no_cause_while_the_same_wait_goes_on(void **unused)
{
	for (int is_same = 0; is_same < 2; is_same++) {
		HISTORY(history);
		add_waits(&history, WAITS({200, 900, IDLE, 200}));
		sleep_at(&history, 900, 0, VICTIM);
		see_stack(&history, 300, (struct stack_facts){.since_ns = MS(200), .tid = VICTIM},
			  FUNCTIONS("futex_wait"), FUNCTIONS("take_row"));
		see_stack(&history, 950, (struct stack_facts){.since_ns = MS(900), .tid = VICTIM},
			  FUNCTIONS("futex_wait"), FUNCTIONS(is_same ? "take_row" : "rest"));
		assert_int_equal(ms_of(history_finish(&history), span_of(VICTIM, 200, HISTORY_TO),
				       VICTIM, &cause_sleep),
				 is_same ? 0 : 700);
	}
}

static void test_short_waits_are_named_by_most_of_their_samples(void **unused)
{
	const struct {
		const char **sampled, *expected;
	} cases[] = {
		{FUNCTIONS("rest"), NULL},
		{FUNCTIONS("retry", "retry"), "retry"},
		{FUNCTIONS("rest", "retry", "retry"), "retry"},
		{FUNCTIONS("rest", "rest", "retry", "retry"), NULL},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		HISTORY(history);
		for (unsigned ms = 200; ms < 600; ms += 5)
			add_wait(&history, VICTIM, 0, (struct made_up_wait){ms, ms + 5, IDLE});
		for (unsigned k = 0; cases[i].sampled[k]; k++)
			see_stack(&history, 252 + 50 * k,
				  (struct stack_facts){.since_ns = MS(250 + 50 * k), .tid = VICTIM},
				  NULL, FUNCTIONS(cases[i].sampled[k]));
		AUTO_VALUE(attribution_clear) struct attribution result = {0};
		AUTO_VALUE(cause_tree_clear) struct cause_tree tree = {0};
		const struct evidence *evidence = history_finish(&history);
		struct stall stall = span_of(VICTIM, 200, 600);
		assert_true(attribute(&result, evidence, &stall, SUBJECT_THREAD));
		assert_true(cause_tree_build(&tree, &result, evidence));
		assert_int_equal(tree.cause.activity_count, 80);
		const char *named = tree.cause.actor.function;
		assert_string_equal(named ? named : "", cases[i].expected ? cases[i].expected : "");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_waits_at_one_place_are_all_for_whoever_ends_the_last),
		cmocka_unit_test(
			test_a_wait_without_a_wake_up_is_resumed_by_one_with_the_same_stack),
		cmocka_unit_test(
			test_a_server_that_is_asked_only_after_the_timeout_is_not_blamed_for_it),
		cmocka_unit_test(test_a_latecomer_that_only_hands_a_lock_on_is_not_blamed),
		cmocka_unit_test(test_a_lost_wakeup_does_not_part_the_waits),
		cmocka_unit_test(test_a_lost_wakeup_does_not_part_the_waits_for_the_gil),
		cmocka_unit_test(test_a_lost_wakeup_does_not_part_the_retries_of_a_file_lock),
		cmocka_unit_test(
			test_a_needless_wakeup_is_not_blamed_in_an_interval_or_an_open_stall),
		cmocka_unit_test(
			test_an_asynchronous_span_follows_only_the_last_wait_of_a_busy_thread),
		cmocka_unit_test(test_an_asynchronous_span_follows_no_wait_before_a_lost_wakeup),
		cmocka_unit_test(
			test_a_thread_runs_from_its_first_event_if_the_switch_to_it_is_missing),
		cmocka_unit_test(test_a_chain_of_threads_that_all_retry_is_followed_to_its_end),
		cmocka_unit_test(test_a_timeout_is_no_cause_while_the_same_wait_goes_on),
		cmocka_unit_test(test_short_waits_are_named_by_most_of_their_samples),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
