/* Remembers what places in a runtime's code are called, since finding that takes many reads. */
#pragma once

#include "name_table.h"
#include "process_memory.h"
#include "unwinder.h"

/* Deeper inlining loses its innermost frames. */
#define SITE_DEPTH_MAX 24

struct site {
	/* A runtime's own: how to tell that the code is still the same, and how to leave it. */
	uint64_t check_address, check;
	uint32_t frame_bytes;
	uint32_t first, depth; /* among the cache's locations; a depth of 0 if it has no name */
	uint64_t location_id;  /* 0 until it has been emitted */
};

/* Start with the first member. */
struct site_cache {
	const char *language;
	VEC(struct site) sites;
	struct idmap by_key;
	VEC(struct location) locations;
	struct name_table names;
	size_t name_bytes;
};

/* Borrowed until the next site_begin(). NULL if there is none. */
struct site *site_find(struct site_cache *cache, uint64_t key);
/* Adds or replaces one, which has no name yet. NULL when memory ran out. */
struct site *site_begin(struct site_cache *cache, uint64_t key, struct site site);
/* Adds a frame to the newest site, the innermost first. `file` may be empty. */
void site_add_frame(struct site_cache *cache, const char *function, const char *file,
		    uint32_t line);
/* Takes the newest site's frames back. */
void site_drop_frames(struct site_cache *cache);
/* As unwind_add_location(). Accepts NULL, and a site without a name. */
void site_name_frame(struct site_cache *cache, struct site *site, struct unwind_frame *frame,
		     bool has_address);
void site_cache_clear(struct site_cache *cache);
