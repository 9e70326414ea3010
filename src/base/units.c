#include "units.h"

#include "cleanup.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

struct unit {
	const char *spellings; /* separated by spaces */
	uint64_t scale;
};

struct quantity {
	const char *name, *example;
	const struct unit *units;
	uint64_t bare_scale; /* for a number with no unit; 0 if that is refused */
	bool sums;	     /* "1h30m" */
	bool whole;
};

static const struct unit no_units[] = {{0}};
static const struct unit rate_units[] = {{"hz", 1}, {"k khz", 1000}, {0}};
static const struct unit size_units[] = {
	{"b byte bytes", 1},  {"k kb ki kib", KIB},	 {"m mb mi mib", MIB},
	{"g gb gi gib", GIB}, {"t tb ti tib", KIB *GIB}, {0},
};
static const struct unit time_units[] = {
	{"ns nsec", 1},
	{"us usec \u00b5s \u03bcs", NS_PER_US},
	{"ms msec msecs millisecond milliseconds", NS_PER_MS},
	{"s sec secs second seconds", NS_PER_S},
	{"m min mins minute minutes", 60 * NS_PER_S},
	{"h hr hrs hour hours", 3600 * NS_PER_S},
	{"d day days", 86400 * NS_PER_S},
	{"w week weeks", 604800 * NS_PER_S},
	{0},
};

static const char *skip_spaces(const char *at)
{
	for (;;) {
		if (isspace((unsigned char)*at))
			at++;
		else if (strncmp(at, "\u00a0", 2) == 0)
			at += 2;
		else
			return at;
	}
}

static uint64_t unit_scale(const struct unit *unit, const char *word, size_t length)
{
	for (; unit->spellings; unit++) {
		for (const char *at = unit->spellings; *at; at += *at == ' ') {
			size_t span = strcspn(at, " ");
			if (span == length && strncasecmp(at, word, length) == 0)
				return unit->scale;
			at += span;
		}
	}
	return 0;
}

/* The number is whole + fraction / divisor, kept in integers so that "0.1s" is exact. */
struct decimal {
	unsigned __int128 whole;
	uint64_t fraction, divisor;
};

static bool take_decimal(const char **text, struct decimal *number)
{
	const char *at = *text;
	bool digits = false;
	*number = (struct decimal){.divisor = 1};
	for (; isdigit((unsigned char)*at); at++, digits = true)
		if (number->whole <= UINT64_MAX)
			number->whole = number->whole * 10 + (unsigned)(*at - '0');
	if (*at == '.') {
		for (at++; isdigit((unsigned char)*at); at++, digits = true) {
			if (number->divisor < NS_PER_S * NS_PER_S) {
				number->fraction = number->fraction * 10 + (unsigned)(*at - '0');
				number->divisor *= 10;
			}
		}
	}
	*text = at;
	return digits;
}

static const char *skip_word(const char *at)
{
	while (*at && !isdigit((unsigned char)*at) && skip_spaces(at) == at)
		at++;
	return at;
}

static int parse(const struct quantity *kind, const char *text, uint64_t *ret, struct error *err)
{
	const char *at = skip_spaces(text);
	unsigned __int128 total = 0;
	bool first = true;
	do {
		struct decimal number;
		if ((!first && !kind->sums) || !take_decimal(&at, &number) || *at == ',')
			return fail(err, -EINVAL, "'%.64s' is not %s; write it like %s", text,
				    kind->name, kind->example);
		const char *word = skip_spaces(at);
		at = skip_word(word);
		uint64_t scale = unit_scale(kind->units, word, (size_t)(at - word));
		if (kind->units == time_units && *word == 'M' && at == word + 1)
			return fail(err, -EINVAL,
				    "'%.64s' could be minutes or months; write it like 5min or 30d",
				    text);
		if (at == word && first && !*at)
			scale = number.whole || number.fraction ? kind->bare_scale : 1;
		if (!scale && (at == word || kind->units != no_units))
			return fail(err, -EINVAL, "'%.64s' %s; write it like %s", text,
				    at == word ? "needs a unit" : "has an unknown unit",
				    kind->example);
		unsigned __int128 part = (unsigned __int128)number.fraction * scale;
		if (!scale || (kind->whole && part % number.divisor))
			return fail(err, -EINVAL, "'%.64s' is not a whole number", text);
		total += number.whole * scale + part / number.divisor;
		if (total > UINT64_MAX)
			return fail(err, -ERANGE, "'%.64s' is too large", text);
		at = skip_spaces(at);
		first = false;
	} while (*at);
	*ret = (uint64_t)total;
	return 0;
}

int parse_count(const char *text, uint64_t *ret, struct error *err)
{
	static const struct quantity kind = {.name = "a whole number",
					     .example = "10",
					     .units = no_units,
					     .bare_scale = 1,
					     .whole = true};
	return parse(&kind, text, ret, err);
}

int parse_size(const char *text, uint64_t *ret_bytes, struct error *err)
{
	static const struct quantity kind = {
		.name = "a size", .example = "64M or 1.5G", .units = size_units, .bare_scale = 1};
	return parse(&kind, text, ret_bytes, err);
}

int parse_duration(const char *text, uint64_t *ret_ns, struct error *err)
{
	static const struct quantity kind = {.name = "a duration",
					     .example = "20ms, 0.5s or 7d",
					     .units = time_units,
					     .sums = true};
	return parse(&kind, text, ret_ns, err);
}

int parse_seconds(const char *text, uint64_t *ret_ns, struct error *err)
{
	static const struct quantity kind = {.name = "a time",
					     .example = "1234.5, +2s or -500ms",
					     .units = time_units,
					     .bare_scale = NS_PER_S,
					     .sums = true};
	return parse(&kind, text, ret_ns, err);
}

int parse_rate(const char *text, uint64_t *ret_hz, struct error *err)
{
	static const struct quantity kind = {.name = "a rate",
					     .example = "99 or 1kHz",
					     .units = rate_units,
					     .bare_scale = 1,
					     .whole = true};
	return parse(&kind, text, ret_hz, err);
}

static struct short_text scaled_text(uint64_t value, const struct unit *units, size_t count)
{
	const struct unit *unit = units;
	while (unit + 1 < units + count && value >= unit[1].scale)
		unit++;
	double scaled = (double)value / (double)unit->scale;
	int decimals = value % unit->scale == 0 || scaled >= 100 ? 0 : scaled >= 10 ? 1 : 2;
	struct short_text out;
	snprintf(out.text, sizeof(out.text), "%.*f %s", decimals, scaled, unit->spellings);
	return out;
}

struct short_text size_text(uint64_t bytes)
{
	static const struct unit units[] = {{"B", 1}, {"KiB", KIB}, {"MiB", MIB}, {"GiB", GIB}};
	return scaled_text(bytes, units, ARRAY_SIZE(units));
}

struct short_text duration_text(uint64_t ns)
{
	static const struct unit units[] = {
		{"ns", 1},
		{"us", NS_PER_US},
		{"ms", NS_PER_MS},
		{"s", NS_PER_S},
		{"min", 60 * NS_PER_S},
		{"h", 3600 * NS_PER_S},
		{"d", 86400 * NS_PER_S},
	};
	return scaled_text(ns, units, ARRAY_SIZE(units));
}

struct short_text count_text(uint64_t count)
{
	char digits[24];
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
	struct short_text out = {{0}};
	char *at = out.text;
	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*at++ = ',';
		*at++ = digits[i];
	}
	return out;
}

struct short_text seconds_text(uint64_t ns)
{
	struct short_text out;
	snprintf(out.text, sizeof(out.text), "%llu.%09llu", ns / NS_PER_S, ns % NS_PER_S);
	return out;
}

struct short_text counted_text(uint64_t count, const char *noun)
{
	struct short_text text;
	snprintf(text.text, sizeof(text.text), "%.26s %.11s%s", count_text(count).text, noun,
		 count == 1 ? "" : "s");
	return text;
}

void text_trim(const char **text, size_t *length)
{
	for (; *length && strchr(" \t\r\n", **text); --*length)
		++*text;
	while (*length && strchr(" \t\r\n", (*text)[*length - 1]))
		--*length;
}
