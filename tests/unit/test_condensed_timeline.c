/* A timeline that is condensed, saved and restored, beside one that had every event. */
#include "made_up_history.h"

#include "condensed_timeline.h"

#define SEGMENTS_MAX 2000
#define END_NS MS(HISTORY_TO)
#define SEEDS 20

enum { PING = 100, PONG, QUIET_FIRST, QUIET_END = QUIET_FIRST + 4 };

static const struct interval always = {0, UINT64_MAX};

typedef VEC(struct event) event_list;

static void add_switch(event_list *events, uint64_t ns, uint32_t cpu, uint32_t from, uint32_t to)
{
	assert_true(vec_push(events, (struct event){.type = EVENT_SWITCH,
						    .time_ns = ns,
						    .cpu = cpu,
						    .tid = from,
						    .other_tid = to,
						    .prev.state = TASK_STATE_SLEEPING}));
}

static void hand_over(event_list *events, uint64_t ns, uint32_t cpu, uint32_t from, uint32_t to)
{
	assert_true(vec_push(events, (struct event){.type = EVENT_WAKING,
						    .time_ns = ns,
						    .cpu = cpu,
						    .tid = from,
						    .other_tid = to,
						    .wake.context = WAKE_TASK}));
	add_switch(events, ns + 1000, cpu, from, to);
}

/* Two threads take turns on CPU 0 every few microseconds, and four on CPU 1 now and then. */
static event_list make_events(unsigned seed)
{
	event_list events = {0};
	uint32_t busy = PING, quiet = QUIET_FIRST;
	for (uint64_t ns = MS(HISTORY_FROM);
	     (ns += busy == PING ? 30000 : 10000) < END_NS - MS(1);) {
		hand_over(&events, ns, 0, busy, PING + PONG - busy);
		busy = PING + PONG - busy;
		uint32_t next = QUIET_FIRST + (uint32_t)rand_r(&seed) % (QUIET_END - QUIET_FIRST);
		if (rand_r(&seed) % 500 == 0 && next != quiet) {
			hand_over(&events, ns + 2000, 1, quiet, next);
			quiet = next;
		}
	}
	return events;
}

/* The recorder has read up to the second time, and its rings begin at the first. */
static struct timeline *spliced(const event_list *events, uint64_t rings_ns, uint64_t read_ns)
{
	AUTO(timeline_free) struct timeline *kept = timeline_new(MS(HISTORY_FROM), &always, 1);
	vec_each(event, events)
		if (event->time_ns <= read_ns)
			assert_true(timeline_add(kept, event) &&
				    timeline_condense(kept, SEGMENTS_MAX));
	struct bytes records = {0};
	timeline_save(kept, read_ns, &records);
	assert_in_range(records.size, 1, (SEGMENTS_MAX + 10) * 48);
	AUTO(state_free) struct state *state = NULL;
	assert_int_equal(state_load(&records, UINT64_MAX, &state, NULL), 0);
	struct timeline *timeline = timeline_new(MS(HISTORY_FROM), &always, 1);
	assert_true(timeline_restore(timeline, state, rings_ns));
	vec_each(event, events)
		if (event->time_ns >= rings_ns)
			assert_true(timeline_add(timeline, event));
	assert_true(timeline_finish(timeline, END_NS));
	return timeline;
}

/* Of a thread, or with a holder, of a CPU. */
static uint64_t running_ms(struct segments all, uint32_t holder)
{
	uint64_t ns = 0;
	for (const struct segment *at = all.first; at != all.end; at++) {
		assert_true(at == all.first || at[-1].time.end_ns == at->time.start_ns);
		ns += at->activity == ACTIVITY_RUNNING && at->tid == holder ? length_of(at->time)
									    : 0;
	}
	return ns / MS(1);
}

static void assert_same(struct segments one, struct segments other)
{
	assert_true(one.end - one.first > 10);
	assert_int_equal(one.end - one.first, other.end - other.first);
	for (; one.first != one.end; one.first++, other.first++) {
		assert_memory_equal(&one.first->time, &other.first->time, sizeof(one.first->time));
		assert_int_equal(one.first->activity, other.first->activity);
		assert_int_equal(one.first->tid, other.first->tid);
		assert_int_equal(one.first->cpu, other.first->cpu);
		assert_int_equal(one.first->context, other.first->context);
	}
}

static void test_quiet_threads_stay_exact_and_busy_ones_keep_their_shares(void **unused)
{
	for (unsigned seed = 0; seed < SEEDS; seed++) {
		AUTO_VEC event_list events = make_events(seed);
		AUTO(timeline_free)
		struct timeline *whole = timeline_new(MS(HISTORY_FROM), &always, 1);
		vec_each(event, &events)
			assert_true(timeline_add(whole, event));
		assert_true(timeline_finish(whole, END_NS));
		uint64_t rings_ns = MS(500 + 17 * seed) + 1;
		AUTO(timeline_free)
		struct timeline *joined = spliced(&events, rings_ns, rings_ns + MS(seed));
		for (uint32_t tid = QUIET_FIRST; tid < QUIET_END; tid++)
			assert_same(timeline_thread(whole, tid, always),
				    timeline_thread(joined, tid, always));
		assert_same(timeline_cpu(whole, 1, always), timeline_cpu(joined, 1, always));
		uint64_t ms = running_ms(timeline_thread(whole, PING, always), ID_UNKNOWN);
		assert_in_range(ms, 660, 690);
		assert_in_range(running_ms(timeline_thread(joined, PING, always), ID_UNKNOWN),
				ms - 20, ms + 20);
		assert_in_range(running_ms(timeline_cpu(joined, 0, always), PING), ms - 20,
				ms + 20);
	}
}

static void test_more_threads_than_fit_are_refused(void **unused)
{
	AUTO(timeline_free) struct timeline *timeline = timeline_new(0, &always, 1);
	AUTO_VEC event_list events = {0};
	for (uint32_t tid = 1; tid < SEGMENTS_MAX; tid++)
		add_switch(&events, MS(tid), 0, tid, tid + 1);
	vec_each(event, &events)
		assert_true(timeline_add(timeline, event));
	assert_false(timeline_condense(timeline, SEGMENTS_MAX));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_quiet_threads_stay_exact_and_busy_ones_keep_their_shares),
		cmocka_unit_test(test_more_threads_than_fit_are_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
