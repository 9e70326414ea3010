/* A hash table from 64-bit ids to array indexes. All zeros is an empty one. */
#pragma once

#include "vec.h"

#define NO_INDEX UINT32_MAX

struct idmap_slot {
	uint64_t id;
	uint32_t index_plus_one;
};

struct idmap {
	struct idmap_slot *slots;
	size_t count, mask;
	uint64_t multiplier; /* random and odd, so that a file cannot choose colliding ids */
};

static inline struct idmap_slot *idmap_slot(const struct idmap *map, uint64_t id)
{
	uint64_t mixed = id * map->multiplier;
	size_t at = (((mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15ULL) >> 32) & map->mask;
	while (map->slots[at].index_plus_one && map->slots[at].id != id)
		at = (at + 1) & map->mask;
	return &map->slots[at];
}

/* NO_INDEX when absent. */
static inline uint32_t idmap_get(const struct idmap *map, uint64_t id)
{
	return map->slots ? idmap_slot(map, id)->index_plus_one - 1 : NO_INDEX;
}

/* Adds or replaces. False when memory ran out. */
bool idmap_put(struct idmap *map, uint64_t id, uint32_t index);
/* For a set. True unless the id is in it already, so a lack of memory costs only repeats. */
static inline bool idmap_mark(struct idmap *map, uint64_t id)
{
	if (idmap_get(map, id) != NO_INDEX)
		return false;
	(void)idmap_put(map, id, 0);
	return true;
}

/* Appends a value to a VEC, and puts its index under the id. False when memory ran out. */
#define idmap_push(map, id, vec, ...) \
	(vec_push(vec, __VA_ARGS__) && idmap_put(map, id, (uint32_t)(vec)->count - 1))

/* The id's index in a VEC, which gets the value if the id is new. NO_INDEX when memory ran out. */
#define idmap_intern(map, id, vec, ...)                                            \
	({                                                                         \
		uint32_t interned = idmap_get(map, id);                            \
		if (interned == NO_INDEX && idmap_push(map, id, vec, __VA_ARGS__)) \
			interned = (uint32_t)(vec)->count - 1;                     \
		interned;                                                          \
	})

/* Returns what it held, or NO_INDEX. */
uint32_t idmap_remove(struct idmap *map, uint64_t id);
void idmap_clear(struct idmap *map);

uint64_t hash_bytes(uint64_t seed, const void *data, size_t size);
/* Leaves the seed as it is for NULL. */
uint64_t hash_text(uint64_t seed, const char *text);
/* Quicker, for a few numbers. */
static inline uint64_t hash_words(const uint64_t *words, size_t count)
{
	uint64_t hash = 0;
	while (count--) {
		hash = (hash ^ *words++) * 0x9e3779b97f4a7c15ULL;
		hash ^= hash >> 29;
	}
	return hash;
}
/* Never 0. */
uint64_t random_id(void);
