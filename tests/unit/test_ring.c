#include "unit.h"

#include "ring.h"

#include <pthread.h>

#define RING_PAGES 2
#define RACES_WANTED 20000
#define ATTEMPTS_MAX 20000000

static struct page pages[RING_PAGES], copies[RING_PAGES];

static struct test_writer new_writer(void)
{
	pages_label(pages, RING_PAGES, &(struct ring_identity){.stream = STREAM_SCHED});
	return (struct test_writer){pages, RING_PAGES};
}

/* Event N has the time 3N and the value N, so any mix of two laps shows. */
static void write_next(struct test_writer *writer)
{
	test_write(writer, writer->events * 3, TAG_SWITCH, writer->events);
}

static struct ring_view view_of(const struct test_writer *writer)
{
	struct ring_view view = {pages, RING_PAGES, STREAM_SCHED};
	view.events = __atomic_load_n(&writer->events, __ATOMIC_ACQUIRE);
	view.sequence = __atomic_load_n(&writer->sequence, __ATOMIC_ACQUIRE);
	return view;
}

static void expect_unbroken(const struct ring_copy *copy, uint64_t written)
{
	uint64_t next = copy->overwritten;
	for (size_t i = 0; i < copy->page_count; i++) {
		struct record_walk walk = page_records(&copy->pages[i]);
		struct record record = {0};
		int r;
		for (; (r = record_next(&walk, &record)) > 0; next++)
			if (record.value != next || record.time != next * 3)
				assert_int_equal(record.value + (record.time << 32),
						 next + (next * 3 << 32));
		assert_int_equal(r, 0);
	}
	assert_int_equal(next, written);
	assert_int_equal(copy->events + copy->overwritten, written);
}

static void test_kept_and_overwritten_add_up_after_every_event(void **state)
{
	struct test_writer writer = new_writer();
	for (uint64_t written = 0; written < 2000; written++, write_next(&writer)) {
		struct ring_view view = view_of(&writer);
		struct ring_copy copy = ring_copy(&view, 0, copies);
		expect_unbroken(&copy, written);
		assert_true(copy.events >= LESSER(written, PAGE_DATA_BYTES / 12));
		uint64_t oldest_ns;
		struct ring_copy measured = ring_measure(&view, 0, &oldest_ns);
		assert_int_equal(measured.events, copy.events);
		assert_int_equal(measured.complete_from_ns, copy.overwritten * 3);
	}
}

static void test_a_copy_ends_where_the_view_was_taken(void **state)
{
	for (uint64_t later = 0; later < 1000; later += 37) {
		struct test_writer writer = new_writer();
		while (writer.events < 500)
			write_next(&writer);
		struct ring_view view = view_of(&writer);
		while (writer.events < 500 + later)
			write_next(&writer);
		struct ring_copy copy = ring_copy(&view, 0, copies);
		expect_unbroken(&copy, 500);
	}
}

/* Copies a ring of three slots, whose middle page is void. Each other page has 10 events. */
static struct ring_copy copy_with_gap(uint64_t events_in_gap)
{
	static struct page live[3], buffer[3];
	pages_label(live, 3, &(struct ring_identity){.stream = STREAM_SCHED});
	uint64_t events = 0;
	for (uint64_t sequence = 1; sequence <= 3; sequence += 2) {
		struct page *page = &live[sequence - 1];
		events += sequence == 3 ? events_in_gap : 0;
		page_begin(page, sequence, events * 3, events);
		for (int i = 0; i < 10; i++, events++) {
			struct short_record record = {.head = record_head(TAG_SWITCH, i ? 3 : 0),
						      .value = events};
			assert_true(page_append(page, &record, sizeof(record)));
		}
	}
	struct ring_view view = {.pages = live, .page_count = 3, .sequence = 3, .events = events};
	struct ring_copy copy = ring_copy(&view, 0, buffer);
	expect_unbroken(&copy, events);
	return copy;
}

static void test_a_page_that_was_left_out_costs_no_history(void **state)
{
	assert_int_equal(copy_with_gap(0).events, 20);
}

static void test_a_copy_begins_after_events_that_are_missing(void **state)
{
	assert_int_equal(copy_with_gap(1).events, 10);
}

static bool race_is_over;

static void *write_until_over(void *writer)
{
	while (!__atomic_load_n(&race_is_over, __ATOMIC_RELAXED))
		write_next(writer);
	return NULL;
}

static void test_a_reader_racing_a_wrapping_writer_gets_no_torn_page(void **state)
{
	static struct test_writer writer;
	writer = new_writer();
	pthread_t thread;
	assert_int_equal(pthread_create(&thread, NULL, write_until_over, &writer), 0);
	size_t overtaken = 0, whole = 0;
	for (size_t i = 0; i < ATTEMPTS_MAX && (overtaken < RACES_WANTED || whole < RACES_WANTED);
	     i++) {
		struct ring_view view = view_of(&writer);
		struct ring_copy copy = ring_copy(&view, 0, copies);
		expect_unbroken(&copy, view.events);
		*(copy.page_count < ring_filled_pages(&view) ? &overtaken : &whole) += 1;
	}
	__atomic_store_n(&race_is_over, true, __ATOMIC_RELAXED);
	pthread_join(thread, NULL);
	/* Otherwise there was no race, and the test has shown nothing. */
	assert_true(overtaken > 0 && whole > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_kept_and_overwritten_add_up_after_every_event),
		cmocka_unit_test(test_a_copy_ends_where_the_view_was_taken),
		cmocka_unit_test(test_a_page_that_was_left_out_costs_no_history),
		cmocka_unit_test(test_a_copy_begins_after_events_that_are_missing),
		cmocka_unit_test(test_a_reader_racing_a_wrapping_writer_gets_no_torn_page),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
