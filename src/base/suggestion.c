#include "suggestion.h"

#include "cleanup.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#define NAME_MAX_BYTES 64

static size_t edit_distance(const char *a, const char *b)
{
	size_t row[NAME_MAX_BYTES + 1], length = strnlen(b, NAME_MAX_BYTES);
	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (size_t i = 0; a[i] && i < NAME_MAX_BYTES; i++) {
		size_t diagonal = row[0]++;
		for (size_t j = 0; j < length; j++) {
			size_t changed = diagonal + (tolower((unsigned char)a[i]) !=
						     tolower((unsigned char)b[j]));
			diagonal = row[j + 1];
			row[j + 1] = LESSER(changed, LESSER(row[j], diagonal) + 1);
		}
	}
	return row[length];
}

void suggestion_consider(struct suggestion *suggestion, const char *name)
{
	size_t distance = edit_distance(suggestion->typed, name);
	bool near = distance <= (strlen(name) + 2) / 3 ||
		    (strlen(suggestion->typed) > 2 && strstr(name, suggestion->typed));
	if (near && (!suggestion->best || distance < suggestion->distance)) {
		suggestion->best = name;
		suggestion->distance = distance;
	}
}
