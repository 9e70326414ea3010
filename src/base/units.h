/* Counts, sizes and durations, as people type and read them. */
#pragma once

#include "fail.h"

#include <stddef.h>
#include <stdint.h>

#define KIB 1024ULL
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define NS_PER_US 1000ULL
#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL

/* Narrows a piece of text to what lies between its spaces. */
void text_trim(const char **text, size_t *length);

/* Letter case and spaces never matter. They fail with -EINVAL or -ERANGE. */
int parse_count(const char *text, uint64_t *ret, struct error *err);
/* "64M", "64MiB", "64 mb", "1.5G", "4096". Every unit is a power of 1024. */
int parse_size(const char *text, uint64_t *ret_bytes, struct error *err);
/* "20ms", "0.5s", "2 min", "1h30m", "7d". Only zero may lack a unit. */
int parse_duration(const char *text, uint64_t *ret_ns, struct error *err);
/* A duration whose unit defaults to seconds: "1234.5". */
int parse_seconds(const char *text, uint64_t *ret_ns, struct error *err);
/* "99", "99Hz", "1 kHz". */
int parse_rate(const char *text, uint64_t *ret_hz, struct error *err);

/* Returned by value, so that size_text(n).text can stand in an argument list. */
struct short_text {
	char text[48];
};

struct short_text size_text(uint64_t bytes);
struct short_text duration_text(uint64_t ns);
/* "1,234,567" */
struct short_text count_text(uint64_t count);
/* "1 ring" or "2 rings", of a short noun with such a plural */
struct short_text counted_text(uint64_t count, const char *noun);
/* "1234.567890123", as `print` shows a time */
struct short_text seconds_text(uint64_t ns);
