/* Which differences between two recordings count, on seeded figures with a known truth. */
#include "unit.h"

#include "judging.h"

#include <math.h>

#define PAIRS 200
#define SAMPLE_NS (10 * NS_PER_MS)
#define COMPARISON AUTO_VALUE(comparison_clear) struct comparison

/* One side's truth. */
struct load {
	double seconds, request_ms, function_share, stalls_a_second;
};

#define USUAL_LOAD .seconds = 4, .request_ms = 1, .function_share = 0.1, .stalls_a_second = 0.02

static struct tally *tally_of(struct comparison *comparison, enum side side, enum figure_type type,
			      const char *name)
{
	return &comparison_figure(comparison, type, "shop", name, 0)->sides[side];
}

static void add_sample(struct comparison *comparison, enum side side, const char *function,
		       unsigned depth, size_t slice)
{
	struct figure *figure = comparison_figure(comparison, FIGURE_FUNCTION, "shop", function, 0);
	tally_add(&figure->sides[side], SAMPLE_NS);
	figure->sides[side].slice_ns[slice] += SAMPLE_NS;
	figure->depths += depth;
}

static void add_side(struct comparison *comparison, enum side side, struct load load)
{
	size_t ticks = (size_t)(load.seconds * 100);
	for (enum figure_type type = 0; type < FIGURE_TYPE_END; type++)
		comparison->over_ns[side][type] = ticks * SAMPLE_NS;
	for (size_t tick = 0; tick < ticks; tick++) {
		bool is_in_function = drand48() < load.function_share;
		if (is_in_function)
			add_sample(comparison, side, "price", 0, tick * SLICES / ticks);
		if (is_in_function || drand48() < 0.05)
			add_sample(comparison, side, "serve", 1, tick * SLICES / ticks);
		uint64_t ns = (uint64_t)(-log(drand48()) * load.request_ms * 1e6) + 1;
		struct tally *service = tally_of(comparison, side, FIGURE_SERVICE, "shop:80");
		tally_add(service, ns);
		service->buckets[63 - __builtin_clzll(ns)]++;
		if (drand48() < load.stalls_a_second / 100)
			tally_add(tally_of(comparison, side, FIGURE_CAUSE, "sleep"),
				  120 * NS_PER_MS);
	}
}

/* In how many pairs anything counts, or else this alone, and as worse. */
static unsigned times_found(struct load good, struct load bad, const char *name)
{
	unsigned count = 0;
	srand48(1);
	for (unsigned pair = 0; pair < PAIRS; pair++) {
		COMPARISON comparison = {0};
		add_side(&comparison, SIDE_GOOD, good);
		add_side(&comparison, SIDE_BAD, bad);
		comparison_judge(&comparison);
		const struct figure *first = comparison.figures.items;
		count += first->is_beyond_noise &&
			 (!name || (strcmp(first->name, name) == 0 && first->change > 0 &&
				    !first[1].is_beyond_noise));
	}
	return count;
}

#define LOAD_WITH(member, value)                    \
	({                                          \
		struct load changed = {USUAL_LOAD}; \
		changed.member = (value);           \
		changed;                            \
	})

static void test_like_loads_hardly_ever_differ_however_long_each_is(void **unused)
{
	struct load usual = {USUAL_LOAD}, stalling = LOAD_WITH(stalls_a_second, 2);
	assert_in_range(times_found(usual, usual, NULL), 0, PAIRS / 40);
	assert_in_range(times_found(stalling, stalling, NULL), 0, PAIRS / 40);
	assert_in_range(times_found(LOAD_WITH(seconds, 1), LOAD_WITH(seconds, 60), NULL), 0,
			PAIRS / 40);
}

static void test_each_regression_is_found_alone(void **unused)
{
	struct load usual = {USUAL_LOAD};
	unsigned least = PAIRS * 19 / 20;
	assert_in_range(times_found(usual, LOAD_WITH(function_share, 0.35), "price"), least, PAIRS);
	assert_in_range(times_found(usual, LOAD_WITH(request_ms, 2.5), "shop:80"), least, PAIRS);
	assert_in_range(times_found(usual, LOAD_WITH(stalls_a_second, 4), "sleep"), least, PAIRS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_like_loads_hardly_ever_differ_however_long_each_is),
		cmocka_unit_test(test_each_regression_is_found_alone),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
