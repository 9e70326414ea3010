#include "clocks.h"

#include "cleanup.h"
#include "fileio.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

uint64_t clock_ns(clockid_t clock)
{
	struct timespec now = {0};
	clock_gettime(clock, &now);
	return timespec_ns(now);
}

static uint64_t read_namespace_offset(void)
{
	char text[256];
	if (read_text(AT_FDCWD, "/proc/self/timens_offsets", text, sizeof(text)) < 0)
		return 0;
	char *at = strstr(text, "monotonic");
	if (!at)
		return 0;
	long long seconds = strtoll(at + strlen("monotonic"), &at, 10);
	return (uint64_t)seconds * NS_PER_S + strtoull(at, NULL, 10);
}

uint64_t monotonic_ns(void)
{
	static uint64_t offset_ns;
	static bool known;
	if (!known) {
		offset_ns = read_namespace_offset();
		known = true;
	}
	return clock_ns(CLOCK_MONOTONIC) - offset_ns;
}

int ms_until(uint64_t deadline_ns)
{
	uint64_t now = monotonic_ns();
	if (deadline_ns <= now)
		return 0;
	return (int)LESSER((deadline_ns - now - 1) / NS_PER_MS + 1, (uint64_t)INT_MAX);
}

struct short_text date_text(uint64_t wall_ns, bool precise)
{
	struct short_text out;
	time_t seconds = (time_t)(wall_ns / NS_PER_S);
	struct tm parts;
	gmtime_r(&seconds, &parts);
	size_t length = strftime(out.text, sizeof(out.text), "%Y-%m-%dT%H:%M:%S", &parts);
	if (precise)
		snprintf(out.text + length, sizeof(out.text) - length, ".%09lluZ",
			 wall_ns % NS_PER_S);
	else
		snprintf(out.text + length, sizeof(out.text) - length, "Z");
	return out;
}

static const char *take_date(const char *text, struct tm *parts, uint64_t *fraction_ns)
{
	const char *at = strptime(text, " %Y-%m-%d", parts);
	if (at && !at[strspn(at, " \t")])
		return "";
	if (!at || !strchr("Tt ", *at))
		return NULL;
	at = strptime(at + 1, "%H:%M", parts);
	if (at && *at == ':')
		at = strptime(at, ":%S", parts);
	if (at && *at == '.') {
		uint64_t scale = NS_PER_S;
		for (at++; isdigit((unsigned char)*at); at++) {
			scale /= 10;
			*fraction_ns += scale * (uint64_t)(*at - '0');
		}
	}
	return at ? at + strspn(at, " ") : NULL;
}

int parse_date(const char *text, uint64_t *ret_wall_ns, struct error *err)
{
	struct tm parts = {.tm_isdst = -1};
	uint64_t fraction_ns = 0;
	const char *zone = take_date(text, &parts, &fraction_ns);
	int day = parts.tm_mday;
	time_t seconds = -1;
	if (zone && !*zone) {
		seconds = mktime(&parts);
	} else if (zone) {
		bool utc = strcasecmp(zone, "z") == 0 || strcasecmp(zone, "utc") == 0;
		const char *end = utc ? "" : strptime(zone, "%z ", &parts);
		long offset = parts.tm_gmtoff;
		if (end && !*end)
			seconds = timegm(&parts) - offset;
	}
	/* mktime() turns 31 February into a day of March. */
	if (seconds < 0 || parts.tm_mday != day || (uint64_t)seconds >= UINT64_MAX / NS_PER_S)
		return fail(err, -EINVAL,
			    "'%.64s' is not a date and time; write it like 2026-01-31T12:00:00Z",
			    text);
	*ret_wall_ns = (uint64_t)seconds * NS_PER_S + fraction_ns;
	return 0;
}
