#include "name_table.h"

#include <string.h>

/* Leaves `hash` at a free key if the name is not there. */
static uint32_t look_up(const struct name_table *table, const char *name, uint64_t *hash)
{
	/* Seeded by an address, so that a file cannot choose names that collide. */
	*hash = hash_bytes((uintptr_t)table, name, strlen(name));
	for (uint32_t known; (known = idmap_get(&table->by_hash, *hash)) < table->names.count;
	     ++*hash)
		if (strcmp(table->names.items[known], name) == 0)
			return known;
	return NO_INDEX;
}

uint32_t name_table_find(const struct name_table *table, const char *name)
{
	return look_up(table, name, &(uint64_t){0});
}

uint32_t name_table_add(struct name_table *table, const char *name)
{
	uint64_t hash;
	uint32_t number = look_up(table, name, &hash);
	if (number != NO_INDEX)
		return number;
	number = (uint32_t)table->names.count;
	char *copy = strdup(name);
	if (copy && idmap_put(&table->by_hash, hash, number) && vec_push(&table->names, copy))
		return number;
	free(copy);
	return NO_INDEX;
}

void name_table_clear(struct name_table *table)
{
	vec_each(name, &table->names)
		free(*name);
	vec_clear(&table->names);
	idmap_clear(&table->by_hash);
}
