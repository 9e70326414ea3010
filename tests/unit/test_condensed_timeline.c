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
	each_segment(at, &all) {
		ns += at->activity == ACTIVITY_RUNNING && at->tid == holder ? length_of(at->time)
									    : 0;
	}
	return ns / MS(1);
}

static void assert_same(struct segments one, struct segments other)
{
	assert_true(one.count > 10);
	assert_int_equal(one.count, other.count);
	for (size_t i = 0; i < one.count; i++) {
		struct segment a = segment_at(&one, i), b = segment_at(&other, i);
		assert_memory_equal(&a.time, &b.time, sizeof(a.time));
		assert_int_equal(a.activity, b.activity);
		assert_int_equal(a.tid, b.tid);
		assert_int_equal(a.cpu, b.cpu);
		assert_int_equal(a.context, b.context);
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

/* Its times pass 2^32 ns, where a packed segment's own half of the time wraps. */
static void test_segments_are_found_within_and_between_windows(void **unused)
{
	struct interval windows[] = {{MS(4000), MS(4500)}, {MS(9000), MS(9200)}};
	AUTO(timeline_free) struct timeline *timeline = timeline_new(0, windows, 2);
	AUTO_VEC event_list events = {0};
	for (uint32_t turn = 0; turn < 100; turn++)
		add_switch(&events, MS(100 * turn), 0, 1 + turn % 2, 2 - turn % 2);
	vec_each(event, &events)
		assert_true(timeline_add(timeline, event));
	assert_true(timeline_finish(timeline, MS(10000)));
	for (uint64_t ms = 9950; ms > 50; ms -= 100) {
		struct segments found =
			timeline_cpu(timeline, 0, (struct interval){MS(ms), MS(ms + 1)});
		assert_int_equal(found.count, ms > 4000 && ms < 9200);
		each_segment(at, &found) {
			bool is_between = ms > 4500 && ms < 9000;
			assert_int_equal(at->time.start_ns, is_between ? MS(4500) : MS(ms - 50));
			assert_int_equal(at->time.end_ns, is_between ? MS(9000) : MS(ms + 50));
			assert_int_equal(at->tid, is_between ? ID_UNKNOWN : 2 - ms / 100 % 2);
		}
	}
	assert_int_equal(timeline_cpu(timeline, 0, always).count, 5 + 1 + 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_quiet_threads_stay_exact_and_busy_ones_keep_their_shares),
		cmocka_unit_test(test_segments_are_found_within_and_between_windows),
		cmocka_unit_test(test_more_threads_than_fit_are_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
