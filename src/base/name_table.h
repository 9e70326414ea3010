/* Gives each distinct name a number, from 0 up, and keeps a copy of it. */
#pragma once

#include "idmap.h"

/* All zeros is an empty one. */
struct name_table {
	VEC(char *) names;
	struct idmap by_hash;
};

/* The name's number, which is new if the name is. NO_INDEX when memory ran out. */
uint32_t name_table_add(struct name_table *table, const char *name);
/* NO_INDEX if it has no such name. */
uint32_t name_table_find(const struct name_table *table, const char *name);
void name_table_clear(struct name_table *table);

/* NULL if no name has this number. */
static inline const char *name_table_at(const struct name_table *table, uint32_t number)
{
	return number < table->names.count ? table->names.items[number] : NULL;
}
