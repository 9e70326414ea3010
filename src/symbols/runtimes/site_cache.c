#include "site_cache.h"

#include "location_records.h"

#include <stdio.h>

/* Past either, it starts afresh. */
#define ENTRIES_MAX 16384
#define NAME_BYTES_MAX (1 << 20)

struct site *site_find(struct site_cache *cache, uint64_t key)
{
	return vec_at(&cache->sites, idmap_get(&cache->by_key, key));
}

struct site *site_begin(struct site_cache *cache, uint64_t key, struct site site)
{
	if (cache->sites.count + cache->locations.count > ENTRIES_MAX ||
	    cache->name_bytes > NAME_BYTES_MAX)
		site_cache_clear(cache);
	site.first = (uint32_t)cache->locations.count;
	return idmap_push(&cache->by_key, key, &cache->sites, site) ? site_find(cache, key) : NULL;
}

static const char *intern(struct site_cache *cache, const char *name)
{
	size_t count = cache->names.names.count;
	uint32_t number = *name ? name_table_add(&cache->names, name) : NO_INDEX;
	cache->name_bytes += number == count ? strlen(name) : 0;
	return name_table_at(&cache->names, number);
}

void site_add_frame(struct site_cache *cache, const char *function, const char *file, uint32_t line)
{
	struct site *site = vec_at(&cache->sites, cache->sites.count - 1);
	struct location location = {
		.function = intern(cache, function), .file = intern(cache, file), .line = line};
	snprintf(location.language, sizeof(location.language), "%s", cache->language);
	if (!site || !location.function || !vec_push(&cache->locations, location))
		return;
	if (site->depth == SITE_DEPTH_MAX)
		site->first++;
	else
		site->depth++;
}

void site_drop_frames(struct site_cache *cache)
{
	struct site *site = vec_at(&cache->sites, cache->sites.count - 1);
	if (site) {
		cache->locations.count = site->first;
		site->depth = 0;
	}
}

void site_name_frame(struct site_cache *cache, struct site *site, struct unwind_frame *frame,
		     bool has_address)
{
	struct unwound *result = frame->result;
	if (!site || !site->depth || !result)
		return;
	if (idmap_get(&result->emitted, site->location_id) == NO_INDEX) {
		struct location *chain = cache->locations.items + site->first;
		for (uint32_t i = 1; i < site->depth; i++)
			chain[i - 1].caller = &chain[i];
		site->location_id =
			location_emit(chain, &result->emitted, result->emit, result->context);
	}
	unwind_add_id(frame, site->location_id, has_address);
}

void site_cache_clear(struct site_cache *cache)
{
	vec_clear(&cache->sites);
	vec_clear(&cache->locations);
	idmap_clear(&cache->by_key);
	name_table_clear(&cache->names);
	cache->name_bytes = 0;
}
