#include "kmem_survey.h"

#include <inttypes.h>
#include <stdio.h>

#define AMBIGUOUS (NO_INDEX - 1)
/* A larger request gets whole pages. */
#define KMALLOC_CACHE_MAX_BYTES (8 * KIB)

struct walk {
	struct kmem_decoder decoder;
	struct idmap class_by_object; /* of the live ones, as indexes into `classes` */
	struct idmap index_by_class;
	VEC(uint64_t) classes;
};

static void walk_clear(struct walk *walk)
{
	kmem_decoder_clear(&walk->decoder);
	idmap_clear(&walk->class_by_object);
	idmap_clear(&walk->index_by_class);
	vec_clear(&walk->classes);
}

uint64_t kmem_class(const struct kmem_event *event)
{
	uint64_t facts[] = {event->site, event->requested_bytes, event->granted_bytes};
	return hash_words(facts, ARRAY_SIZE(facts));
}

static bool note_allocation(struct walk *walk, const struct kmem_event *event)
{
	uint64_t class = kmem_class(event);
	uint32_t index = idmap_intern(&walk->index_by_class, class, &walk->classes, class);
	return index != NO_INDEX && idmap_put(&walk->class_by_object, event->id, index);
}

static bool note_free(struct walk *walk, struct kmem_survey *survey, const struct kmem_event *event)
{
	uint32_t index = idmap_remove(&walk->class_by_object, event->id);
	const uint64_t *class = vec_at(&walk->classes, index);
	if (!class || !event->cache)
		return true;
	uint32_t known = idmap_get(&survey->cache_by_class, *class);
	char *const *name = vec_at(&survey->cache_names.names, known);
	if (known != NO_INDEX)
		return !name || strcmp(*name, event->cache) == 0 ||
		       idmap_put(&survey->cache_by_class, *class, AMBIGUOUS);
	known = name_table_add(&survey->cache_names, event->cache);
	return known != NO_INDEX && idmap_put(&survey->cache_by_class, *class, known);
}

static bool note(struct walk *walk, struct kmem_survey *survey, const struct event *event)
{
	if (event->type == EVENT_GAP) {
		/* An address may have changed hands in it. */
		idmap_clear(&walk->class_by_object);
		return vec_push(&survey->gaps, event->gap);
	}
	struct kmem_event kmem;
	if (!kmem_decode(&walk->decoder, event, &kmem))
		return false;
	if (kmem.action)
		idmap_mark(&survey->rings[kmem.action >= KMEM_PAGE_ALLOC], event->trace.ring_id);
	if (kmem.action == KMEM_CACHE_ALLOC && !kmem.cache && !kmem.has_failed)
		return note_allocation(walk, &kmem);
	return (kmem.action != KMEM_FREE && kmem.action != KMEM_KMALLOC) ||
	       note_free(walk, survey, &kmem);
}

static int by_start(const void *left, const void *right)
{
	return COMPARE(((const struct gap *)left)->since_ns, ((const struct gap *)right)->since_ns);
}

int kmem_survey(struct reader *reader, struct kmem_survey *survey, struct error *err)
{
	AUTO_VALUE(walk_clear)
	struct walk walk = {.decoder.page_bytes = summary_page_bytes(reader_summary(reader))};
	reader_rewind(reader, 1U << STREAM_TRACE);
	reader_mark_gaps(reader);
	const struct event *event;
	int r;
	while ((r = reader_next(reader, &event, err)) == 0 && event)
		if (!note(&walk, survey, event))
			return fail_memory(err);
	size_t kept = 0;
	vec_each(gap, &survey->gaps) {
		if (idmap_get(&survey->rings[0], gap->ring_id) == NO_INDEX &&
		    idmap_get(&survey->rings[1], gap->ring_id) == NO_INDEX)
			continue;
		if (gap->is_head || !gap->since_ns) {
			survey->from_ns = GREATER(survey->from_ns, gap->until_ns);
		} else {
			survey->missing_events += gap->events;
			survey->gaps.items[kept++] = *gap;
		}
	}
	survey->gaps.count = kept;
	vec_sort(&survey->gaps, by_start);
	return r;
}

void kmem_survey_clear(struct kmem_survey *survey)
{
	vec_clear(&survey->gaps);
	for (size_t i = 0; i < ARRAY_SIZE(survey->rings); i++)
		idmap_clear(&survey->rings[i]);
	idmap_clear(&survey->cache_by_class);
	name_table_clear(&survey->cache_names);
}

static const char *only_cache_of_size(const struct state *state, uint64_t bytes)
{
	const char *name = NULL;
	const struct slab_cache *cache;
	for (size_t i = 0; (cache = state_slab_cache_at(state, i)); i++) {
		if (cache->object_bytes == bytes && name)
			return NULL;
		name = cache->object_bytes == bytes ? cache->name : name;
	}
	return name;
}

const char *kmem_cache_name(const struct kmem_survey *survey, const struct state *state,
			    const struct kmem_event *event, struct short_text *room)
{
	uint64_t bytes = event->granted_bytes;
	if (event->action == KMEM_PAGE_ALLOC) {
		snprintf(room->text, sizeof(room->text), "order-%u", event->order);
		return room->text;
	}
	if (event->action == KMEM_KMALLOC) {
		snprintf(room->text, sizeof(room->text), "kmalloc-%" PRIu64 "%s",
			 bytes < KIB ? bytes : (uint64_t)(bytes / KIB), bytes < KIB ? "" : "k");
		return bytes > KMALLOC_CACHE_MAX_BYTES ? "kmalloc-large" : room->text;
	}
	if (event->cache)
		return event->cache;
	uint32_t known = idmap_get(&survey->cache_by_class, kmem_class(event));
	char *const *name = vec_at(&survey->cache_names.names, known);
	/* What was never freed keeps its cache alive, so that is among those of the snapshot. */
	return name ? *name : known == NO_INDEX ? only_cache_of_size(state, bytes) : NULL;
}
