/* The cause trees of made-up stalls, their fingerprints, and the sentences that they give. */
#include "made_up_history.h"

#include "advice.h"
#include "verdict.h"

static void explanation_clear(struct explanation *explanation)
{
	cause_tree_clear(&explanation->tree);
}

#define EXPLANATION AUTO_VALUE(explanation_clear) struct explanation

/* The history is gone when this returns, so every test shows that a tree owns its data. */
static struct explanation explain_and_forget(struct history *history, struct stall stall)
{
	const struct evidence *evidence = history_finish(history);
	struct explanation out = {.found.stall = stall};
	struct attribution attribution = {0};
	assert_true(
		attribute(&attribution, evidence, &stall,
			  kind_facts(stall.kind)->of_machine ? SUBJECT_MACHINE : SUBJECT_THREAD));
	assert_true(cause_tree_build(&out.tree, &attribution, evidence));
	attribution_clear(&attribution);
	/* Without the sanitizers, freed memory would still read as before. */
	const struct symbol *symbol;
	for (size_t i = 0; (symbol = state_symbol_at(history->state, i)); i++)
		memset((char *)symbol->name, '?', strlen(symbol->name));
	const struct location *location;
	for (uint64_t id = 1; (location = state_location(history->state, id)); id++)
		memset((char *)location->file, '?', strlen(location->file));
	history_clear(history);
	return out;
}

struct convoy {
	uint32_t first_tid;
	uint64_t load_address;
	unsigned end_ms;
	const char *waiter_function, *holder_name, *holder_function;
	bool is_on_pipe, holder_sleeps;
};

#define USUAL_CONVOY                                                                               \
	.first_tid = VICTIM, .load_address = 0x400000, .end_ms = 600, .waiter_function = "lookup", \
	.holder_name = "worker-1", .holder_function = "rebuild"

/* A thread works for 50 ms, and then waits for another, which as a rule holds its mutex. */
static struct explanation explain_convoy(struct convoy convoy)
{
	HISTORY(history);
	uint32_t victim = convoy.first_tid, holder = victim + 1;
	history.load_address = convoy.load_address;
	name_thread(&history, victim, "server");
	name_thread(&history, holder, convoy.holder_name);
	switch_at(&history, 110, 1, IDLE, TASK_STATE_RUNNING, holder);
	sleep_at(&history, 250, 0, victim);
	see_stack(&history, 300,
		  (struct stack_facts){.since_ns = MS(250),
				       .tid = victim,
				       .lock_owner = convoy.is_on_pipe ? 0 : holder},
		  FUNCTIONS(convoy.is_on_pipe ? "pipe_read" : "futex_wait"),
		  FUNCTIONS(convoy.waiter_function, "serve"));
	see_stack(
		&history, 300,
		(struct stack_facts){.since_ns = convoy.holder_sleeps ? MS(250) : 0, .tid = holder},
		NULL, FUNCTIONS(convoy.holder_function, "refresh"));
	if (convoy.holder_sleeps) {
		sleep_at(&history, 250, 1, holder);
		wake_at(&history, convoy.end_ms, 1, IDLE, WAKE_TIMER, holder);
	}
	wake_at(&history, convoy.end_ms, 1, holder, WAKE_TASK, victim);
	return explain_and_forget(&history, span_of(victim, 200, convoy.end_ms));
}

static void test_the_chain_leads_to_the_largest_cause_with_its_stacks(void **unused)
{
	EXPLANATION out = explain_convoy((struct convoy){USUAL_CONVOY});
	const struct tree_thread *threads = out.tree.threads.items;
	assert_int_equal(out.tree.chain_length, 2);
	assert_ptr_equal(threads[0].wait, &mutex_wait);
	assert_string_equal(threads[0].actor.function, "lookup");
	assert_int_equal(threads[0].actor.stack.count, 3);
	assert_string_equal(threads[0].actor.stack.frames[0].symbol->name, "futex_wait");
	assert_string_equal(threads[0].actor.stack.frames[1].function, "lookup");
	assert_string_equal(threads[0].actor.stack.frames[2].place.file->path, "/bin/program");
	assert_int_equal(threads[1].basis, BASIS_LOCK_OWNER);
	assert_int_equal(threads[1].ns, MS(350));
	assert_int_equal(out.tree.other_count, 1);
	assert_int_equal(out.tree.others[0].thread, 0);
	assert_int_equal(out.tree.others[0].ns, MS(50));
	assert_string_equal(
		stall_verdict(&out).text,
		"The span request of server (11) took 400 ms. For 88% of that time it waited for a pthread mutex held by worker-1 (12), which was running rebuild, called from refresh.");
	assert_string_equal(
		stall_advice(&out).text,
		"have worker-1 (12) hold a pthread mutex for less time, and not during rebuild.");
}

static void test_a_verdict_names_a_clone_as_its_source_does(void **unused)
{
	struct convoy convoy = {USUAL_CONVOY, .is_on_pipe = true};
	convoy.holder_function = "rebuild.constprop.0";
	EXPLANATION out = explain_convoy(convoy);
	assert_string_equal(
		stall_verdict(&out).text,
		"The span request of server (11) took 400 ms. For 88% of that time it waited on a pipe for worker-1 (12), which was running rebuild, called from refresh.");
	assert_string_equal(
		stall_advice(&out).text,
		"make rebuild do less at a time, or run it where nothing waits for it.");
}

static void test_work_comes_before_the_contention_that_stretched_it(void **unused)
{
	const struct {
		unsigned work_ms;
		const char *verdict;
	} cases[] = {
		{30,
		 "The span request of thread 11 took 400 ms. For 30% of that time it was running; for another 70%, other threads kept that work off its CPU."},
		{4,
		 "The span request of thread 11 took 400 ms. For 96% of that time it was kept off CPU 0 by thread 20; that thread's own part was 48%, and the rest was that of 1 other."},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		HISTORY(history);
		for (unsigned turn = 0; turn < 4; turn++) {
			uint32_t hog = 20 + turn % 2;
			switch_at(&history, 200 + 100 * turn + cases[i].work_ms, 0, VICTIM,
				  TASK_STATE_PREEMPTED, hog);
			switch_at(&history, 300 + 100 * turn, 0, hog, TASK_STATE_PREEMPTED, VICTIM);
		}
		EXPLANATION out = explain_and_forget(&history, span_of(VICTIM, 200, 600));
		assert_string_equal(stall_verdict(&out).text, cases[i].verdict);
	}
}

static void test_a_kernel_thread_that_only_brings_the_news_is_not_followed(void **unused)
{
	HISTORY(history);
	sleep_at(&history, 150, 1, BYSTANDER);
	switch_at(&history, 200, 0, VICTIM, TASK_STATE_BLOCKED, IDLE);
	wake_at(&history, 600, 1, BYSTANDER, WAKE_TASK, VICTIM);
	measure(&history, 200, 600, 0, (struct occurrence){.kind = LATENCY_BLOCKED, .tid = VICTIM},
		FUNCTIONS("__wait_rcu_gp", "packet_release"));
	EXPLANATION out = explain_and_forget(&history, span_of(VICTIM, 200, 600));
	assert_int_equal(out.tree.chain_length, 1);
	assert_string_equal(cause_text(&out.tree.cause).text, "waiting for an RCU grace period");
}

static void test_shares_of_one_kind_count_together_and_each_has_its_branch(void **unused)
{
	HISTORY(history);
	enum { WORKER = 20, WORKERS = 6 };
	/* It sleeps for 200 ms, and then waits 50 ms for each worker, and 1 ms longer for the last.
	 */
	sleep_at(&history, 200, 0, VICTIM);
	for (unsigned i = 0; i <= WORKERS; i++) {
		unsigned ms = 400 + 50 * i + (i == WORKERS);
		wake_at(&history, ms, 1 + i, i ? WORKER + i : IDLE, i ? WAKE_TASK : WAKE_TIMER,
			VICTIM);
		switch_at(&history, ms, 0, IDLE, TASK_STATE_RUNNING, VICTIM);
		sleep_at(&history, ms, 0, VICTIM);
		sleep_at(&history, ms, 1 + i, WORKER + i);
	}
	EXPLANATION out = explain_and_forget(&history, span_of(VICTIM, 200, 701));
	const struct cause_tree *tree = &out.tree;
	assert_ptr_equal(tree->cause.type, &cause_running);
	assert_int_equal(cause_root(&tree->cause)->tid, WORKER + WORKERS);
	assert_int_equal(tree->alike_count, WORKERS);
	assert_int_equal(tree->alike_ns, MS(301));
	assert_int_equal(tree->other_count, OTHER_CAUSES_MAX);
	assert_ptr_equal(tree->others[0].type, &cause_sleep);
	const struct tree_thread *branch = &tree->threads.items[tree->others[1].thread];
	assert_true(tree->others[1].thread >= tree->chain_length && branch->parent == 0);
	assert_int_equal(branch->actor.tid, tree->others[1].actor.tid);
	assert_int_equal(branch->basis, BASIS_WAKEUP);
}

static void test_a_deadlock_outweighs_the_history_that_is_missing(void **unused)
{
	HISTORY(history);
	see_stack(&history, 150,
		  (struct stack_facts){.since_ns = 1, .tid = VICTIM, .lock_owner = HOLDER}, NULL,
		  NULL);
	see_stack(&history, 150,
		  (struct stack_facts){.since_ns = 1, .tid = HOLDER, .lock_owner = VICTIM}, NULL,
		  NULL);
	EXPLANATION out = explain_and_forget(&history, span_of(VICTIM, 1, HISTORY_FROM + 10));
	assert_string_equal(cause_text(&out.tree.cause).text,
			    "in a deadlock, waiting for a lock that thread 11 holds");
	assert_ptr_equal(out.tree.others[0].type, &cause_no_history);
}

static void test_whoever_had_the_cpu_is_the_root_beside_the_chain(void **unused)
{
	HISTORY(history);
	name_thread(&history, CULPRIT, "hog");
	switch_at(&history, 200, 3, VICTIM, TASK_STATE_PREEMPTED, CULPRIT);
	for (unsigned i = 0; i < 3; i++)
		see_stack(&history, 300 + i, (struct stack_facts){.tid = CULPRIT}, NULL,
			  FUNCTIONS(i == 0   ? "add"
				    : i == 1 ? "carry"
					     : "shift",
				    "spin", "main"));
	add_scheduler_event(&history, (struct event){.type = EVENT_SWITCH,
						     .time_ns = MS(600),
						     .cpu = 3,
						     .tid = CULPRIT,
						     .other_tid = VICTIM,
						     .prev.prio = 50});
	struct stall stall = span_of(VICTIM, 200, 600);
	stall.kind = LATENCY_RUNQ;
	EXPLANATION out = explain_and_forget(&history, stall);
	assert_int_equal(out.tree.chain_length, 1);
	assert_string_equal(
		stall_verdict(&out).text,
		"thread 11 waited 400 ms for a CPU. For 100% of that time it was kept off CPU 3 by the real-time thread hog (13), which ran spin, called from main.");
}

static void test_whoever_kept_interrupts_off_ends_the_chain(void **unused)
{
	HISTORY(history);
	sleep_at(&history, 200, 0, VICTIM);
	wake_at(&history, 600, 1, CULPRIT, WAKE_TIMER, VICTIM);
	measure(&history, 300, 600, 1,
		(struct occurrence){.kind = LATENCY_IRQOFF,
				    .tid = CULPRIT,
				    .key = address_of(&history, "poll_device")},
		FUNCTIONS("poll_device"));
	EXPLANATION out = explain_and_forget(&history, span_of(VICTIM, 200, 600));
	assert_int_equal(out.tree.threads.items[1].basis, BASIS_SAME_CPU);
	assert_int_equal(out.tree.cause.cpu, 1);
	assert_string_equal(
		stall_verdict(&out).text,
		"The span request of thread 11 took 400 ms. For 75% of that time it waited for thread 13, which was keeping interrupts off, in poll_device.");
}

static void test_frames_without_an_address_keep_their_source_and_can_be_named(void **unused)
{
	HISTORY(history);
	add_record(&history, (struct state_record){.type = STATE_LOCATION,
						   .location = {.id = 1, .line = 40},
						   .text = {"rebuild", "cache.py"}});
	add_record(&history, (struct state_record){.type = STATE_LOCATION,
						   .location = {.id = 2, .caller_id = 1, .line = 7},
						   .text = {"price", "cart.py"}});
	struct {
		uint8_t count;
		struct located_frame frame;
	} __attribute__((packed)) frames = {1, {.location_id = 2}};
	add_record(&history, (struct state_record){.type = STATE_STACK,
						   .time_ns = MS(300),
						   .stack = {.pid = PROCESS, .tid = VICTIM},
						   .located_frames = 1,
						   .frames = &frames});
	switch_at(&history, 150, 0, IDLE, TASK_STATE_RUNNING, VICTIM);
	EXPLANATION out = explain_and_forget(&history, span_of(VICTIM, 200, 600));
	const struct actor *root = cause_root(&out.tree.cause);
	/* What a runtime inlines changes from run to run, so that makes no difference here. */
	assert_string_equal(root->function, "price");
	assert_string_equal(root->source, " (cart.py:7)");
	assert_string_equal(root->caller, "rebuild");
	assert_int_equal(root->stack.count, 2);
	assert_string_equal(root->stack.frames[0].function, "price");
	assert_ptr_equal(root->stack.frames[0].location->caller, root->stack.frames[1].location);
	assert_string_equal(frame_source_text(&root->stack.frames[1]).text, " (cache.py:40)");
}

static void test_a_sleep_says_what_else_it_waited_for(void **unused)
{
	for (int is_poll = 0; is_poll < 2; is_poll++) {
		HISTORY(history);
		sleep_at(&history, 200, 0, VICTIM);
		wake_at(&history, 600, 0, IDLE, WAKE_TIMER, VICTIM);
		measure(&history, 200, 600, 0,
			(struct occurrence){.kind = LATENCY_SLEEP, .tid = VICTIM},
			FUNCTIONS(is_poll ? "ep_poll" : "do_nanosleep"));
		EXPLANATION out = explain_and_forget(&history, span_of(VICTIM, 200, 600));
		assert_string_equal(
			cause_text(&out.tree.cause).text,
			is_poll ? "waiting for any of several descriptors until it timed out"
				: "asleep until a timer fired");
	}
}

static void test_a_name_is_never_read_as_anything_but_a_name(void **unused)
{
	HISTORY(history);
	name_thread(&history, VICTIM, "{time}%s");
	struct stall stall = {.kind = LATENCY_LOCK,
			      .tid = VICTIM,
			      .start_ns = MS(200),
			      .duration_ns = MS(400),
			      .name = "<T as Drop>::drop"};
	EXPLANATION out = explain_and_forget(&history, stall);
	out.fault = HISTORY_NEEDED_ROOT;
	assert_string_equal(
		stall_verdict(&out).text,
		"{time}%s (11) waited 400 ms for a kernel lock. Without scheduler events there is no telling why; record as root.");
}

static uint64_t fingerprint_of(struct convoy convoy)
{
	EXPLANATION out = explain_convoy(convoy);
	return cause_tree_fingerprint(&out.tree);
}

#define FINGERPRINT_WITH(member, value)                 \
	({                                              \
		struct convoy changed = {USUAL_CONVOY}; \
		changed.member = (value);               \
		fingerprint_of(changed);                \
	})

static void test_a_fingerprint_follows_the_cause_and_nothing_else(void **unused)
{
	uint64_t usual = fingerprint_of((struct convoy){USUAL_CONVOY});
	/* Fingerprints of different versions are compared, so this value must stay. */
	assert_int_equal(usual, 0x2af6fe045cae4f32);
	assert_int_equal(FINGERPRINT_WITH(first_tid, 4711), usual);
	assert_int_equal(FINGERPRINT_WITH(load_address, 0x7f1234560000), usual);
	assert_int_equal(FINGERPRINT_WITH(end_ms, 900), usual);
	assert_int_equal(FINGERPRINT_WITH(waiter_function, "insert"), usual);
	assert_int_equal(FINGERPRINT_WITH(holder_name, "worker-27"), usual);
	assert_int_equal(FINGERPRINT_WITH(holder_function, "rebuild.isra.0.cold"), usual);
	assert_int_not_equal(FINGERPRINT_WITH(holder_function, "rebuild.coldStart"), usual);
	assert_int_not_equal(FINGERPRINT_WITH(holder_function, "compact"), usual);
	assert_int_not_equal(FINGERPRINT_WITH(holder_name, "cleaner-1"), usual);
	assert_int_not_equal(FINGERPRINT_WITH(holder_sleeps, true), usual);
	assert_int_not_equal(FINGERPRINT_WITH(is_on_pipe, true), usual);
}

static uint64_t fingerprint_of_stop_in(const char *function)
{
	HISTORY(history);
	see_stack(&history, 300, (struct stack_facts){.since_ns = MS(200), .tid = VICTIM}, NULL,
		  FUNCTIONS(function, "serve"));
	switch_at(&history, 200, 0, VICTIM, TASK_STATE_STOPPED, IDLE);
	wake_at(&history, 600, 0, IDLE, WAKE_TASK, VICTIM);
	EXPLANATION out = explain_and_forget(&history, span_of(VICTIM, 200, 600));
	assert_string_equal(out.tree.cause.type->name, "stopped");
	assert_string_equal(cause_root(&out.tree.cause)->function, function);
	return cause_tree_fingerprint(&out.tree);
}

static void test_a_stop_is_one_cause_wherever_it_strikes(void **unused)
{
	assert_int_equal(fingerprint_of_stop_in("reply"), fingerprint_of_stop_in("poll_clients"));
}

static void test_any_sample_of_many_page_faults_gives_their_file(void **unused)
{
	for (unsigned naming = 0; naming < 3; naming++) {
		HISTORY(history);
		for (unsigned i = 0; i < 40; i++) {
			unsigned ms = 200 + 10 * i, end_ms = ms + 7 + i % 3;
			switch_at(&history, ms, 0, VICTIM, TASK_STATE_IO_WAIT, IDLE);
			wake_at(&history, end_ms, 0, IDLE, WAKE_SOFTIRQ, VICTIM);
			switch_at(&history, end_ms, 0, IDLE, TASK_STATE_RUNNING, VICTIM);
			if (i < 3)
				see_stack(&history, ms + 1,
					  (struct stack_facts){.since_ns = MS(ms), .tid = VICTIM},
					  FUNCTIONS("filemap_fault"), FUNCTIONS("scan", "main"));
			if (i == naming)
				add_record(&history,
					   (struct state_record){.type = STATE_AWAITED,
								 .time_ns = MS(ms + 1),
								 .awaited = {PROCESS, VICTIM},
								 .text = {"/srv/table"}});
		}
		EXPLANATION out = explain_and_forget(&history, span_of(VICTIM, 200, 600));
		assert_non_null(out.tree.cause.file);
		assert_string_equal(out.tree.cause.file, "/srv/table");
	}
}

static void test_a_sleep_whose_wake_up_is_missing_is_still_the_cause(void **unused)
{
	HISTORY(history);
	sleep_at(&history, 200, 0, VICTIM);
	see_stack(&history, 300, (struct stack_facts){.since_ns = MS(200), .tid = VICTIM},
		  FUNCTIONS("do_nanosleep"), FUNCTIONS("nap", "serve"));
	switch_at(&history, 600, 0, IDLE, TASK_STATE_RUNNING, VICTIM);
	EXPLANATION out = explain_and_forget(&history, span_of(VICTIM, 200, 600));
	assert_ptr_equal(out.tree.cause.type, &cause_sleep);
	assert_int_equal(out.tree.cause.ns, MS(400));
	assert_int_equal(out.tree.chain_length, 1);
	assert_string_equal(cause_root(&out.tree.cause)->function, "nap");
}

static void test_one_of_a_crowd_is_not_asked_to_make_way(void **unused)
{
	for (unsigned count = 2; count <= 20; count += 18) {
		HISTORY(history);
		switch_at(&history, 200, 0, VICTIM, TASK_STATE_PREEMPTED, 100);
		for (unsigned i = 1; i <= count; i++)
			switch_at(&history, 200 + i * 400 / count, 0, 99 + i, TASK_STATE_PREEMPTED,
				  i < count ? 100 + i : VICTIM);
		EXPLANATION out = explain_and_forget(&history, span_of(VICTIM, 200, 600));
		assert_non_null(
			strstr(stall_advice(&out).text,
			       count == 2 ? "lower the priority of" : "have fewer threads run"));
	}
}

static uint64_t fingerprint_of_interrupt(const char *task, struct occurrence what)
{
	HISTORY(history);
	name_thread(&history, VICTIM, task);
	what.kind = LATENCY_IRQ;
	what.tid = VICTIM;
	measure(&history, 200, 600, 2, what, NULL);
	EXPLANATION out = explain_and_forget(&history, (struct stall){.kind = LATENCY_IRQ,
								      .tid = VICTIM,
								      .start_ns = MS(200),
								      .duration_ns = MS(400)});
	assert_int_equal(out.tree.cause.cpu, 2);
	assert_int_equal(out.tree.use_ns[USE_INTERRUPTED], MS(400));
	return cause_tree_fingerprint(&out.tree);
}

static void test_an_interrupts_fingerprint_is_its_handlers_whomever_it_strikes(void **unused)
{
	uint64_t usual = fingerprint_of_interrupt("server", (struct occurrence){.name = "nvme0q1"});
	assert_int_equal(fingerprint_of_interrupt("cron", (struct occurrence){.name = "nvme0q7"}),
			 usual);
	assert_int_not_equal(
		fingerprint_of_interrupt("server", (struct occurrence){.name = "eth0"}), usual);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_chain_leads_to_the_largest_cause_with_its_stacks),
		cmocka_unit_test(test_a_verdict_names_a_clone_as_its_source_does),
		cmocka_unit_test(test_work_comes_before_the_contention_that_stretched_it),
		cmocka_unit_test(test_a_kernel_thread_that_only_brings_the_news_is_not_followed),
		cmocka_unit_test(test_shares_of_one_kind_count_together_and_each_has_its_branch),
		cmocka_unit_test(test_a_deadlock_outweighs_the_history_that_is_missing),
		cmocka_unit_test(test_whoever_had_the_cpu_is_the_root_beside_the_chain),
		cmocka_unit_test(test_whoever_kept_interrupts_off_ends_the_chain),
		cmocka_unit_test(test_frames_without_an_address_keep_their_source_and_can_be_named),
		cmocka_unit_test(test_a_sleep_says_what_else_it_waited_for),
		cmocka_unit_test(test_a_name_is_never_read_as_anything_but_a_name),
		cmocka_unit_test(test_a_stop_is_one_cause_wherever_it_strikes),
		cmocka_unit_test(test_any_sample_of_many_page_faults_gives_their_file),
		cmocka_unit_test(test_a_sleep_whose_wake_up_is_missing_is_still_the_cause),
		cmocka_unit_test(test_one_of_a_crowd_is_not_asked_to_make_way),
		cmocka_unit_test(test_a_fingerprint_follows_the_cause_and_nothing_else),
		cmocka_unit_test(
			test_an_interrupts_fingerprint_is_its_handlers_whomever_it_strikes),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
