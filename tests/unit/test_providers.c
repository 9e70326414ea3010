/* What each provider of evidence claims, when it is asked by itself about a made-up history. */
#include "made_up_history.h"

#include <stdio.h>

extern const struct provider provider_throttling, provider_interrupts, provider_reclaim,
	provider_cpu_holders, provider_lock_owners, provider_packet_senders, provider_wakers,
	provider_late_timers, provider_plain_waits, provider_creators;

struct answer {
	struct stretch stretch;
	char text[256];
};

/* Writes "200-300 irq" or "200-300 owner:12". */
static void write_claim(struct stretch *stretch, struct claim *claim)
{
	static const char *const bases[] = {[BASIS_LOCK_OWNER] = "owner",
					    [BASIS_SOCKET_PEER] = "peer",
					    [BASIS_CREATOR] = "creator",
					    [BASIS_WAKEUP] = "waker"};
	struct answer *answer = (struct answer *)stretch;
	struct interval time = overlap_of(claim->time, stretch->time);
	size_t used = strlen(answer->text);
	if (length_of(time))
		snprintf(answer->text + used, sizeof(answer->text) - used, "%s%u-%u %s%s%.0u",
			 used ? ", " : "", (unsigned)(time.start_ns / MS(1)),
			 (unsigned)(time.end_ns / MS(1)),
			 claim->cause ? claim->cause->name : bases[claim->basis],
			 claim->other_tid ? ":" : "", claim->other_tid);
}

/* Asks about the whole activity that a thread, for which another waits, had at this time. */
static const char *ask(const struct evidence *evidence, const struct provider *provider,
		       uint32_t tid, unsigned ms)
{
	static struct answer answer;
	static struct segment segment;
	segment = segment_of(evidence->timeline, tid, ms);
	struct wait wait = wait_describe(evidence, tid, &segment);
	answer = (struct answer){.stretch = {.evidence = evidence,
					     .tid = tid,
					     .depth = 1,
					     .segment = &segment,
					     .wait = wait,
					     .time = segment.time,
					     .take = write_claim}};
	provider->provide(&answer.stretch);
	return answer.text;
}

#define assert_claims(evidence, provider, ms, expected) \
	assert_string_equal(ask(evidence, &provider_##provider, VICTIM, ms), expected)

static void test_each_holder_of_the_cpu_gets_its_own_time_and_idling_blames_nobody(void **unused)
{
	HISTORY(history);
	switch_at(&history, 200, 0, VICTIM, TASK_STATE_PREEMPTED, CULPRIT);
	switch_at(&history, 250, 1, IDLE, TASK_STATE_RUNNING, BYSTANDER);
	switch_at(&history, 300, 0, CULPRIT, TASK_STATE_SLEEPING, HOLDER);
	sleep_at(&history, 350, 0, HOLDER);
	switch_at(&history, 400, 0, IDLE, TASK_STATE_RUNNING, VICTIM);
	assert_claims(history_finish(&history), cpu_holders, 200,
		      "200-300 preempted:13, 300-350 preempted:12, 350-400 unknown");
}

static void test_only_the_throttled_part_of_a_wait_for_a_cpu_is_claimed(void **unused)
{
	HISTORY(history);
	switch_at(&history, 200, 0, VICTIM, TASK_STATE_PREEMPTED, BYSTANDER);
	switch_at(&history, 400, 0, BYSTANDER, TASK_STATE_PREEMPTED, VICTIM);
	measure(&history, 200, 400, 0,
		(struct occurrence){.kind = LATENCY_RUNQ, .tid = VICTIM, .key = MS(150)}, NULL);
	measure(&history, 100, 200, 0, (struct occurrence){.kind = LATENCY_RUNQ, .tid = BYSTANDER},
		NULL);
	const struct evidence *evidence = history_finish(&history);
	assert_claims(evidence, throttling, 200, "200-350 throttled");
	assert_int_equal(evidence->observations.count, 1);
}

static void test_a_wait_whose_last_switch_is_missing_is_judged_once_the_thread_leaves(void **unused)
{
	for (int has_left = 0; has_left < 2; has_left++) {
		HISTORY(history);
		switch_at(&history, 200, 0, VICTIM, TASK_STATE_PREEMPTED, BYSTANDER);
		switch_at(&history, 400, 0, BYSTANDER, TASK_STATE_SLEEPING, HOLDER);
		wake_at(&history, 410, 0, VICTIM, WAKE_TASK, CULPRIT);
		if (has_left)
			sleep_at(&history, 420, 0, VICTIM);
		assert_claims(history_finish(&history), throttling, 200,
			      has_left ? "" : "200-400 unknown");
	}
}

static void test_an_open_wait_for_a_cpu_is_judged_only_if_the_recorder_has_looked(void **unused)
{
	const char *expected[] = {"200-1000 unknown", "200-1000 throttled", ""};
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		HISTORY(history);
		switch_at(&history, 200, 0, VICTIM, TASK_STATE_PREEMPTED, BYSTANDER);
		if (i)
			see_stack(&history, 500,
				  (struct stack_facts){.since_ns = MS(200),
						       .tid = VICTIM,
						       .flags = i == 1 ? STACK_THROTTLED
								       : STACK_RUNNABLE},
				  NULL, FUNCTIONS("work"));
		assert_claims(history_finish(&history), throttling, 200, expected[i]);
	}
}

static void test_nested_interrupts_count_once_and_only_on_their_cpu(void **unused)
{
	HISTORY(history);
	switch_at(&history, 200, 0, IDLE, TASK_STATE_RUNNING, VICTIM);
	measure(&history, 320, 330, 0, (struct occurrence){.kind = LATENCY_IRQ, .tid = VICTIM},
		NULL);
	measure(&history, 300, 400, 0, (struct occurrence){.kind = LATENCY_SOFTIRQ, .tid = VICTIM},
		NULL);
	measure(&history, 450, 500, 1, (struct occurrence){.kind = LATENCY_IRQ, .tid = BYSTANDER},
		NULL);
	measure(&history, 500, 600, 0, (struct occurrence){.kind = LATENCY_IRQOFF, .tid = VICTIM},
		NULL);
	measure(&history, 700, 800, 0, (struct occurrence){.kind = LATENCY_PAUSE, .tid = VICTIM},
		NULL);
	measure(&history, 850, 900, 0, (struct occurrence){.kind = LATENCY_RECLAIM, .tid = VICTIM},
		NULL);
	const struct evidence *evidence = history_finish(&history);
	assert_claims(evidence, interrupts, 200, "300-400 irq, 500-600 irqoff:11, 700-800 pause");
	assert_claims(evidence, reclaim, 200, "850-900 reclaim");
}

static void see_owner(struct history *history, unsigned ms, uint32_t owner)
{
	see_stack(history, ms,
		  (struct stack_facts){.since_ns = MS(200), .tid = VICTIM, .lock_owner = owner},
		  FUNCTIONS("futex_wait"), NULL);
}

static void test_a_mutex_is_followed_to_a_later_owner_only_if_that_was_waiting_for_it(void **unused)
{
	for (int was_waiting = 0; was_waiting < 2; was_waiting++) {
		HISTORY(history);
		sleep_at(&history, 200, 0, VICTIM);
		see_owner(&history, 300, HOLDER);
		if (was_waiting) {
			sleep_at(&history, 250, 2, CULPRIT);
			wake_at(&history, 400, 1, HOLDER, WAKE_TASK, CULPRIT);
		}
		see_owner(&history, 500, CULPRIT);
		wake_at(&history, 600, 2, CULPRIT, WAKE_TASK, VICTIM);
		assert_claims(history_finish(&history), lock_owners, 200,
			      was_waiting ? "200-300 owner:12, 300-500 owner:13, 500-600 owner:13"
					  : "200-300 owner:12, 300-500 lock, 500-600 owner:13");
	}
}

struct wait_case {
	const char *function; /* in which it waits */
	enum wake_context context;
	const char **interrupt; /* the stack of that which wakes it */
	uint8_t flags;
	const char *peer, *waker, *plain; /* what these three providers claim */
};

static void test_a_wait_is_blamed_on_its_waker_only_if_that_can_be_what_it_was_for(void **unused)
{
	const char **loopback = FUNCTIONS("tcp_data_ready", "process_backlog", "__dev_queue_xmit");
	const char **network = FUNCTIONS("tcp_data_ready", "net_rx_action", "irq_exit_rcu");
	const char **in_a_sender = FUNCTIONS("handle_irq", "irq_exit_rcu", "tcp_sendmsg");
	const struct wait_case cases[] = {
		{"pipe_read", WAKE_TASK, NULL, 0, "", "200-600 waker:13", "200-600 wait"},
		{"tcp_recvmsg", WAKE_SOFTIRQ, loopback, 0, "200-600 peer:13", "",
		 "200-600 network"},
		{"ep_poll", WAKE_SOFTIRQ, network, 0, "", "", "200-600 network"},
		{"ep_poll", WAKE_HARDIRQ, in_a_sender, 0, "", "", "200-600 wait"},
		{"ep_poll", WAKE_TIMER, NULL, 0, "", "", "200-600 sleep"},
		{"fcntl_setlk", WAKE_TIMER, NULL, 0, "", "", "200-600 lock"},
		{"do_nanosleep", WAKE_TASK, NULL, 0, "", "", "200-600 sleep"},
		{"pipe_read", WAKE_TASK, NULL, OCCURRENCE_SIGNALLED, "", "", "200-600 wait"},
		{"do_wait", WAKE_TASK, NULL, OCCURRENCE_SIGNALLED, "", "200-600 waker:13",
		 "200-600 wait"},
	};
	for (const struct wait_case *each = cases; each < cases + ARRAY_SIZE(cases); each++) {
		HISTORY(history);
		sleep_at(&history, 200, 0, VICTIM);
		wake_at(&history, 600, 1, CULPRIT, each->context, VICTIM);
		measure(&history, 200, 600, 0,
			(struct occurrence){
				.kind = LATENCY_SLEEP, .tid = VICTIM, .flags = each->flags},
			FUNCTIONS(each->function));
		if (each->interrupt)
			measure(&history, 200, 600, 1,
				(struct occurrence){.kind = LATENCY_WAKEUP, .tid = VICTIM},
				each->interrupt);
		const struct evidence *evidence = history_finish(&history);
		assert_claims(evidence, packet_senders, 200, each->peer);
		assert_claims(evidence, wakers, 200, each->waker);
		assert_claims(evidence, plain_waits, 200, each->plain);
	}
}

static void test_an_uninterruptible_wait_has_a_reason_too(void **unused)
{
	HISTORY(history);
	switch_at(&history, 200, 0, VICTIM, TASK_STATE_BLOCKED, IDLE);
	wake_at(&history, 600, 1, BYSTANDER, WAKE_TASK, VICTIM);
	measure(&history, 200, 600, 0, (struct occurrence){.kind = LATENCY_BLOCKED, .tid = VICTIM},
		FUNCTIONS("reclaim_throttle"));
	const struct evidence *evidence = history_finish(&history);
	assert_claims(evidence, wakers, 200, "");
	assert_claims(evidence, plain_waits, 200, "200-600 reclaim");
}

static void test_a_timer_is_late_while_its_cpu_takes_no_interrupts(void **unused)
{
	for (int is_soft = 0; is_soft < 2; is_soft++) {
		HISTORY(history);
		sleep_at(&history, 200, 0, VICTIM);
		wake_at(&history, 600, 1, CULPRIT, WAKE_TIMER, VICTIM);
		measure(&history, 300, 599, 1,
			(struct occurrence){.kind = is_soft ? LATENCY_SOFTIRQ : LATENCY_IRQOFF,
					    .tid = CULPRIT},
			NULL);
		assert_claims(history_finish(&history), late_timers, 200,
			      is_soft ? "" : "300-600 irqoff:13");
	}
}

static void test_a_delay_holds_timers_up_until_it_has_been_recorded(void **unused)
{
	for (unsigned lag_ms = 0; lag_ms <= 8; lag_ms += 8) {
		HISTORY(history);
		sleep_at(&history, 200, 0, VICTIM);
		wake_at(&history, 600, 1, CULPRIT, WAKE_TIMER, VICTIM);
		measure(&history, 300 + lag_ms, 590 + lag_ms, 1,
			(struct occurrence){
				.kind = LATENCY_IRQOFF, .tid = CULPRIT, .lag_ns = MS(lag_ms)},
			NULL);
		assert_claims(history_finish(&history), late_timers, 200,
			      lag_ms ? "300-600 irqoff:13" : "");
	}
}

static void test_a_soft_timer_is_late_while_the_timers_thread_is_held_up(void **unused)
{
	HISTORY(history);
	sleep_at(&history, 150, 1, HOLDER);
	sleep_at(&history, 200, 0, VICTIM);
	wake_at(&history, 350, 1, IDLE, WAKE_HARDIRQ, HOLDER);
	switch_at(&history, 590, 1, IDLE, TASK_STATE_RUNNING, HOLDER);
	wake_at(&history, 600, 1, HOLDER, WAKE_SOFT_TIMER, VICTIM);
	measure(&history, 200, 600, 1,
		(struct occurrence){.kind = LATENCY_WAKEUP, .tid = VICTIM, .key = MS(300)}, NULL);
	assert_claims(history_finish(&history), late_timers, 200, "350-600 waker:12");
}

static void test_a_soft_timer_is_held_up_by_any_delay_after_it_was_due(void **unused)
{
	for (unsigned due_ms = 350; due_ms <= 595; due_ms += 245) {
		HISTORY(history);
		sleep_at(&history, 150, 1, HOLDER);
		sleep_at(&history, 200, 0, VICTIM);
		wake_at(&history, 600, 1, CULPRIT, WAKE_HARDIRQ, HOLDER);
		wake_at(&history, 600, 1, HOLDER, WAKE_SOFT_TIMER, VICTIM);
		measure(&history, 300, 590, 1,
			(struct occurrence){.kind = LATENCY_IRQOFF, .tid = CULPRIT}, NULL);
		measure(&history, 200, 600, 1,
			(struct occurrence){
				.kind = LATENCY_WAKEUP, .tid = VICTIM, .key = MS(600 - due_ms)},
			NULL);
		assert_claims(history_finish(&history), late_timers, 200,
			      due_ms == 350 ? "350-590 irqoff:13" : "");
	}
}

static void test_a_thread_that_is_yet_to_be_created_leads_to_its_creator(void **unused)
{
	HISTORY(history);
	add_scheduler_event(&history, (struct event){.type = EVENT_WAKEUP_NEW,
						     .time_ns = MS(300),
						     .tid = CULPRIT,
						     .other_tid = VICTIM});
	assert_claims(history_finish(&history), creators, 200, "100-300 creator:13");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			test_each_holder_of_the_cpu_gets_its_own_time_and_idling_blames_nobody),
		cmocka_unit_test(test_only_the_throttled_part_of_a_wait_for_a_cpu_is_claimed),
		cmocka_unit_test(
			test_a_wait_whose_last_switch_is_missing_is_judged_once_the_thread_leaves),
		cmocka_unit_test(
			test_an_open_wait_for_a_cpu_is_judged_only_if_the_recorder_has_looked),
		cmocka_unit_test(test_nested_interrupts_count_once_and_only_on_their_cpu),
		cmocka_unit_test(
			test_a_mutex_is_followed_to_a_later_owner_only_if_that_was_waiting_for_it),
		cmocka_unit_test(
			test_a_wait_is_blamed_on_its_waker_only_if_that_can_be_what_it_was_for),
		cmocka_unit_test(test_an_uninterruptible_wait_has_a_reason_too),
		cmocka_unit_test(test_a_timer_is_late_while_its_cpu_takes_no_interrupts),
		cmocka_unit_test(test_a_delay_holds_timers_up_until_it_has_been_recorded),
		cmocka_unit_test(test_a_soft_timer_is_late_while_the_timers_thread_is_held_up),
		cmocka_unit_test(test_a_soft_timer_is_held_up_by_any_delay_after_it_was_due),
		cmocka_unit_test(test_a_thread_that_is_yet_to_be_created_leads_to_its_creator),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
