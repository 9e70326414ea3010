#include "moment.h"

#include "clocks.h"

/* A whole number from here up is nanoseconds, since as seconds it would be 31 years of uptime. */
#define SURELY_NANOSECONDS NS_PER_S

static int set_moment(void *target, const char *value, struct error *err)
{
	struct moment *moment = target;
	value += strspn(value, " \t");
	if (*value == '+' || *value == '-') {
		moment->kind = *value == '+' ? MOMENT_AFTER_START : MOMENT_BEFORE_END;
		return parse_seconds(value + 1, &moment->ns, err);
	}
	if (strpbrk(value, ":-")) {
		moment->kind = MOMENT_WALL;
		return parse_date(value, &moment->ns, err);
	}
	moment->kind = MOMENT_MONOTONIC;
	if (!strchr(value, '.') && parse_count(value, &moment->ns, NULL) == 0 &&
	    moment->ns >= SURELY_NANOSECONDS)
		return 0;
	return parse_seconds(value, &moment->ns, err);
}

const struct option_type moment_type = {.set = set_moment};

static int set_since(void *target, const char *value, struct error *err)
{
	value += strspn(value, " \t");
	if (strpbrk(value + (*value == '-'), ":-"))
		return parse_date(value, target, err);
	uint64_t ago_ns, now_ns = clock_ns(CLOCK_REALTIME);
	int r = parse_duration(value + (*value == '-'), &ago_ns, err);
	if (r < 0)
		return fail(err, r, "%s, or give a date like 2026-01-31", err->message);
	*(uint64_t *)target = now_ns - LESSER(ago_ns, now_ns);
	return 0;
}

const struct option_type since_type = {.set = set_since};

int moment_resolve(const struct moment *moment, const struct reader *reader, uint64_t *time_ns,
		   struct error *err)
{
	if (!moment->kind)
		return 0;
	struct extent extent = reader_extent(reader);
	if (moment->kind == MOMENT_MONOTONIC)
		*time_ns = moment->ns;
	else if (moment->kind == MOMENT_AFTER_START)
		*time_ns = extent.start_ns + LESSER(moment->ns, UINT64_MAX - extent.start_ns);
	else if (moment->kind == MOMENT_BEFORE_END)
		*time_ns = extent.end_ns - LESSER(moment->ns, extent.end_ns);
	else if (moment->kind == MOMENT_WALL &&
		 !state_time_of_wall(reader_state(reader), moment->ns, time_ns))
		return fail(err, -ENODATA,
			    "the snapshot has lost its wall times; give a printed time");
	return 0;
}

int moments_resolve(const struct moment *from, const struct moment *to, const struct reader *reader,
		    uint64_t *from_ns, uint64_t *to_ns)
{
	struct error err;
	*from_ns = 0;
	*to_ns = UINT64_MAX;
	if (moment_resolve(from, reader, from_ns, &err) < 0 ||
	    moment_resolve(to, reader, to_ns, &err) < 0)
		return report(&err);
	if (*from_ns <= *to_ns)
		return EXIT_SUCCESS;
	say("the start of that time (%s) is after its end (%s)", seconds_text(*from_ns).text,
	    seconds_text(*to_ns).text);
	return EXIT_USAGE;
}
