#include "vec.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_bytes)
{
	if (items && wanted <= *capacity)
		return items;
	size_t next = *capacity + *capacity / 2 + 2;
	if (next < wanted)
		next = wanted;
	void *grown = reallocarray(items, next, item_bytes);
	if (grown)
		*capacity = next;
	return grown;
}

/* Inline, since every append of an export comes through here. */
inline __attribute__((always_inline)) bool bytes_resize(struct bytes *bytes, size_t size)
{
	uint8_t *data = vec_grow(bytes->data, &bytes->capacity, size, 1);
	if (data) {
		bytes->data = data;
		bytes->size = size;
	}
	return data;
}

void *bytes_extend(struct bytes *bytes, size_t size)
{
	size_t before = bytes->size;
	bytes->failed =
		bytes->failed || size >= SIZE_MAX - before || !bytes_resize(bytes, before + size);
	return bytes->failed ? NULL : memset(bytes->data + before, 0, size);
}

void bytes_append(struct bytes *bytes, const void *data, size_t size)
{
	void *room = bytes_extend(bytes, size);
	if (room && size)
		memcpy(room, data, size);
}

void bytes_clear(struct bytes *bytes)
{
	free(bytes->data);
	*bytes = (struct bytes){0};
}

void bytes_printf(struct bytes *bytes, const char *format, ...)
{
	char *text;
	va_list args;
	va_start(args, format);
	int length = vasprintf(&text, format, args);
	va_end(args);
	bytes->failed |= length < 0;
	if (length < 0)
		return;
	bytes_append(bytes, text, (size_t)length + 1);
	bytes->size -= !bytes->failed;
	free(text);
}
