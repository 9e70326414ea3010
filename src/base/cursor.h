/* Reads untrusted bytes, and cannot run past their end. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
	const uint8_t *data;
	size_t size, offset;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
	return (struct cursor){.data = data, .size = size};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return cursor->size - cursor->offset;
}

/* The next `size` bytes, of any alignment; NULL when fewer are left. */
static inline const void *cursor_take(struct cursor *cursor, size_t size)
{
	if (size > cursor_left(cursor) || !cursor->data)
		return NULL;
	cursor->offset += size;
	return cursor->data + cursor->offset - size;
}

static inline bool cursor_copy(struct cursor *cursor, void *to, size_t size)
{
	const void *from = cursor_take(cursor, size);
	if (from)
		memcpy(to, from, size);
	return from != NULL;
}

/* The next NUL-terminated string; NULL when it has no end. */
static inline const char *cursor_string(struct cursor *cursor)
{
	size_t left = cursor_left(cursor);
	if (!left)
		return NULL;
	return cursor_take(cursor, strnlen((const char *)cursor->data + cursor->offset, left) + 1);
}
