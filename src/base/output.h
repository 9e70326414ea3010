/* Buffered output that is quick enough for millions of lines, and keeps foreign text harmless. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct output {
	int fd;
	int error; /* the first failed write, as a negative errno; later output is dropped */
	size_t used;
	char buffer[65536];
};

/* Returns `error`. */
int output_flush(struct output *out);

/* Room for up to 4096 bytes. Fill it with the put_*() functions, then call output_advance(). */
static inline char *output_room(struct output *out, size_t size)
{
	if (out->used + size > sizeof(out->buffer))
		output_flush(out);
	return out->buffer + out->used;
}

static inline void output_advance(struct output *out, const char *end)
{
	out->used = (size_t)(end - out->buffer);
}

static inline char *put_bytes(char *at, const void *data, size_t size)
{
	memcpy(at, data, size);
	return at + size;
}

/* Our own short text, laid out so that it is copied with one move. */
struct label {
	char text[31];
	uint8_t length;
};

#define LABEL(literal)                       \
	{                                    \
		literal, sizeof(literal) - 1 \
	}

/* Needs room for the whole struct. */
static inline char *put_label(char *at, const struct label *label)
{
	memcpy(at, label, sizeof(*label));
	return at + label->length;
}

/* At most 20 bytes. */
char *put_number(char *at, uint64_t value);
/* Exactly `digits` bytes, with leading zeros. */
char *put_padded(char *at, uint64_t value, unsigned digits);

void output_long(struct output *out, const char *data, size_t size);

/* Our own text, as it is. */
static inline void output_raw(struct output *out, const char *text)
{
	size_t size = strlen(text);
	if (out->used + size > sizeof(out->buffer))
		output_long(out, text, size);
	else
		output_advance(out, put_bytes(out->buffer + out->used, text, size));
}

static inline void output_number(struct output *out, uint64_t value)
{
	output_advance(out, put_number(output_room(out, 20), value));
}

static inline void output_signed(struct output *out, int64_t value)
{
	if (value < 0)
		output_raw(out, "-");
	output_number(out, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

/* "0x1f" */
void output_hex(struct output *out, uint64_t value);

/* Foreign text for a terminal: control characters and invalid UTF-8 become \xNN. */
void output_text(struct output *out, const char *text);
/* The inside of a JSON string: invalid UTF-8 becomes U+FFFD. */
void output_json_text(struct output *out, const char *text);
/* printf() through output_text(), so that any argument may be foreign, and then a newline. */
void output_line(struct output *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Whether both kinds of escaping would leave the text as it is. */
bool text_is_plain(const char *text);
