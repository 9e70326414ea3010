#include "unit.h"

#include "usual_time.h"

#define FAST_BUCKET 16
#define SLOW_BUCKET 28

static struct usual_time usual;
static struct histogram total;

static int forget(void **state)
{
	usual = (struct usual_time){0};
	total = (struct histogram){0};
	return 0;
}

static void add_windows(unsigned count, uint64_t fast, uint64_t slow)
{
	while (count--) {
		total.buckets[FAST_BUCKET] += fast;
		total.buckets[SLOW_BUCKET] += slow;
		assert_int_equal(usual_time_add(&usual, &total), fast || slow);
	}
}

static void test_silence_teaches_nothing(void **state)
{
	add_windows(10, 0, 0);
	assert_int_equal(usual_time_ns(&usual), 0);
	add_windows(1, 1, 0);
	add_windows(2 * USUAL_WINDOWS, 0, 0);
	assert_int_equal(usual_time_ns(&usual), 2ULL << FAST_BUCKET);
}

static void test_a_stall_with_many_victims_does_not_become_usual(void **state)
{
	add_windows(1, 10, 0);
	add_windows(1, 0, 100000);
	assert_int_equal(usual_time_ns(&usual), 2ULL << FAST_BUCKET);
}

static void test_a_stall_that_spoils_several_early_windows_does_not_become_usual(void **state)
{
	add_windows(4, 20, 0);
	add_windows(3, 0, 2);
	assert_int_equal(usual_time_ns(&usual), 2ULL << FAST_BUCKET);
	add_windows(2, 0, 2);
	assert_int_equal(usual_time_ns(&usual), 2ULL << SLOW_BUCKET);
}

static void test_over_one_in_a_hundred_in_most_windows_is_usual(void **state)
{
	add_windows(50, 99, 1);
	assert_int_equal(usual_time_ns(&usual), 2ULL << FAST_BUCKET);
	add_windows(50, 98, 2);
	assert_int_equal(usual_time_ns(&usual), 2ULL << SLOW_BUCKET);
}

static void test_it_follows_a_lasting_change_both_ways(void **state)
{
	add_windows(USUAL_WINDOWS, 10, 0);
	add_windows(USUAL_WINDOWS / 10, 0, 10);
	assert_int_equal(usual_time_ns(&usual), 2ULL << FAST_BUCKET);
	add_windows(1, 0, 10);
	assert_int_equal(usual_time_ns(&usual), 2ULL << SLOW_BUCKET);
	add_windows(USUAL_WINDOWS, 10, 0);
	assert_int_equal(usual_time_ns(&usual), 2ULL << FAST_BUCKET);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(test_silence_teaches_nothing, forget),
		cmocka_unit_test_setup(test_a_stall_with_many_victims_does_not_become_usual,
				       forget),
		cmocka_unit_test_setup(
			test_a_stall_that_spoils_several_early_windows_does_not_become_usual,
			forget),
		cmocka_unit_test_setup(test_over_one_in_a_hundred_in_most_windows_is_usual, forget),
		cmocka_unit_test_setup(test_it_follows_a_lasting_change_both_ways, forget),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
