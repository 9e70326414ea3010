/* The time base, and dates. */
#pragma once

#include "units.h"

#include <stdbool.h>
#include <time.h>

/* The host's CLOCK_MONOTONIC, as BPF and perf see it, even from inside a time namespace. */
uint64_t monotonic_ns(void);
uint64_t clock_ns(clockid_t clock);

static inline uint64_t timespec_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static inline struct timespec ns_timespec(uint64_t ns)
{
	return (struct timespec){.tv_sec = (time_t)(ns / NS_PER_S),
				 .tv_nsec = (long)(ns % NS_PER_S)};
}

/* For poll(): the milliseconds left until a monotonic time, rounded up; 0 once it has passed. */
int ms_until(uint64_t deadline_ns);

/* "2026-01-31T12:00:00Z", with nine decimals if `precise`. */
struct short_text date_text(uint64_t wall_ns, bool precise);
/* Reads an ISO 8601 date and time; local time unless it has "Z" or an offset. */
int parse_date(const char *text, uint64_t *ret_wall_ns, struct error *err);
