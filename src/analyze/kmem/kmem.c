#include "kmem.h"

/* A stream takes all of its rings up to one time at least this often. */
#define UNEVEN_END_NS (2 * NS_PER_S)
/* Of one event. With 4 KiB pages, the allocator hands out at most half as many at a time. */
#define FOLLOWED_PAGES_MAX 2048
#define LIVE_OBJECTS_MAX (1U << 25)

/* A slab object, or one page: the kernel may split an allocation, and free its pages one by one. */
struct object {
	uint32_t site, cache; /* a free slot has the next free one in `site` */
	uint32_t requested_bytes, granted_bytes;
	uint32_t era;
	uint16_t cpu;
	bool is_first; /* it stands for its allocation */
};

struct count {
	const struct kmem_survey *survey;
	const struct state *state;
	struct kmem_report *report;
	struct kmem_decoder decoder;
	VEC(struct object) objects;
	uint32_t free_slot;
	struct idmap slab_objects, page_objects;
	struct idmap cache_by_class;
	size_t next_gap;
};

static void count_clear(struct count *count)
{
	kmem_decoder_clear(&count->decoder);
	vec_clear(&count->objects);
	idmap_clear(&count->slab_objects);
	idmap_clear(&count->page_objects);
	idmap_clear(&count->cache_by_class);
}

/* False when memory ran out. */
static bool keep_text(struct kmem_report *report, const char **text)
{
	if (!*text)
		return true;
	*text = name_table_at(&report->names, name_table_add(&report->names, *text));
	return *text;
}

static uint32_t find_row(struct kmem_report *report, struct kmem_table *table, uint64_t key,
			 struct kmem_row row)
{
	uint32_t index = idmap_get(&table->by_key, key);
	if (index != NO_INDEX)
		return index;
	if (!keep_text(report, &row.name) || !keep_text(report, &row.module))
		return NO_INDEX;
	return idmap_intern(&table->by_key, key, &table->rows, row);
}

static uint32_t find_site(struct count *count, struct kmem_allocator *allocator,
			  const struct event *event, uint64_t address)
{
	const struct symbol *symbol =
		address ? state_symbol(event->state, KERNEL_FILE_ID, address, event->time_ns)
			: NULL;
	struct kmem_row row = {.address = address};
	if (symbol)
		row = (struct kmem_row){symbol->name, *symbol->module ? symbol->module : NULL,
					address, address - symbol->start};
	/* A module's address may be another's later, and its own may change. */
	uint64_t key = row.module ? hash_words((uint64_t[]){hash_text(0, row.name),
							    hash_text(0, row.module), row.offset},
					       3)
				  : address ^ (symbol != NULL) * (1ULL << 62);
	return find_row(count->report, &allocator->sites, key, row);
}

static uint32_t find_cache(struct count *count, struct kmem_allocator *allocator,
			   const struct kmem_event *event)
{
	uint64_t class = event->action != KMEM_CACHE_ALLOC
				 ? event->granted_bytes * 8 + event->action
			 : event->cache ? hash_text(0, event->cache)
					: kmem_class(event);
	uint32_t index = idmap_get(&count->cache_by_class, class);
	if (index != NO_INDEX)
		return index;
	struct short_text room;
	const char *name = kmem_cache_name(count->survey, count->state, event, &room);
	index = find_row(count->report, &allocator->caches,
			 name ? hash_text(0, name) : event->granted_bytes,
			 (struct kmem_row){name, .object_bytes = name ? 0 : event->granted_bytes});
	return index != NO_INDEX && idmap_put(&count->cache_by_class, class, index) ? index
										    : NO_INDEX;
}

static struct kmem_figures *in_era(struct kmem_figures *figures, uint32_t era)
{
	if (figures->era != era) {
		figures->maybe_live += figures->live;
		figures->maybe_live_bytes += figures->live_bytes;
		figures->live = figures->live_bytes = figures->live_requested_bytes = 0;
		figures->era = era;
	}
	return figures;
}

/* The three sets of figures that an object counts in. */
struct places {
	struct kmem_figures *each[3];
};

static struct places places_of(struct kmem_allocator *allocator, const struct object *object)
{
	return (struct places){{
		in_era(&allocator->total, allocator->era),
		in_era(&allocator->sites.rows.items[object->site].figures, allocator->era),
		in_era(&allocator->caches.rows.items[object->cache].figures, allocator->era),
	}};
}

/* `cpu` is ID_UNKNOWN for a free that fired no event. Returns whether the object was known. */
static bool release(struct count *count, struct kmem_allocator *allocator, struct idmap *live,
		    uint64_t id, uint32_t cpu)
{
	uint32_t slot = idmap_remove(live, id);
	struct object *object = vec_at(&count->objects, slot);
	if (!object)
		return false;
	struct places places = places_of(allocator, object);
	for (size_t i = 0; i < ARRAY_SIZE(places.each); i++) {
		struct kmem_figures *figures = places.each[i];
		if (object->era != allocator->era) {
			figures->maybe_live -= object->is_first;
			figures->maybe_live_bytes -= object->granted_bytes;
			continue;
		}
		*(cpu == ID_UNKNOWN ? &figures->unseen_frees : &figures->frees) += object->is_first;
		figures->remote_frees +=
			object->is_first && cpu != ID_UNKNOWN && (uint16_t)cpu != object->cpu;
		figures->live -= object->is_first;
		figures->live_bytes -= object->granted_bytes;
		figures->live_requested_bytes -= object->requested_bytes;
	}
	object->site = count->free_slot;
	count->free_slot = slot;
	return true;
}

static bool hold(struct count *count, struct kmem_allocator *allocator, struct idmap *live,
		 uint64_t id, struct object object)
{
	release(count, allocator, live, id, ID_UNKNOWN);
	uint32_t slot = count->free_slot;
	if (slot < count->objects.count) {
		count->free_slot = count->objects.items[slot].site;
		count->objects.items[slot] = object;
	} else {
		slot = (uint32_t)count->objects.count;
		if (!vec_push(&count->objects, object))
			return false;
	}
	struct places places = places_of(allocator, &object);
	for (size_t i = 0; i < ARRAY_SIZE(places.each); i++) {
		struct kmem_figures *figures = places.each[i];
		if (object.era != allocator->era) {
			figures->maybe_live += object.is_first;
			figures->maybe_live_bytes += object.granted_bytes;
			continue;
		}
		figures->live += object.is_first;
		figures->live_bytes += object.granted_bytes;
		figures->live_requested_bytes += object.requested_bytes;
		figures->peak_bytes = GREATER(figures->peak_bytes, figures->live_bytes);
	}
	return idmap_put(live, id, slot);
}

static uint64_t followed_pages(const struct kmem_event *kmem)
{
	return LESSER(1ULL << kmem->order, FOLLOWED_PAGES_MAX);
}

static bool allocate(struct count *count, const struct event *event, const struct kmem_event *kmem)
{
	bool is_page = kmem->action == KMEM_PAGE_ALLOC;
	struct kmem_allocator *allocator = is_page ? &count->report->pages : &count->report->slab;
	struct object object = {
		.site = find_site(count, allocator, event, kmem->site),
		.cache = find_cache(count, allocator, kmem),
		.requested_bytes = (uint32_t)(kmem->requested_bytes >> kmem->order),
		.granted_bytes = (uint32_t)(kmem->granted_bytes >> kmem->order),
		.era = event->time_ns < allocator->blind_until_ns ? 0 : allocator->era,
		.cpu = (uint16_t)event->cpu,
	};
	if (object.site == NO_INDEX || object.cache == NO_INDEX)
		return false;
	struct places places = places_of(allocator, &object);
	for (size_t i = 0; i < ARRAY_SIZE(places.each); i++) {
		*(kmem->has_failed ? &places.each[i]->failures : &places.each[i]->allocations) += 1;
		places.each[i]->requested_bytes += kmem->has_failed ? 0 : kmem->requested_bytes;
		places.each[i]->granted_bytes += kmem->has_failed ? 0 : kmem->granted_bytes;
	}
	uint64_t pieces = kmem->has_failed ? 0 : is_page ? followed_pages(kmem) : 1;
	for (uint64_t i = 0; i < pieces; i++) {
		object.is_first = !i;
		if (!hold(count, allocator, is_page ? &count->page_objects : &count->slab_objects,
			  kmem->id + i, object))
			return false;
	}
	return true;
}

static void pass_gaps(struct count *count, uint64_t time_ns)
{
	const struct gap *gap;
	for (; (gap = vec_at(&count->survey->gaps, count->next_gap)) && gap->since_ns <= time_ns;
	     count->next_gap++) {
		for (size_t i = 0; i < ARRAY_SIZE(count->survey->rings); i++) {
			struct kmem_allocator *allocator =
				i ? &count->report->pages : &count->report->slab;
			if (idmap_get(&count->survey->rings[i], gap->ring_id) == NO_INDEX)
				continue;
			allocator->era++;
			allocator->blind_until_ns =
				GREATER(allocator->blind_until_ns, gap->until_ns);
		}
	}
}

static bool add(struct count *count, const struct event *event)
{
	pass_gaps(count, event->time_ns);
	struct kmem_event kmem;
	if (!kmem_decode(&count->decoder, event, &kmem))
		return false;
	struct kmem_report *report = count->report;
	if (kmem.action == KMEM_FREE) {
		report->slab.older_frees +=
			!release(count, &report->slab, &count->slab_objects, kmem.id, event->cpu);
	} else if (kmem.action == KMEM_PAGE_FREE) {
		for (uint64_t i = 0; i < followed_pages(&kmem); i++)
			report->pages.older_frees +=
				!release(count, &report->pages, &count->page_objects, kmem.id + i,
					 event->cpu) &&
				!i;
	} else if (kmem.action) {
		return allocate(count, event, &kmem);
	}
	return true;
}

static void close_allocator(struct kmem_allocator *allocator)
{
	uint32_t era = allocator->era;
	in_era(&allocator->total, era);
	vec_each(row, &allocator->sites.rows)
		in_era(&row->figures, era);
	vec_each(row, &allocator->caches.rows)
		in_era(&row->figures, era);
}

/* A boot may have had fewer events than the recorder that took it over. */
static void add_boots_coverage(struct kmem_report *report, const struct reader *reader)
{
	const struct part *first = reader_parts(reader)->all.items[0];
	AUTO(reader_free) struct reader *boot = NULL;
	if (!summary_is_boot(&first->summary) || first->extent.end_ns <= report->start_ns ||
	    reader_open(first->path, &boot, NULL) < 0)
		return;
	struct kmem_coverage *all = &report->coverage, early = kmem_coverage(reader_state(boot));
	all->lacks_frees |= early.lacks_frees;
	all->lacks_allocations |= early.lacks_allocations || early.has_slab != all->has_slab ||
				  early.has_pages != all->has_pages;
}

static void judge(struct kmem_report *report, const struct reader *reader)
{
	const char *scope = reader_summary(reader)->scope;
	struct kmem_coverage coverage = report->coverage;
	bool has_loss = report->missing_events || report->ends_abruptly;
	report->is_scoped = scope && strcmp(scope, "all") != 0;
	report->allocations = has_loss || coverage.lacks_allocations ? BOUND_LOWER : BOUND_EXACT;
	report->frees = report->allocations || coverage.lacks_frees || report->is_scoped
				? BOUND_LOWER
				: BOUND_EXACT;
	report->live =
		report->allocations |
		(coverage.lacks_frees || report->is_scoped || report->ends_abruptly ? BOUND_UPPER
										    : BOUND_EXACT);
}

int kmem_analyze(struct reader *reader, uint64_t from_ns, uint64_t to_ns,
		 struct kmem_report *report, struct error *err)
{
	report->coverage = kmem_coverage(reader_state(reader));
	if (!report->coverage.has_slab && !report->coverage.has_pages)
		return fail(
			err, -ENODATA,
			"it has no allocation events; record with -e 'kmem:*', or -e 'kmem:*/stream/' for a long run");
	AUTO_VALUE(kmem_survey_clear) struct kmem_survey survey = {0};
	reader_select(reader, from_ns, to_ns);
	int r = kmem_survey(reader, &survey, err);
	if (r < 0)
		return r;
	report->start_ns =
		GREATER(GREATER(from_ns, survey.from_ns), reader_extent(reader).start_ns);
	report->end_ns = GREATER(LESSER(to_ns, reader_extent(reader).end_ns), report->start_ns);
	report->missing_events = GREATER(survey.missing_events, reader_unreadable_events(reader));
	report->ends_abruptly = reader_ends_abruptly(reader) &&
				report->end_ns + UNEVEN_END_NS > reader_extent(reader).end_ns;
	add_boots_coverage(report, reader);
	judge(report, reader);

	AUTO_VALUE(count_clear)
	struct count count = {&survey, reader_state(reader), report, .free_slot = NO_INDEX,
			      .decoder.page_bytes = summary_page_bytes(reader_summary(reader))};
	report->slab.era = report->pages.era = 1;
	reader_rewind(reader, 1U << STREAM_TRACE);
	reader_select(reader, report->start_ns, to_ns);
	const struct event *event;
	while ((r = reader_next(reader, &event, err)) == 0 && event) {
		if (!add(&count, event))
			return fail_memory(err);
		if (count.objects.count > LIVE_OBJECTS_MAX)
			return fail(
				err, -E2BIG,
				"more than %s objects and pages are live at once; choose less with --from and --to",
				count_text(LIVE_OBJECTS_MAX).text);
	}
	pass_gaps(&count, UINT64_MAX);
	close_allocator(&report->slab);
	close_allocator(&report->pages);
	return r;
}

void kmem_report_clear(struct kmem_report *report)
{
	struct kmem_table *tables[] = {&report->slab.sites, &report->slab.caches,
				       &report->pages.sites, &report->pages.caches};
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		vec_clear(&tables[i]->rows);
		idmap_clear(&tables[i]->by_key);
	}
	name_table_clear(&report->names);
}
