/*
 * Writes JSON, one top-level value to a line. Keys are our own plain text; inside an array and at
 * the top level, pass NULL.
 */
#pragma once

#include "output.h"

struct json {
	struct output *out;
	unsigned depth;
	bool needs_comma;
};

static inline void json_key(struct json *json, const char *key)
{
	size_t length = key ? strlen(key) : 0;
	char *at = output_room(json->out, length + 4);
	if (json->needs_comma)
		*at++ = ',';
	if (key) {
		*at++ = '"';
		at = put_bytes(put_bytes(at, key, length), "\":", 2);
	}
	output_advance(json->out, at);
	json->needs_comma = true;
}

/* A key that may need escaping. Its value goes straight to the output. */
static inline void json_foreign_key(struct json *json, const char *key)
{
	json_key(json, NULL);
	output_raw(json->out, "\"");
	output_json_text(json->out, key);
	output_raw(json->out, "\":");
}

/* `bracket` is "{" or "[". */
static inline void json_open(struct json *json, const char *key, const char *bracket)
{
	json_key(json, key);
	output_raw(json->out, bracket);
	json->depth++;
	json->needs_comma = false;
}

static inline void json_close(struct json *json, const char *bracket)
{
	output_raw(json->out, bracket);
	json->needs_comma = --json->depth > 0;
	if (!json->depth)
		output_raw(json->out, "\n");
}

static inline void json_null(struct json *json, const char *key)
{
	json_key(json, key);
	output_raw(json->out, "null");
}

static inline void json_bool(struct json *json, const char *key, bool value)
{
	json_key(json, key);
	output_raw(json->out, value ? "true" : "false");
}

static inline void json_number(struct json *json, const char *key, uint64_t value)
{
	json_key(json, key);
	output_number(json->out, value);
}

static inline void json_signed(struct json *json, const char *key, int64_t value)
{
	json_key(json, key);
	output_signed(json->out, value);
}

static inline void json_number_list(struct json *json, const uint64_t *values, size_t count)
{
	while (count--)
		json_number(json, NULL, *values++);
}

/* Adds several to an open array. */
#define json_numbers(json, ...)                           \
	json_number_list(json, (uint64_t[]){__VA_ARGS__}, \
			 sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

static inline void json_number_if(struct json *json, const char *key, bool known, uint64_t value)
{
	if (known)
		json_number(json, key, value);
	else
		json_null(json, key);
}

/* NULL is written as null. */
static inline void json_string(struct json *json, const char *key, const char *text)
{
	if (!text) {
		json_null(json, key);
		return;
	}
	json_key(json, key);
	output_raw(json->out, "\"");
	output_json_text(json->out, text);
	output_raw(json->out, "\"");
}

/* Empty text is written as null. */
static inline void json_text(struct json *json, const char *key, const char *text)
{
	json_string(json, key, *text ? text : NULL);
}

static inline void json_address(struct json *json, const char *key, uint64_t value)
{
	json_key(json, key);
	output_raw(json->out, "\"");
	output_hex(json->out, value);
	output_raw(json->out, "\"");
}
