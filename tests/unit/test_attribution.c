/* How a stall's time is divided: first among made-up providers, and then among the real ones. */
#include "made_up_history.h"

#include "attribution.h"

#define ATTRIBUTION(name) AUTO_VALUE(attribution_clear) struct attribution name = {0}

static const struct cause_type cause_strong = {.name = "strong"}, cause_weak = {.name = "weak"};

/* The time of a cause, or for NULL of the edges, among the shares of one thread. */
static uint64_t ms_of(const struct attribution *attribution, uint32_t tid,
		      const struct cause_type *cause)
{
	uint64_t ns = 0;
	vec_each(share, &attribution->shares)
		if (share->parent != NO_INDEX && share->claim.cause == cause &&
		    attribution->shares.items[share->parent].claim.other_tid == tid)
			ns += share->ns;
	return ns / MS(1);
}

/* Also checks that no time is lost or counted twice. */
static void divide(struct attribution *attribution, const struct evidence *evidence,
		   struct stall stall)
{
	assert_true(attribute(attribution, evidence, &stall, SUBJECT_THREAD));
	for (uint32_t edge = 0; edge < attribution->shares.count; edge++) {
		uint64_t ns = 0;
		vec_each(share, &attribution->shares)
			ns += share->parent == edge ? share->ns : 0;
		const struct share *parent = &attribution->shares.items[edge];
		assert_int_equal(ns, parent->claim.cause ? 0 : parent->ns);
	}
	uint64_t own_ns = 0;
	for (size_t use = USE_RUNNING; use < USE_END; use++)
		own_ns += attribution->use_ns[use];
	assert_int_equal(own_ns, stall.duration_ns);
}

static void claim_strongly(struct stretch *stretch)
{
	CLAIM(stretch, .time = {MS(0), MS(250)}, .cause = &cause_strong);
	CLAIM(stretch, .time = {MS(400), MS(500)}, .cause = &cause_strong);
	CLAIM(stretch, .time = {MS(450), MS(520)}, .cause = &cause_strong);
}

static void claim_weakly(struct stretch *stretch)
{
	CLAIM(stretch, .time = {MS(220), MS(600)}, .cause = &cause_weak);
}

static void test_an_earlier_row_wins_and_what_nobody_claims_is_unknown(void **unused)
{
	const struct provider strong = {.provide = claim_strongly},
			      weak = {.provide = claim_weakly};
	const struct {
		struct precedence_row rows[3];
		uint64_t strong_ms, weak_ms, unknown_ms;
	} cases[] = {
		{{{&strong, SUBJECT_THREAD, ~0U}, {&weak, SUBJECT_THREAD, ~0U}}, 170, 230, 100},
		{{{&weak, SUBJECT_THREAD, ~0U}, {&strong, SUBJECT_THREAD, ~0U}}, 20, 380, 100},
		{{{&strong, SUBJECT_THREAD, WHEN_WAITING}, {&weak, SUBJECT_THREAD, WHEN(RUNNING)}},
		 0,
		 380,
		 120},
		{{{&strong, SUBJECT_MACHINE, ~0U}}, 0, 0, 500},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		HISTORY(history);
		ATTRIBUTION(result);
		history.evidence.precedence = cases[i].rows;
		switch_at(&history, 150, 0, IDLE, TASK_STATE_RUNNING, VICTIM);
		divide(&result, history_finish(&history), span_of(VICTIM, 200, 700));
		assert_int_equal(ms_of(&result, VICTIM, &cause_strong), cases[i].strong_ms);
		assert_int_equal(ms_of(&result, VICTIM, &cause_weak), cases[i].weak_ms);
		assert_int_equal(ms_of(&result, VICTIM, &cause_unknown), cases[i].unknown_ms);
	}
}

static enum edge_basis next_basis;
static uint32_t circle_size;

static void claim_next_thread(struct stretch *stretch)
{
	CLAIM(stretch, .time = stretch->time, .basis = next_basis,
	      .other_tid = VICTIM + (stretch->tid - VICTIM + 1) % circle_size);
}

static void test_only_a_circle_of_owners_is_a_deadlock_and_a_chain_has_a_limit(void **unused)
{
	const struct provider next = {.provide = claim_next_thread};
	const struct precedence_row rows[2] = {{&next, SUBJECT_THREAD, ~0U}};
	const struct {
		enum edge_basis basis;
		uint32_t size, last_tid;
		const struct cause_type *cause;
	} cases[] = {
		{BASIS_LOCK_OWNER, 1, VICTIM, &cause_deadlock},
		{BASIS_LOCK_OWNER, 3, VICTIM + 2, &cause_deadlock},
		{BASIS_WAKEUP, 3, VICTIM + 2, &cause_unknown},
		{BASIS_LOCK_OWNER, 1000, VICTIM + CHAIN_MAX, &cause_unknown},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		HISTORY(history);
		ATTRIBUTION(result);
		history.evidence.precedence = rows;
		next_basis = cases[i].basis;
		circle_size = cases[i].size;
		divide(&result, history_finish(&history), span_of(VICTIM, 200, 700));
		assert_int_equal(ms_of(&result, cases[i].last_tid, cases[i].cause), 500);
	}
}

static void test_a_subject_that_is_no_thread_may_wait_for_the_thread_that_it_names(void **unused)
{
	const struct provider next = {.provide = claim_next_thread},
			      weak = {.provide = claim_weakly};
	const struct precedence_row rows[3] = {{&next, SUBJECT_MACHINE, ~0U},
					       {&weak, SUBJECT_THREAD, ~0U}};
	HISTORY(history);
	ATTRIBUTION(result);
	history.evidence.precedence = rows;
	circle_size = 1;
	struct stall stall = span_of(VICTIM, 300, 500);
	assert_true(attribute(&result, history_finish(&history), &stall, SUBJECT_MACHINE));
	assert_int_equal(ms_of(&result, VICTIM, &cause_weak), 200);
}

static void test_a_mutexs_owner_beats_the_thread_that_woke_its_waiter(void **unused)
{
	for (int is_owner_known = 0; is_owner_known < 2; is_owner_known++) {
		HISTORY(history);
		ATTRIBUTION(result);
		switch_at(&history, 110, 1, IDLE, TASK_STATE_RUNNING, HOLDER);
		switch_at(&history, 120, 2, IDLE, TASK_STATE_RUNNING, BYSTANDER);
		sleep_at(&history, 200, 0, VICTIM);
		wake_at(&history, 600, 2, BYSTANDER, WAKE_TASK, VICTIM);
		see_stack(&history, 550,
			  (struct stack_facts){.since_ns = MS(200),
					       .tid = VICTIM,
					       .lock_owner = is_owner_known ? HOLDER : 0},
			  FUNCTIONS("futex_wait"), NULL);
		divide(&result, history_finish(&history), span_of(VICTIM, 200, 600));
		assert_int_equal(ms_of(&result, HOLDER, &cause_running), is_owner_known ? 350 : 0);
		assert_int_equal(ms_of(&result, BYSTANDER, &cause_running),
				 is_owner_known ? 0 : 400);
		assert_int_equal(result.shares.items[1].claim.basis,
				 is_owner_known ? BASIS_LOCK_OWNER : BASIS_WAKEUP);
	}
}

static void test_an_interrupt_beats_reclaim_which_beats_work(void **unused)
{
	HISTORY(history);
	ATTRIBUTION(result);
	switch_at(&history, 150, 0, IDLE, TASK_STATE_RUNNING, VICTIM);
	measure(&history, 350, 380, 0, (struct occurrence){.kind = LATENCY_IRQ, .tid = VICTIM},
		NULL);
	measure(&history, 300, 500, 0, (struct occurrence){.kind = LATENCY_RECLAIM, .tid = VICTIM},
		NULL);
	divide(&result, history_finish(&history), span_of(VICTIM, 200, 700));
	assert_int_equal(ms_of(&result, VICTIM, &cause_irq), 30);
	assert_int_equal(ms_of(&result, VICTIM, &cause_reclaim), 170);
	assert_int_equal(ms_of(&result, VICTIM, &cause_running), 300);
	assert_int_equal(result.use_ns[USE_INTERRUPTED], MS(30));
	assert_int_equal(result.use_ns[USE_RUNNING], MS(470));
}

static void test_nobody_is_blamed_for_time_outside_the_history(void **unused)
{
	HISTORY(history);
	ATTRIBUTION(result);
	switch_at(&history, 500, 0, VICTIM, TASK_STATE_PREEMPTED, VICTIM);
	divide(&result, history_finish(&history),
	       span_of(VICTIM, HISTORY_FROM - 40, HISTORY_TO + 70));
	assert_int_equal(ms_of(&result, VICTIM, &cause_no_history), 40);
	assert_int_equal(ms_of(&result, VICTIM, &cause_unknown), 70);
	assert_int_equal(result.use_ns[USE_UNKNOWN], MS(110));
}

static void test_an_open_wait_for_a_cpu_is_for_the_one_that_the_recorder_saw(void **unused)
{
	HISTORY(history);
	ATTRIBUTION(result);
	switch_at(&history, 150, 1, IDLE, TASK_STATE_RUNNING, CULPRIT);
	switch_at(&history, 200, 0, VICTIM, TASK_STATE_PREEMPTED, BYSTANDER);
	see_stack(&history, 900,
		  (struct stack_facts){
			  .since_ns = MS(200), .tid = VICTIM, .cpu = 1, .flags = STACK_RUNNABLE},
		  NULL, FUNCTIONS("work"));
	divide(&result, history_finish(&history), span_of(VICTIM, 200, HISTORY_TO));
	assert_int_equal(result.shares.count, 2);
	assert_int_equal(result.shares.items[1].claim.other_tid, CULPRIT);
}

/* Most of these events contradict each other, as they do when others have been lost. */
static void test_any_history_is_divided_whole(void **unused)
{
	for (uint64_t run = 0; run < 300; run++) {
		HISTORY(history);
		ATTRIBUTION(result);
		uint64_t seed = run;
		for (unsigned ms = HISTORY_FROM; ms < HISTORY_TO; ms += (unsigned)draw(&seed, 20)) {
			uint32_t a = VICTIM + (uint32_t)draw(&seed, 4),
				 b = VICTIM + (uint32_t)draw(&seed, 4);
			uint32_t cpu = (uint32_t)draw(&seed, 2), action = (uint32_t)draw(&seed, 8);
			unsigned since_ms = ms - (unsigned)draw(&seed, 60);
			if (action < 3)
				switch_at(&history, ms, cpu, a, draw(&seed, 4), b);
			else if (action < 6)
				wake_at(&history, ms, cpu, a,
					draw(&seed, 2) ? WAKE_TASK
						       : draw(&seed, WAKE_SOFT_TIMER + 1),
					b);
			else if (action < 7)
				measure(&history, since_ms, ms, cpu,
					(struct occurrence){
						.kind = (uint8_t)draw(&seed, LATENCY_KIND_END),
						.tid = a,
						.key = MS(9)},
					NULL);
			else
				see_stack(&history, ms,
					  (struct stack_facts){.since_ns = MS(since_ms),
							       .tid = a,
							       .lock_owner = b},
					  NULL, NULL);
		}
		divide(&result, history_finish(&history), span_of(VICTIM, 50, 1050));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_an_earlier_row_wins_and_what_nobody_claims_is_unknown),
		cmocka_unit_test(
			test_only_a_circle_of_owners_is_a_deadlock_and_a_chain_has_a_limit),
		cmocka_unit_test(
			test_a_subject_that_is_no_thread_may_wait_for_the_thread_that_it_names),
		cmocka_unit_test(test_a_mutexs_owner_beats_the_thread_that_woke_its_waiter),
		cmocka_unit_test(test_an_interrupt_beats_reclaim_which_beats_work),
		cmocka_unit_test(test_nobody_is_blamed_for_time_outside_the_history),
		cmocka_unit_test(test_an_open_wait_for_a_cpu_is_for_the_one_that_the_recorder_saw),
		cmocka_unit_test(test_any_history_is_divided_whole),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
