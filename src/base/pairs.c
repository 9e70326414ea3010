#include "pairs.h"

#include "formatted.h"
#include "units.h"

#include <inttypes.h>

void pairs_add(struct bytes *pairs, const char *key, const char *value)
{
	bytes_append(pairs, key, strlen(key));
	bytes_append(pairs, "=", 1);
	bytes_append(pairs, value, strlen(value) + 1);
}

void pairs_add_number(struct bytes *pairs, const char *key, uint64_t value)
{
	pairs_add(pairs, key, formatted("%" PRIu64, value).text);
}

const char *pairs_next(struct cursor *cursor, const char *key)
{
	size_t length = strlen(key);
	for (const char *pair; (pair = cursor_string(cursor));)
		if (strncmp(pair, key, length) == 0 && pair[length] == '=')
			return pair + length + 1;
	return NULL;
}

const char *pairs_text(const struct bytes *pairs, const char *key)
{
	struct cursor cursor = cursor_over(pairs->data, pairs->size);
	const char *last = NULL;
	for (const char *value; (value = pairs_next(&cursor, key));)
		last = value;
	return last;
}

uint64_t pairs_number(const struct bytes *pairs, const char *key)
{
	const char *text = pairs_text(pairs, key);
	uint64_t value = 0;
	return text && parse_count(text, &value, NULL) == 0 ? value : 0;
}
