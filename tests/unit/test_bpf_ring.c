/* Races the real BPF writer. Needs root and two CPUs. */
#include "unit.h"

#include "capture.h"
#include "clocks.h"
#include "event.h"

#include <pthread.h>
#include <sched.h>

#define RACES_WANTED 300
#define RACE_MAX_NS (20 * NS_PER_S)

static bool race_is_over;
static int cpus[2];
static uint32_t yielders[2];

static void pin(int cpu)
{
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	sched_setaffinity(0, sizeof(set), &set);
}

static void *yield_until_over(void *tid)
{
	__atomic_store_n((uint32_t *)tid, (uint32_t)gettid(), __ATOMIC_RELAXED);
	pin(cpus[1]);
	while (!__atomic_load_n(&race_is_over, __ATOMIC_RELAXED))
		sched_yield();
	return NULL;
}

/* The writer is caught in the act, so compare what two copies say about the same page. */
static void expect_same_start(const struct page *early, const struct page *late)
{
	assert_int_equal(early->header.base_time, late->header.base_time);
	assert_int_equal(early->header.events_before, late->header.events_before);
	assert_true(early->header.committed_bytes <= late->header.committed_bytes);
	assert_true(memcmp(early->data, late->data, early->header.committed_bytes) == 0);
}

/* Copies one page from its birth until the writer takes it back. Returns how often that worked. */
static size_t follow_page(const struct page *live)
{
	static struct page copies[2];
	uint64_t sequence = __atomic_load_n(&live->header.sequence, __ATOMIC_ACQUIRE);
	size_t count = 0;
	for (; page_copy(live, sequence, &copies[count % 2]); count++)
		if (count)
			expect_same_start(&copies[(count - 1) % 2], &copies[count % 2]);
	if (!count)
		return 0;
	/*
	 * The task that a switch leaves is the one that the switch before it chose. That is checked
	 * for our own, since a sandbox's kernel may hide others from every tracer.
	 */
	const struct page *last = &copies[(count - 1) % 2];
	struct record_walk walk = page_records(last);
	struct event event;
	int64_t running = -1;
	for (struct record record; record_next(&walk, &record) > 0;) {
		assert_true(event_decode(last, &record, &event));
		if (running > 0 && (running == yielders[0] || running == yielders[1]) &&
		    event.type == EVENT_SWITCH)
			assert_int_equal(event.tid, running);
		if (event.type == EVENT_SWITCH)
			running = event.other_tid;
	}
	assert_int_equal(cursor_left(&walk.cursor), 0);
	return count;
}

static void test_a_reader_racing_the_bpf_writer_gets_no_torn_page(void **state)
{
	cpu_set_t allowed;
	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int cpu = 0, found = 0; cpu < CPU_SETSIZE && found < 2; cpu++)
		if (CPU_ISSET(cpu, &allowed))
			cpus[found++] = cpu;
	struct capture_config config = {
		.memory_bytes = 64 * KIB * (uint64_t)sysconf(_SC_NPROCESSORS_ONLN),
		.scope = {{(uint32_t)getpid()}, 1},
	};
	struct error err;
	AUTO(loop_free) struct loop *loop = NULL;
	AUTO(capture_free) struct capture *capture = NULL;
	AUTO_VALUE(capture_view_clear) struct capture_view view = {0};
	assert_int_equal(loop_new(&loop, &err), 0);
	assert_int_equal(
		capture_start(&config, &(struct capture_setup){.loop = loop}, &capture, &err), 0);
	assert_int_equal(capture_view(capture, &view, &err), 0);
	const struct page *page = NULL;
	vec_each(ring, &view.rings)
		if (ring->stream == STREAM_SCHED && ring->writer == (uint32_t)cpus[1])
			page = ring->pages;

	pthread_t threads[2];
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, yield_until_over, &yielders[i]),
				 0);
	pin(cpus[0]);
	size_t races = 0;
	uint64_t deadline_ns = monotonic_ns() + RACE_MAX_NS;
	while (page && races < RACES_WANTED && monotonic_ns() < deadline_ns)
		races += follow_page(page) > 1;
	__atomic_store_n(&race_is_over, true, __ATOMIC_RELAXED);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], NULL);
	assert_true(races > 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_reader_racing_the_bpf_writer_gets_no_torn_page),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
