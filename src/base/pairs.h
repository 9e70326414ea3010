/* Lists of "key=value" strings, each ended by NUL: snapshot summaries and control messages. */
#pragma once

#include "cursor.h"
#include "vec.h"

void pairs_add(struct bytes *pairs, const char *key, const char *value);
void pairs_add_number(struct bytes *pairs, const char *key, uint64_t value);

/* Steps to the next value of `key`, or returns NULL. */
const char *pairs_next(struct cursor *cursor, const char *key);
/* The last value of `key`, borrowed from the list, or NULL. */
const char *pairs_text(const struct bytes *pairs, const char *key);
/* 0 when absent or not a number. */
uint64_t pairs_number(const struct bytes *pairs, const char *key);
