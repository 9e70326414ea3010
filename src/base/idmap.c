#include "idmap.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/random.h>

static bool grow(struct idmap *map)
{
	size_t old_size = map->slots ? map->mask + 1 : 0;
	struct idmap grown = {
		.count = map->count,
		.mask = old_size ? old_size * 2 - 1 : 63,
		.multiplier = old_size ? map->multiplier : random_id() | 1,
	};
	grown.slots = calloc(grown.mask + 1, sizeof(*grown.slots));
	if (!grown.slots)
		return false;
	for (size_t i = 0; i < old_size; i++)
		if (map->slots[i].index_plus_one)
			*idmap_slot(&grown, map->slots[i].id) = map->slots[i];
	free(map->slots);
	*map = grown;
	return true;
}

bool idmap_put(struct idmap *map, uint64_t id, uint32_t index)
{
	if ((!map->slots || map->count * 2 > map->mask) && !grow(map))
		return false;
	struct idmap_slot *slot = idmap_slot(map, id);
	map->count += !slot->index_plus_one;
	*slot = (struct idmap_slot){id, index + 1};
	return true;
}

void idmap_clear(struct idmap *map)
{
	free(map->slots);
	*map = (struct idmap){0};
}

uint64_t hash_bytes(uint64_t seed, const void *data, size_t size)
{
	uint64_t hash = seed;
	for (const uint8_t *byte = data; size; size--) {
		hash = (hash ^ *byte++) * 0x9e3779b97f4a7c15ULL;
		hash ^= hash >> 29;
	}
	return hash;
}

uint64_t hash_text(uint64_t seed, const char *text)
{
	return text ? hash_bytes(seed, text, strlen(text) + 1) : seed;
}

uint64_t random_id(void)
{
	static uint64_t calls;
	uint64_t id = 0;
	/* GRND_INSECURE does not wait for entropy, which early boot lacks. */
	if (getrandom(&id, sizeof(id), GRND_INSECURE) != sizeof(id))
		id = hash_bytes(++calls, (const void *)getauxval(AT_RANDOM), 16);
	return id ? id : 1;
}

uint32_t idmap_remove(struct idmap *map, uint64_t id)
{
	struct idmap_slot *hole = map->slots ? idmap_slot(map, id) : NULL;
	if (!hole || !hole->index_plus_one)
		return NO_INDEX;
	uint32_t index = hole->index_plus_one - 1;
	hole->index_plus_one = 0;
	map->count--;
	/* Later entries may have been placed past this slot, so they move up. */
	for (size_t at = ((size_t)(hole - map->slots) + 1) & map->mask;
	     map->slots[at].index_plus_one; at = (at + 1) & map->mask) {
		struct idmap_slot moved = map->slots[at];
		map->slots[at].index_plus_one = 0;
		*idmap_slot(map, moved.id) = moved;
	}
	return index;
}
