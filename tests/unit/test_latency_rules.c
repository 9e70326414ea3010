#include "unit.h"

#include "latency_programs.h"
#include "latency_rules.h"
#include "units.h"

#include <pthread.h>

#define RELOADS 200000

static struct latency_control control;
static struct capture_config configs[2];
static bool race_is_over;

static void apply(const struct capture_config *config)
{
	latency_rules_apply(&control, &(struct latency_settings){.tick_ns = NS_PER_MS},
			    &(struct source_setup){.config = config});
}

static void *reload_in_turn(void *unused)
{
	for (int i = 0; i < RELOADS; i++)
		apply(&configs[i % 2]);
	__atomic_store_n(&race_is_over, true, __ATOMIC_RELAXED);
	return unused;
}

static void test_a_rule_that_a_reload_only_moves_holds_throughout(void **state)
{
	static const char *const rules[] = {"runq:ours=1s", "runq:theirs=2s"};
	struct error err;
	for (size_t i = 0; i < 4; i++)
		assert_int_equal(
			slow_rules_add(&configs[i / 2].latency.rules, rules[(i + i / 2) % 2], &err),
			0);
	apply(&configs[0]);
	const struct latency latency = {.control = &control};
	const struct task_occurrence who = {.what.kind = LATENCY_RUNQ, .comm = "ours"};
	pthread_t thread;
	assert_int_equal(pthread_create(&thread, NULL, reload_in_turn, NULL), 0);
	size_t wrong = 0;
	do
		wrong += latency_threshold(&latency, &who) != NS_PER_S;
	while (!__atomic_load_n(&race_is_over, __ATOMIC_RELAXED));
	pthread_join(thread, NULL);
	assert_int_equal(wrong, 0);
}

static void test_a_rule_covers_what_its_name_means_for_its_kind(void **state)
{
	static const struct {
		const char *rule;
		struct slow_query query;
		bool applies;
	} cases[] = {
		{"runq=1s", {.kind = LATENCY_RUNQ}, true},
		{"runq=1s", {.kind = LATENCY_IO}, false},
		{"runq:systemd-journald=1s", {LATENCY_RUNQ, .thread = "systemd-journal"}, true},
		{"runq:systemd-journald=1s", {LATENCY_RUNQ, .process = "systemd-journal"}, true},
		{"runq:systemd=1s", {LATENCY_RUNQ, .thread = "systemd-journal"}, false},
		{"softirq:tasklet=1s", {LATENCY_SOFTIRQ, .name = "TASKLET"}, true},
		{"io:/dev/sda=1s", {LATENCY_IO, .name = "sda"}, true},
		{"io:sda=1s", {LATENCY_IO, .name = "sdaa"}, false},
		{"io:sda=1s", {LATENCY_IO, .name = "sdb", .thread = "sda"}, false},
		{"irq:a-handler-with-more-than-31-bytes=1s",
		 {LATENCY_IRQ, .name = "a-handler-with-more-than-31-byt"},
		 true},
		{"span:a-span-with-more-than-31-bytes-one=1s",
		 {LATENCY_SPAN, .name = "a-span-with-more-than-31-bytes-two"},
		 false},
		{"span:request=1s", {LATENCY_SPAN, .name = "other", .thread = "request"}, false},
		{"lock:do_exit=1s", {LATENCY_LOCK, .name = "do_exit"}, true},
		{"reclaim:direct=1s", {LATENCY_RECLAIM, .name = "direct"}, false},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct slow_rules rules = {0};
		assert_int_equal(slow_rules_add(&rules, cases[i].rule, NULL), 0);
		bool applies = slow_threshold_of(&rules, &cases[i].query) == NS_PER_S;
		assert_string_equal(applies ? cases[i].rule : "",
				    cases[i].applies ? cases[i].rule : "");
	}
}

static void test_the_first_rule_with_a_name_beats_one_without(void **state)
{
	static const char *const texts[] = {"runq=1s", "runq:server=3s", "runq:worker=2s"};
	struct slow_rules rules = {0};
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		assert_int_equal(slow_rules_add(&rules, texts[i], NULL), 0);
	struct slow_query query = {.kind = LATENCY_RUNQ, .thread = "worker", .process = "server"};
	assert_int_equal(slow_threshold_of(&rules, &query), 3 * NS_PER_S);
	query.process = NULL;
	assert_int_equal(slow_threshold_of(&rules, &query), 2 * NS_PER_S);
	query.thread = NULL;
	assert_int_equal(slow_threshold_of(&rules, &query), NS_PER_S);
}

static void test_kinds_keep_the_numbers_and_places_that_files_hold(void **state)
{
	static const char *const released[] = {
		"runq",	  "blocked",	"io",	"irq",	 "softirq", "lock",  "reclaim",
		"irqoff", "preemptoff", "span", "sleep", "wakeup",  "pause", "crash"};
	for (unsigned kind = 0; kind < ARRAY_SIZE(released); kind++) {
		assert_string_equal(kind_facts(kind)->name, released[kind]);
		assert_int_equal(kind_facts(kind)->has_profile, kind < 10);
		assert_int_equal(profile_place(kind), LESSER(kind, 10));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_rule_that_a_reload_only_moves_holds_throughout),
		cmocka_unit_test(test_a_rule_covers_what_its_name_means_for_its_kind),
		cmocka_unit_test(test_the_first_rule_with_a_name_beats_one_without),
		cmocka_unit_test(test_kinds_keep_the_numbers_and_places_that_files_hold),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
