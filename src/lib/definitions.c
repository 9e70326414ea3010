/*
 * The names and types of events. They live in the library's own memory, so that they outlast the
 * plugin that made them, and a child inherits them. Equal ones are stored once.
 */
#include "definitions.h"

#include "process.h"

#define INDEX_SLOTS 8192 /* more than the pages can hold */

static struct page pages[APP_DEFINITION_PAGES] __attribute__((aligned(PAGE_BYTES)));
static uint32_t used_bytes;
static uint16_t ids_by_hash[INDEX_SLOTS];

struct draft {
	struct app_definition head;
	char text[APP_NAME_MAX_BYTES + 1 + APP_FIELDS_MAX * (APP_FIELD_NAME_MAX_BYTES + 1)];
};

const struct app_definition *definition_get(uint32_t id)
{
	const struct app_definition *definition = app_definition_at(pages, id);
	return definition && LOAD(definition->bytes) ? definition : NULL;
}

static void label(struct page *to, uint32_t index)
{
	struct page_header header = page_label(STREAM_APP_DEFINITIONS);
	header.sequence = index + 1;
	to[index].header = header;
}

static void write_entry(struct page *to, uint16_t id, const struct app_definition *from)
{
	struct app_definition *entry = app_definition_at(to, id);
	label(to, id * 4U / PAGE_BYTES);
	memcpy(&entry->span_id, &from->span_id, from->bytes - sizeof(from->bytes));
	/* Pairs with the load in definition_get(), and that of the ring's readers. */
	STORE(entry->bytes, from->bytes);
}

void definitions_mirror(struct page *mirror)
{
	/* With the load in publish(), one of us sees the other: no entry is missed by both. */
	if (mirror)
		__atomic_store_n(&process.mirror, mirror, __ATOMIC_SEQ_CST);
	/* A child's pages bear its own id. */
	for (uint32_t i = 0; i < APP_DEFINITION_PAGES && i * PAGE_BYTES < LOAD(used_bytes); i++)
		label(pages, i);
	for (uint32_t slot = 0; mirror && slot < INDEX_SLOTS; slot++) {
		uint16_t id = __atomic_load_n(&ids_by_hash[slot], __ATOMIC_SEQ_CST);
		if (id)
			write_entry(mirror, id, definition_get(id));
	}
}

static uint16_t allocate(uint32_t bytes)
{
	for (;;) {
		uint32_t used = LOAD(used_bytes), start = used;
		if (start % PAGE_BYTES + bytes > PAGE_BYTES)
			start += PAGE_BYTES - start % PAGE_BYTES;
		if (start % PAGE_BYTES == 0)
			start += sizeof(struct page_header);
		if (start + bytes > sizeof(pages))
			return 0;
		if (SWAP_IF(used_bytes, used, start + bytes))
			return (uint16_t)(start / 4);
	}
}

static uint16_t publish(uint16_t id)
{
	struct page *mirror = __atomic_load_n(&process.mirror, __ATOMIC_SEQ_CST);
	if (!mirror)
		return id;
	write_entry(mirror, id, definition_get(id));
	/* Rare enough to be done for any ring, and for the whole page. */
	caches_flush(&mirror[id * 4U / PAGE_BYTES], PAGE_BYTES);
	return id;
}

static uint16_t intern(const struct draft *draft)
{
	uint32_t hash = 0;
	for (size_t i = 0; i < draft->head.bytes; i++)
		hash = (hash ^ ((const uint8_t *)draft)[i]) * 16777619U;
	uint16_t own = 0;
	for (uint32_t slot = hash % INDEX_SLOTS;; slot = (slot + 1) % INDEX_SLOTS) {
		if (!LOAD(ids_by_hash[slot])) {
			if (!own && (own = allocate(draft->head.bytes)))
				write_entry(pages, own, &draft->head);
			if (!own || SWAP_IF(ids_by_hash[slot], 0, own))
				return own ? publish(own) : 0;
		}
		uint16_t id = LOAD(ids_by_hash[slot]);
		const struct app_definition *found = definition_get(id);
		/* The thread that added it may not have copied it to the ring file yet. */
		if (found->bytes == draft->head.bytes && memcmp(found, draft, found->bytes) == 0)
			return publish(id);
	}
}

static char *put_text(char *at, const char *text, size_t length, size_t most)
{
	length = length < most ? length : most;
	return (char *)mempcpy(at, text, length) + 1;
}

static uint16_t add(const char *name, uint32_t shape, const struct field_name *fields,
		    uint16_t span_id)
{
	struct draft draft;
	memset(&draft, 0, sizeof(draft));
	draft.head.span_id = span_id;
	draft.head.shape = shape;
	char *at =
		put_text(draft.text, name, strnlen(name, APP_NAME_MAX_BYTES), APP_NAME_MAX_BYTES);
	for (unsigned i = 0; i < shape_fields(shape); i++)
		at = put_text(at, fields[i].text, fields[i].length, APP_FIELD_NAME_MAX_BYTES);
	draft.head.name_hash = app_name_hash(draft.text);
	draft.head.bytes = (uint16_t)((at - (char *)&draft + 3) / 4 * 4);
	return intern(&draft);
}

uint16_t definition_add(const char *name, uint32_t shape, const struct field_name *fields)
{
	if (!shape_is_span(shape))
		return add(name, shape, fields, 0);
	/* All that begin or end spans of one name share the id of its plain end. */
	uint16_t span_id = add(name, APP_END << SHAPE_KIND_SHIFT, fields, 0);
	if (!span_id || shape == APP_END << SHAPE_KIND_SHIFT)
		return span_id;
	return add(name, shape, fields, span_id);
}
