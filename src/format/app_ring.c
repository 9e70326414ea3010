#include "app_ring.h"

#include "cleanup.h"
#include "clocks.h"
#include "idmap.h"
#include "state_record.h"

#include <math.h>
#include <stdio.h>

bool app_values_decode(uint32_t shape, struct cursor body, struct app_value values[APP_FIELDS_MAX])
{
	for (unsigned i = 0; shape_type(shape, i); i++) {
		struct app_value *value = &values[i];
		*value = (struct app_value){.type = shape_type(shape, i)};
		if (value->type != APP_STRING) {
			if (!cursor_copy(&body, &value->bits, sizeof(value->bits)))
				return false;
			continue;
		}
		uint16_t length;
		if (!cursor_copy(&body, &length, sizeof(length)))
			return false;
		const char *text = cursor_take(&body, (length & APP_STRING_MAX_BYTES) + 1U);
		if (!text || text[length & APP_STRING_MAX_BYTES])
			return false;
		value->text = length & APP_STRING_NULL ? NULL : text;
		value->cut = length & APP_STRING_CUT;
	}
	return true;
}

/* The names, one to a line. A repeated one gets its position added, since they become JSON keys. */
static bool join_field_names(struct cursor *text, unsigned count, char *joined)
{
	const char *names[APP_FIELDS_MAX];
	for (unsigned i = 0; i < count; i++) {
		names[i] = cursor_string(text);
		if (!names[i] || strlen(names[i]) > APP_FIELD_NAME_MAX_BYTES)
			return false;
		bool repeated = false;
		for (unsigned before = 0; before < i; before++)
			repeated |= strcmp(names[before], names[i]) == 0;
		for (const char *at = names[i]; *at; at++)
			*joined++ = (char)(*at == '\n' ? ' ' : *at);
		if (repeated)
			joined += sprintf(joined, "#%u", i + 1);
		*joined++ = '\n';
	}
	*joined = '\0';
	return true;
}

struct check {
	struct app_ring *ring;
	const struct ring_identity *identity;
	uint64_t now_ns;
	struct idmap defined;
};

/* The definition, if it is sound. Adds its record the first time. */
static const struct app_definition *use_definition(struct check *check, uint32_t id)
{
	const struct app_definition *definition =
		app_definition_at(check->ring->copied_definitions, id);
	if (!definition || idmap_get(&check->defined, id) != NO_INDEX)
		return definition;
	if (definition->bytes < sizeof(*definition) ||
	    id * 4 % PAGE_BYTES + definition->bytes > PAGE_BYTES ||
	    shape_kind(definition->shape) >= APP_KIND_END)
		return NULL;
	struct cursor text = cursor_over(definition + 1, definition->bytes - sizeof(*definition));
	const char *name = cursor_string(&text);
	char fields[APP_FIELDS_MAX * (APP_FIELD_NAME_MAX_BYTES + 3) + 1];
	if (!name || strlen(name) > APP_NAME_MAX_BYTES ||
	    !join_field_names(&text, shape_fields(definition->shape), fields) ||
	    !idmap_put(&check->defined, id, 0))
		return NULL;
	char event[sizeof("app:") + APP_NAME_MAX_BYTES];
	snprintf(event, sizeof(event), "app:%s", name);
	state_record_append(
		&check->ring->definitions,
		&(struct state_record){.type = STATE_DEFINITION,
				       .definition = {.ring_id = check->identity->ring_id,
						      .id = id,
						      .shape = definition->shape},
				       .text = {event, fields}});
	return definition;
}

static bool page_is_sound(struct check *check, const struct page *page)
{
	if (!page_is_valid(page) || page->header.stream != STREAM_APP ||
	    page->header.events_before > INT64_MAX)
		return false;
	struct record_walk walk = page_records(page);
	struct record record;
	struct app_value values[APP_FIELDS_MAX];
	int r;
	for (uint64_t last_ns = page->header.base_time; (r = record_next(&walk, &record)) > 0;
	     last_ns = record.time) {
		const struct app_definition *definition =
			record.tag == TAG_SIZED ? use_definition(check, record.type) : NULL;
		if (!definition || record.time < last_ns || record.time > check->now_ns ||
		    !app_values_decode(definition->shape, record.body, values))
			return false;
	}
	return r == 0;
}

static int by_writer_then_time(const void *left, const void *right)
{
	const struct page_header *a = left, *b = right;
	int order = COMPARE(a->chain, b->chain) ?: COMPARE(a->writer, b->writer);
	return order ?: COMPARE(a->events_before, b->events_before);
}

static bool same_writer(const struct page *a, const struct page *b)
{
	return a->header.chain == b->header.chain && a->header.writer == b->header.writer;
}

size_t app_ring_run(const struct app_ring *ring, size_t first)
{
	size_t end = first + 1;
	while (end < ring->page_count && same_writer(&ring->pages[first], &ring->pages[end]) &&
	       (!ring->is_recovered ||
		page_events_after(&ring->pages[end - 1]) == ring->pages[end].header.events_before))
		end++;
	return end - first;
}

static bool may_follow(const struct page *earlier, const struct page *later)
{
	return !same_writer(earlier, later) ||
	       (page_events_after(earlier) <= later->header.events_before &&
		page_span(earlier).last_time <= page_span(later).first_time);
}

/* Of each writer, keeps the pages after its last hole. What came before counts as overwritten. */
static void keep_unbroken_runs(struct app_ring *ring)
{
	qsort(ring->pages, ring->page_count, sizeof(*ring->pages), by_writer_then_time);
	if (ring->is_recovered)
		ring->damaged_pages +=
			pages_keep_consistent(ring->pages, &ring->page_count, may_follow);
	size_t kept = 0, run_start = 0;
	uint64_t run_events = 0;
	struct page_span previous = {0};
	for (size_t i = 0; i < ring->page_count; i++) {
		const struct page *page = &ring->pages[i],
				  *last = kept ? &ring->pages[kept - 1] : NULL;
		struct page_span span = page_span(page);
		bool continues = last && same_writer(last, page);
		uint64_t expected = continues ? last->header.events_before + previous.events : 0;
		bool goes_back = continues && (page->header.events_before < expected ||
					       span.first_time < previous.last_time);
		if (goes_back ||
		    (continues && page->header.events_before != expected && !ring->is_recovered)) {
			ring->events -= run_events;
			ring->overwritten += run_events;
			kept = run_start;
			continues = false;
		}
		if (!continues) {
			run_start = kept;
			run_events = 0;
		}
		previous = span;
		run_events += span.events;
		ring->events += span.events;
		memmove(&ring->pages[kept++], page, sizeof(*page));
	}
	ring->page_count = kept;
}

/* Pages are reused in the order in which they were begun, so events before the oldest page may be
 * missing. */
static uint64_t complete_from(const struct app_ring *ring)
{
	uint64_t oldest_ns = UINT64_MAX, from_ns = 0;
	for (size_t i = 0; i < ring->page_count; i += app_ring_run(ring, i)) {
		const struct page_header *first = &ring->pages[i].header;
		oldest_ns = LESSER(oldest_ns, first->base_time);
		if (first->events_before)
			from_ns = GREATER(from_ns, first->base_time);
	}
	return ring->overwritten && ring->page_count ? GREATER(from_ns, oldest_ns) : 0;
}

static int check_header(const struct page_header *header, const struct ring_identity *identity,
			struct error *err)
{
	static const uint8_t unknown_boot[sizeof(header->boot_id)];
	/* Pairs with the fence in control_label(). */
	if (__atomic_load_n(&header->magic, __ATOMIC_ACQUIRE) != PAGE_MAGIC ||
	    header->stream != STREAM_APP_CONTROL)
		return fail(err, -EBADMSG, "it is not a ring");
	if (!page_version_is_known(header))
		return fail(err, -EPROTONOSUPPORT, "it has format version %u; use a newer lookback",
			    header->version);
	if (memcmp(header->boot_id, identity->boot_id, sizeof(header->boot_id)) != 0 &&
	    memcmp(header->boot_id, unknown_boot, sizeof(header->boot_id)) != 0)
		return fail(err, -EBADMSG, "it is from another boot");
	return 0;
}

/* The newest page of a ring whose writer has stopped. Either count of pages may be damaged. */
static uint64_t newest_page(const struct app_ring_file *file, size_t count)
{
	uint64_t highest = 0;
	for (size_t i = 0; i < count; i++)
		highest = GREATER(highest, file->events[i].header.sequence);
	return LESSER(highest, file->control.main.pages_begun);
}

/* Whether the page that was begun last is gone, and so the program's last events may be. */
static bool lacks_end(const struct app_ring_file *file, size_t count, const struct app_ring *ring)
{
	uint64_t begun = file->control.main.pages_begun;
	for (size_t i = 0; i < ring->page_count; i++)
		if (ring->pages[i].header.sequence >= begun)
			return false;
	for (size_t i = 0; i < count; i++)
		if (file->events[i].header.sequence == begun &&
		    !file->events[i].header.committed_bytes && page_is_valid(&file->events[i]))
			return false;
	/* A writer that finds every page in use loses its event, and has begun none. */
	return begun && !ring->lost;
}

/* Newest first: a busy writer laps its ring in a millisecond, and its last events matter most. */
static void copy_pages(const struct app_ring_file *file, size_t count, struct app_ring *ring)
{
	uint64_t newest = ring->is_recovered ? newest_page(file, count)
					     : __atomic_load_n(&file->control.main.pages_begun,
							       __ATOMIC_RELAXED);
	for (size_t back = 1; back <= count; back++) {
		const struct page *live = &file->events[(newest % count + count - back) % count];
		struct page *copy = &ring->pages[ring->page_count];
		if (ring->filter && !ring->filter->wants(ring->filter->context, &live->header))
			continue;
		/* The ring has lapped it, so the hole after it is no loss. */
		if (ring->is_recovered &&
		    live->header.sequence + GREATER(file->control.main.event_pages, count) <=
			    newest)
			continue;
		ring->page_count +=
			page_copy(live, __atomic_load_n(&live->header.sequence, __ATOMIC_RELAXED),
				  copy) &&
			copy->header.committed_bytes;
	}
}

/* Limits a count that a program wrote, so that it cannot overflow the sums that it goes into. */
static uint64_t limit_count(uint64_t count)
{
	return LESSER(count, 1ULL << 44);
}

static void copy_spans(const struct app_control *control, struct app_ring *ring)
{
	for (size_t i = 0; i < HISTOGRAM_PAGES * HISTOGRAMS_PER_PAGE; i++) {
		struct span_total span = {.histogram = control->histograms[i / HISTOGRAMS_PER_PAGE]
							       .items[i % HISTOGRAMS_PER_PAGE]};
		uint32_t id = span.histogram.span_id;
		const struct app_definition *definition =
			app_definition_at(ring->copied_definitions, id);
		if (!definition)
			continue;
		size_t room = PAGE_BYTES - id * 4 % PAGE_BYTES - sizeof(*definition);
		snprintf(span.name, sizeof(span.name), "%.*s",
			 (int)LESSER(room, APP_NAME_MAX_BYTES), (const char *)(definition + 1));
		for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
			span.histogram.buckets[bucket] =
				limit_count(span.histogram.buckets[bucket]);
		(void)vec_push(&ring->spans, span);
	}
}

int app_ring_read(const void *memory, size_t bytes, const struct ring_identity *identity,
		  struct app_ring *ring, struct error *err)
{
	const struct app_ring_file *file = memory;
	if (bytes < sizeof(*file))
		return fail(err, -EBADMSG, "it is too short for a ring");
	int r = check_header(&file->control.main.header, identity, err);
	if (r < 0)
		return r;
	uint64_t begun = __atomic_load_n(&file->control.main.pages_begun, __ATOMIC_RELAXED);
	size_t count = LESSER((bytes - sizeof(*file)) / PAGE_BYTES,
			      ring->is_recovered ? APP_EVENT_PAGES_MAX : begun);
	ring->pages = malloc((count + 1) * PAGE_BYTES);
	ring->copied_definitions = calloc(APP_DEFINITION_PAGES, PAGE_BYTES);
	if (!ring->pages || !ring->copied_definitions)
		return fail_memory(err);
	/* A page fault in the middle of the copy would let the writer gain on us. */
	if (!ring->filter)
		memset(ring->pages, 0xff, count * PAGE_BYTES);
	ring->pid = file->control.main.pid;
	ring->pid_namespace = file->control.main.pid_namespace;
	ring->overwritten = limit_count(file->control.main.overwritten);
	ring->lost = limit_count(file->control.main.lost);
	ring->spans_untracked = limit_count(file->control.main.spans_untracked);
	ring->triggers_suppressed = limit_count(file->control.main.triggers_suppressed);
	copy_pages(file, count, ring);
	/* After the events, so that each one's definition is there. */
	for (size_t i = 0;
	     i < APP_DEFINITION_PAGES && (ring->is_recovered || file->definitions[i].header.magic);
	     i++)
		ring->copied_definitions[i] = file->definitions[i];
	copy_spans(&file->control, ring);

	struct check check = {.ring = ring,
			      .identity = identity,
			      .now_ns =
				      ring->is_recovered ? INT64_MAX : monotonic_ns() + NS_PER_MS};
	size_t kept = 0;
	for (size_t i = 0; i < ring->page_count; i++) {
		if (!page_is_sound(&check, &ring->pages[i]))
			continue;
		ring->pages[i].header.ring_id = identity->ring_id;
		memmove(&ring->pages[kept++], &ring->pages[i], PAGE_BYTES);
	}
	idmap_clear(&check.defined);
	free(TAKE(ring->copied_definitions));
	ring->damaged_pages = ring->page_count - kept;
	ring->page_count = kept;
	keep_unbroken_runs(ring);
	ring->lacks_end = ring->is_recovered && lacks_end(file, count, ring);
	ring->complete_from_ns = complete_from(ring);
	return ring->definitions.failed ? fail_memory(err) : 0;
}

void app_ring_clear(struct app_ring *ring)
{
	free(ring->pages);
	free(ring->copied_definitions);
	bytes_clear(&ring->definitions);
	vec_clear(&ring->spans);
	*ring = (struct app_ring){0};
}

double app_value_double(const struct app_value *value)
{
	double number;
	memcpy(&number, &value->bits, sizeof(number));
	return number;
}

struct short_text app_float_text(const struct app_value *value)
{
	double number = app_value_double(value);
	bool single = value->type == APP_FLOAT;
	struct short_text out = {"nan"};
	for (int digits = single ? 6 : 15; digits <= 17 && !isnan(number); digits++) {
		snprintf(out.text, sizeof(out.text), "%.*g", digits, number);
		if ((single ? strtof(out.text, NULL) : strtod(out.text, NULL)) == number)
			break;
	}
	if (!strpbrk(out.text, ".en"))
		memcpy(out.text + strlen(out.text), ".0", 3);
	return out;
}
