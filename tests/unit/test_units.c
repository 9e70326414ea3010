#include "unit.h"

#include "clocks.h"

#include <stdio.h>

typedef int (*parser)(const char *text, uint64_t *ret, struct error *err);

static void expect(parser parse, const char *text, uint64_t wanted)
{
	uint64_t value = 12345;
	struct error err = {""};
	if (parse(text, &value, &err) < 0 || value != wanted)
		print_error("'%s': %s\n", text, err.message);
	assert_int_equal(value, wanted);
}

static void expect_refusal(parser parse, const char *text, const char *cause)
{
	uint64_t value = 12345;
	struct error err = {""};
	assert_true(parse(text, &value, &err) < 0);
	assert_int_equal(value, 12345);
	if (!strstr(err.message, cause))
		assert_string_equal(err.message, cause);
}

static void test_sizes_are_read_as_people_type_them(void **state)
{
	const char *spellings[] = {"64M",      "64MiB",		 "64 mb",      "64m",
				   " 64 MB ",  "64Mi",		 "65536k",     "0.0625G",
				   "67108864", "67108864 bytes", "64\u00a0MB", "64M\r"};
	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
		expect(parse_size, spellings[i], 64 * MIB);
	expect(parse_size, ".5K", 512);
	expect(parse_size, "1T", 1024 * GIB);
}

static void test_durations_are_exact(void **state)
{
	expect(parse_duration, "0.5s", 500000000);
	expect(parse_duration, "20ms", 20000000);
	expect(parse_duration, "20 MS", 20000000);
	expect(parse_duration, "0.1s", 100000000);
	expect(parse_duration, "250\u00b5s", 250000);
	expect(parse_duration, "1h30m", 5400 * NS_PER_S);
	expect(parse_duration, "2 days", 172800 * NS_PER_S);
	expect(parse_duration, "0", 0);
	expect(parse_seconds, "9007199.254740993", 9007199254740993);
	expect(parse_rate, "1.5 kHz", 1500);
}

static void test_bad_quantities_are_refused_with_the_cause(void **state)
{
	expect_refusal(parse_size, "", "is not a size");
	expect_refusal(parse_size, "-1M", "is not a size");
	expect_refusal(parse_size, "1,5G", "is not a size");
	expect_refusal(parse_size, "1M 2K", "is not a size");
	expect_refusal(parse_size, "64Q", "unknown unit");
	expect_refusal(parse_size, "17000000T", "too large");
	expect_refusal(parse_size, "99999999999999999999999999999999999999999999T", "too large");
	expect_refusal(parse_duration, "20", "needs a unit");
	expect_refusal(parse_duration, "1M", "minutes or months");
	expect_refusal(parse_duration, "1h30", "needs a unit");
	expect_refusal(parse_duration, "1.2.3s", "unknown unit");
	expect_refusal(parse_count, "1.5", "whole number");
	expect_refusal(parse_count, "3x", "whole number");
	expect_refusal(parse_count, "18446744073709551616", "too large");
}

static void test_what_is_printed_can_be_typed_back(void **state)
{
	uint64_t seed = 1;
	for (int i = 0; i < 1000; i++) {
		uint64_t ns = draw(&seed, 4000000000) * NS_PER_S + draw(&seed, NS_PER_S);
		expect(parse_seconds, seconds_text(ns).text, ns);
		expect(parse_date, date_text(ns, true).text, ns);
	}
	expect(parse_size, size_text(64 * MIB).text, 64 * MIB);
	expect(parse_duration, duration_text(20 * NS_PER_MS).text, 20 * NS_PER_MS);
	assert_string_equal(count_text(1234567).text, "1,234,567");
}

static void test_dates_take_a_zone_or_local_time(void **state)
{
	const uint64_t noon_ns = 1769860800 * NS_PER_S;
	setenv("TZ", "TEST-2", 1);
	expect(parse_date, "2026-01-31T12:00:00Z", noon_ns);
	expect(parse_date, "2026-01-31 13:00 +01:00", noon_ns);
	expect(parse_date, "2026-01-31 14:00:00", noon_ns);
	expect(parse_date, "2026-01-31 ", noon_ns - 14 * 3600 * NS_PER_S);
	expect_refusal(parse_date, "2026-02-31T12:00:00Z", "not a date");
	expect_refusal(parse_date, "12:00", "not a date");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_sizes_are_read_as_people_type_them),
		cmocka_unit_test(test_durations_are_exact),
		cmocka_unit_test(test_bad_quantities_are_refused_with_the_cause),
		cmocka_unit_test(test_what_is_printed_can_be_typed_back),
		cmocka_unit_test(test_dates_take_a_zone_or_local_time),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
