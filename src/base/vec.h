/* Growable arrays. All zeros is an empty one. */
#pragma once

#include "cleanup.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VEC(...)                                \
	struct {                                \
		__typeof__(__VA_ARGS__) *items; \
		size_t count, capacity;         \
	}

/* For a variable that is a VEC: frees its items, which are its first member, with the scope. */
#define AUTO_VEC AUTO_FREE

/* Returns the array with room for `wanted` items, or NULL, leaving the old one as it was. */
void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_bytes);

/* Appends a value. False when memory ran out. Pointers into the array become invalid. */
#define vec_push(vec, ...)                                                                   \
	({                                                                                   \
		__typeof__(*(vec)->items) pushed = __VA_ARGS__;                              \
		__typeof__((vec)->items) grown = vec_grow((vec)->items, &(vec)->capacity,    \
							  (vec)->count + 1, sizeof(pushed)); \
		if (grown) {                                                                 \
			(vec)->items = grown;                                                \
			grown[(vec)->count++] = pushed;                                      \
		}                                                                            \
		grown != NULL;                                                               \
	})

/* NULL past the end. */
#define vec_at(vec, index) ((vec)->items && (index) < (vec)->count ? &(vec)->items[index] : NULL)

/* Loops with a pointer to each item of a VEC, or of any struct with `items` and `count`. */
#define vec_each(item, vec)                                  \
	for (__typeof__(*(vec)->items) *item = (vec)->items; \
	     (item) && (item) < (vec)->items + (vec)->count; (item)++)

#define vec_sort(vec, compare)                                                             \
	do {                                                                               \
		if ((vec)->count > 1)                                                      \
			qsort((vec)->items, (vec)->count, sizeof(*(vec)->items), compare); \
	} while (0)

/*
 * A binary search: the first index from `start` up to `end` for which `is_before`, an expression in
 * the new variable `index`, is false. It must be true for all before that one, and for none after.
 */
#define bisect(index, start, end, is_before)                        \
	({                                                          \
		size_t below = (start);                             \
		for (size_t above = (end); below < above;) {        \
			size_t index = below + (above - below) / 2; \
			if (is_before)                              \
				below = index + 1;                  \
			else                                        \
				above = index;                      \
		}                                                   \
		below;                                              \
	})

#define vec_clear(vec)                              \
	do {                                        \
		free((vec)->items);                 \
		(vec)->items = NULL;                \
		(vec)->count = (vec)->capacity = 0; \
	} while (0)

/* A byte string. A failed append sets `failed` for good, so one check at the end is enough. */
struct bytes {
	uint8_t *data;
	size_t size, capacity;
	bool failed;
};

/* Appends `size` zero bytes and returns them, or NULL. */
void *bytes_extend(struct bytes *bytes, size_t size);
/* Sets the size, and leaves any new bytes undefined. False when memory ran out. */
bool bytes_resize(struct bytes *bytes, size_t size);
void bytes_append(struct bytes *bytes, const void *data, size_t size);
/* Appends text, and then a NUL that `size` does not count. */
void bytes_printf(struct bytes *bytes, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
void bytes_clear(struct bytes *bytes);
