#include "kmem_event.h"

#define ORDER_MAX 20

enum { FIELD_ID, FIELD_SITE, FIELD_REQUESTED, FIELD_GRANTED, FIELD_CACHE };

/* mm_page_free_batched repeats what mm_page_free says. */
static const struct {
	const char *name;
	enum kmem_action action;
	const char *fields[5];
} kinds[] = {
	{"kmem:kmalloc", KMEM_KMALLOC, {"ptr", "call_site", "bytes_req", "bytes_alloc"}},
	{CACHE_ALLOC_EVENT,
	 KMEM_CACHE_ALLOC,
	 {"ptr", "call_site", "bytes_req", "bytes_alloc", "name"}},
	{"kmem:kfree", KMEM_FREE, {"ptr"}},
	{"kmem:kmem_cache_free", KMEM_FREE, {"ptr", [FIELD_CACHE] = "name"}},
	{"kmem:mm_page_alloc", KMEM_PAGE_ALLOC, {"pfn", [FIELD_REQUESTED] = "order"}},
	{"kmem:mm_page_free", KMEM_PAGE_FREE, {"pfn", [FIELD_REQUESTED] = "order"}},
};

/* Copies the fields that it needs, since a definition is freed when its file is closed. */
static struct kmem_layout learn(const struct trace_definition *definition)
{
	struct kmem_layout layout = {true};
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (strcmp(definition->name, kinds[i].name) != 0)
			continue;
		layout.action = kinds[i].action;
		for (size_t at = 0; at < ARRAY_SIZE(layout.fields); at++) {
			const struct trace_field *field =
				kinds[i].fields[at]
					? trace_field_named(definition, kinds[i].fields[at])
					: NULL;
			layout.fields[at].facts =
				field ? field->facts
				      : (struct trace_field_facts){.place = PLACE_END};
		}
	}
	return layout;
}

static bool is_allocator(const char *name)
{
	static const char *const parts[] = {
		"alloc_pages",	  "alloc_frozen_pages", "folio_alloc",		 "vma_alloc_",
		"get_free_pages", "get_zeroed_page",	"get_page_from_freelist"};
	name += strspn(name, "_");
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (strncmp(name, parts[i], strlen(parts[i])) == 0)
			return true;
	return false;
}

/* A page's event has no call site, but may have a stack. */
static uint64_t page_site(const struct event *event)
{
	struct frame frame;
	for (size_t i = stack_start(&event->stack, event->state);
	     i < event->stack.kernel_frames && stack_frame(&event->stack, event->state, i, &frame);
	     i++)
		if (!frame.symbol || !is_allocator(frame.symbol->name))
			return frame.address;
	return 0;
}

bool kmem_decode(struct kmem_decoder *decoder, const struct event *event, struct kmem_event *ret)
{
	*ret = (struct kmem_event){0};
	if (event->type != EVENT_TRACE)
		return true;
	while (decoder->by_name.count <= event->name_id)
		if (!vec_push(&decoder->by_name, (struct kmem_layout){0}))
			return false;
	struct kmem_layout *layout = &decoder->by_name.items[event->name_id];
	if (!layout->is_known)
		*layout = learn(event->trace.definition);
	const struct trace_field *fields = layout->fields;
	struct trace_body body = event->trace.body;
	if (!layout->action || !trace_number(&fields[FIELD_ID], body, &ret->id))
		return true;

	ret->action = layout->action;
	trace_number(&fields[FIELD_SITE], body, &ret->site);
	trace_number(&fields[FIELD_REQUESTED], body, &ret->requested_bytes);
	trace_number(&fields[FIELD_GRANTED], body, &ret->granted_bytes);
	if (fields[FIELD_CACHE].facts.type == TRACE_STRING)
		ret->cache = trace_string(&fields[FIELD_CACHE], body, &decoder->cache);
	if (ret->action < KMEM_PAGE_ALLOC) {
		ret->has_failed = !ret->id;
		if (ret->id == ZERO_SIZE_POINTER || (!ret->id && ret->action == KMEM_FREE))
			ret->action = KMEM_NONE;
		return true;
	}
	ret->has_failed = ret->id == UINT64_MAX;
	ret->order = (unsigned)LESSER(ret->requested_bytes, ORDER_MAX);
	ret->requested_bytes = ret->granted_bytes = decoder->page_bytes << ret->order;
	ret->site = ret->action == KMEM_PAGE_ALLOC ? page_site(event) : 0;
	return true;
}

void kmem_decoder_clear(struct kmem_decoder *decoder)
{
	vec_clear(&decoder->by_name);
}

struct kmem_coverage kmem_coverage(const struct state *state)
{
	const struct trace_definition *found[ARRAY_SIZE(kinds)];
	struct kmem_coverage coverage = {0};
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		found[i] = trace_definition_named(state_trace_catalog(state), kinds[i].name);
		coverage.has_slab |= found[i] && kinds[i].action < KMEM_FREE;
		coverage.has_pages |= found[i] && kinds[i].action == KMEM_PAGE_ALLOC;
	}
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		bool is_free = kinds[i].action == KMEM_FREE || kinds[i].action == KMEM_PAGE_FREE;
		if ((kinds[i].action < KMEM_PAGE_ALLOC ? coverage.has_slab : coverage.has_pages) &&
		    (!found[i] || *found[i]->filter))
			*(is_free ? &coverage.lacks_frees : &coverage.lacks_allocations) = true;
	}
	return coverage;
}
