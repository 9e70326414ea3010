#include "unit.h"

#include "output.h"

#include <inttypes.h>
#include <stdio.h>

static struct output out = {.fd = -1};

static const char *taken(void)
{
	out.buffer[out.used] = '\0';
	out.used = 0;
	return out.buffer;
}

static void test_foreign_text_is_escaped(void **state)
{
	static const struct {
		const char *raw, *text, *json;
	} cases[] = {
		{"plain", "plain", "plain"},
		{"caf\xc3\xa9 \xf0\x9f\x99\x82", "caf\xc3\xa9 \xf0\x9f\x99\x82",
		 "caf\xc3\xa9 \xf0\x9f\x99\x82"},
		{"\x1b[2J\n\x7f", "\\x1b[2J\\x0a\\x7f", "\\u001b[2J\\u000a\\u007f"},
		{"\"\\", "\"\\\\", "\\\"\\\\"},
		{"\xc2\x9b", "\\xc2\\x9b", "\\u009b"},
		{"\xe2\x80\xa8", "\\xe2\\x80\\xa8", "\\u2028"},
		{"cut\xe2\x82", "cut\\xe2\\x82", "cut\\ufffd\\ufffd"},
		{"\xc0\x9b", "\\xc0\\x9b", "\\ufffd\\ufffd"},
		{"\xed\xa0\x80", "\\xed\\xa0\\x80", "\\ufffd\\ufffd\\ufffd"},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		output_text(&out, cases[i].raw);
		assert_string_equal(taken(), cases[i].text);
		output_json_text(&out, cases[i].raw);
		assert_string_equal(taken(), cases[i].json);
		assert_int_equal(text_is_plain(cases[i].raw), i == 0);
	}
}

static void expect_as_printf(uint64_t value)
{
	char wanted[80];
	snprintf(wanted, sizeof(wanted), "%" PRIu64 " 0x%" PRIx64 " %09llu", value, value,
		 value % 1000000000ULL);
	output_number(&out, value);
	output_raw(&out, " ");
	output_hex(&out, value);
	output_raw(&out, " ");
	output_advance(&out, put_nine_digits(output_room(&out, 9), (uint32_t)(value % 1000000000)));
	assert_string_equal(taken(), wanted);
}

static void test_numbers_are_written_as_printf_writes_them(void **state)
{
	uint64_t seed = 1, power = 1;
	for (int digits = 0; digits < 20; digits++, power *= 10) {
		expect_as_printf(power - 1);
		expect_as_printf(power);
		for (int i = 0; i < 1000; i++)
			expect_as_printf((draw(&seed, 1ULL << 32) << 32 | draw(&seed, 1ULL << 32)) %
					 power);
	}
	expect_as_printf(UINT64_MAX);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_foreign_text_is_escaped),
		cmocka_unit_test(test_numbers_are_written_as_printf_writes_them),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
