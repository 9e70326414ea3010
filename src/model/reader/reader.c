#include "reader.h"

#include "chunk_cursor.h"
#include "overlaps.h"

/* For the chunks that overlap in time: those of 2,000 CPUs fit. */
#define OPEN_CHUNKS_MAX_BYTES (256 * MIB)

struct reader {
	struct parts parts;
	struct extent extent;
	struct cursor_common common;
	uint64_t to_ns;
	uint64_t lead_ns, lag_ns; /* the selection, widened to find the gaps that cross its ends */
	unsigned streams_skipped;
	bool marks_gaps;

	size_t next_part;
	VEC(struct open_part *) open;
	uint64_t due_ns; /* no unopened chunk begins before this */

	VEC(struct chunk_cursor *) heap;
	struct chunk_cursor *spare;
	struct overlaps overlaps;
	size_t open_bytes;
	bool top_was_taken;
	struct event gap;
	uint64_t unknown_records;
};

static void chunk_cursor_free(struct chunk_cursor *cursor)
{
	if (cursor)
		bytes_clear(&cursor->raw);
	free(cursor);
}

static bool name_known_events(struct reader *reader)
{
	for (unsigned type = 0; type <= EVENT_GAP; type++)
		if (name_table_add(&reader->common.names, event_name(type)) == NO_INDEX)
			return false;
	AUTO_VALUE(open_part_clear) struct open_part main = {0};
	return open_part_init(&main, reader->parts.main, &reader->common.names);
}

int reader_open(const char *path, struct reader **ret, struct error *err)
{
	AUTO(reader_free) struct reader *reader = calloc(1, sizeof(*reader));
	if (!reader)
		return fail_memory(err);
	int r = parts_open(path, &reader->parts, err);
	if (r < 0)
		return r;
	if (!name_known_events(reader))
		return fail_memory(err);
	reader->to_ns = reader->lag_ns = reader->extent.start_ns = UINT64_MAX;
	reader->common.follows_all = reader->parts.all.count > 1 ||
				     reader_summary(reader)->segment ||
				     reader_summary(reader)->recovered;
	vec_each(part, &reader->parts.all) {
		struct extent *all = &reader->extent, one = (*part)->extent;
		/* A file with no events begins with its recorder, whatever has been rotated away.
		 */
		all->start_ns =
			LESSER(all->start_ns, (*part)->listed_events || *part == reader->parts.main
						      ? one.start_ns
						      : one.end_ns);
		all->end_ns = GREATER(all->end_ns, one.end_ns);
		all->file_bytes += one.file_bytes;
		all->format_version = GREATER(all->format_version, one.format_version);
	}
	*ret = TAKE(reader);
	return 0;
}

static void close_part(struct reader *reader, struct open_part *open)
{
	if (open->part != reader->parts.main)
		part_unload(open->part);
	open_part_clear(open);
	free(open);
}

void reader_rewind(struct reader *reader, unsigned streams)
{
	vec_each(cursor, &reader->heap)
		chunk_cursor_free(*cursor);
	vec_each(open, &reader->open)
		close_part(reader, *open);
	ledger_clear(&reader->common.ledger);
	overlaps_clear(&reader->overlaps);
	reader->heap.count = reader->open.count = reader->next_part = reader->open_bytes = 0;
	reader->due_ns = reader->unknown_records = 0;
	reader->top_was_taken = false;
	reader->streams_skipped = ~streams;
}

void reader_free(struct reader *reader)
{
	if (!reader)
		return;
	reader_rewind(reader, 0);
	chunk_cursor_free(reader->spare);
	vec_clear(&reader->heap);
	vec_clear(&reader->open);
	name_table_clear(&reader->common.names);
	parts_clear(&reader->parts);
	free(reader);
}

/* Widens the selection by one whole file on either side, to find the gaps that cross its ends. */
static void widen(struct reader *reader)
{
	uint64_t from_ns = reader->common.from_ns, to_ns = reader->to_ns;
	reader->lead_ns = reader->marks_gaps ? 0 : from_ns;
	reader->lag_ns = reader->marks_gaps ? UINT64_MAX : to_ns;
	vec_each(part, &reader->parts.all) {
		struct extent extent = (*part)->extent;
		if ((*part)->listed_events && extent.end_ns < from_ns)
			reader->lead_ns = GREATER(reader->lead_ns, extent.start_ns);
		if ((*part)->listed_events && extent.start_ns > to_ns)
			reader->lag_ns = LESSER(reader->lag_ns, extent.end_ns);
	}
}

void reader_select(struct reader *reader, uint64_t from_ns, uint64_t to_ns)
{
	reader->common.from_ns = from_ns;
	reader->to_ns = to_ns;
	widen(reader);
}

void reader_mark_gaps(struct reader *reader)
{
	reader->marks_gaps = true;
	widen(reader);
}

/* At equal times, a writer's count of its events keeps them in the order of writing. */
static inline bool is_earlier(const struct chunk_cursor *a, const struct chunk_cursor *b)
{
	if (a->event.time_ns != b->event.time_ns)
		return a->event.time_ns < b->event.time_ns;
	if (a->account != b->account)
		return a->account < b->account;
	if (a->account != NO_INDEX && a->events_after != b->events_after)
		return a->events_after < b->events_after;
	/* The one that reaches furthest makes the others needless. */
	if (a->is_deferred != b->is_deferred ||
	    (a->is_deferred && a->chunk->last_ns != b->chunk->last_ns))
		return a->is_deferred == b->is_deferred ? a->chunk->last_ns > b->chunk->last_ns
							: b->is_deferred;
	return a->chunk->offset < b->chunk->offset;
}

static inline void sift_down(struct chunk_cursor **heap, size_t count)
{
	struct chunk_cursor *sinking = heap[0];
	size_t at = 0;
	for (size_t child; (child = at * 2 + 1) < count; at = child) {
		child += child + 1 < count && is_earlier(heap[child + 1], heap[child]);
		if (!is_earlier(heap[child], sinking))
			break;
		heap[at] = heap[child];
	}
	heap[at] = sinking;
}

static void sift_up(struct chunk_cursor **heap, size_t at)
{
	struct chunk_cursor *rising = heap[at];
	for (; at && is_earlier(rising, heap[(at - 1) / 2]); at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = rising;
}

static uint64_t open_state_bytes(const struct reader *reader)
{
	uint64_t bytes = 0;
	vec_each(open, &reader->open)
		bytes += (*open)->names == NAMES_READ ? (*open)->part->state_bytes : 0;
	return bytes;
}

static int load_names(struct reader *reader, struct open_part *open, struct error *err)
{
	struct part *part = open->part;
	if (open->names != NAMES_UNREAD)
		return 0;
	if (part != reader->parts.main && part_load(part, NULL) < 0) {
		snapshot_file_note(part->file, sizeof(struct file_header),
				   "its names cannot be read");
		open->names = NAMES_LOST;
		return 0;
	}
	if (!open_part_init(open, part, &reader->common.names))
		return fail_memory(err);
	if (open_state_bytes(reader) > LOADED_STATES_MAX_BYTES)
		return fail(
			err, -EFBIG,
			"the files that overlap in time have more than %s of names and symbols; name one, such as %s",
			size_text(LOADED_STATES_MAX_BYTES).text, part->path);
	return 0;
}

static void skip_known_pages(struct reader *reader, struct chunk_cursor *cursor)
{
	struct ledger *ledger = &reader->common.ledger;
	const struct page *pages = (const struct page *)cursor->raw.data;
	for (size_t next = 1; next < cursor->raw.size / PAGE_BYTES; cursor->next_page = next++) {
		uint32_t account = ledger_account(ledger, &pages[next - 1].header);
		if (account == NO_INDEX || account != ledger_account(ledger, &pages[next].header) ||
		    !ledger_has(ledger, account, pages[next].header.events_before - 1))
			break;
	}
}

enum placing { CHUNK_IS_NEEDLESS, CHUNK_IS_PLACED, CHUNK_IS_DUE };

/* Defers a chunk for as long as others have its events. Only a segment's are all read, since they
 * show which events were streamed. */
static enum placing defer(const struct reader *reader, struct chunk_cursor *cursor)
{
	uint64_t until_ns = cursor->overlap_key && !cursor->from->part->summary.segment
				    ? overlaps_known_until(&reader->overlaps, cursor->overlap_key,
							   cursor->chunk)
				    : 0;
	if (until_ns == UINT64_MAX)
		return CHUNK_IS_NEEDLESS;
	if (until_ns <= cursor->event.time_ns)
		return CHUNK_IS_DUE;
	bytes_clear(&cursor->raw);
	cursor->is_deferred = true;
	cursor->event.time_ns = until_ns;
	return CHUNK_IS_PLACED;
}

/* Unpacks or defers a chunk that is due at its event's time. Returns an enum placing. */
static int place_cursor(struct reader *reader, struct chunk_cursor *cursor, struct error *err)
{
	const struct part *part = cursor->from->part;
	enum placing placing = defer(reader, cursor);
	if (placing != CHUNK_IS_DUE)
		return (int)placing;
	int r = snapshot_file_unpack(part->file, cursor->chunk, &cursor->raw, err);
	if (r <= 0)
		return r;
	if (!cursor->overlap_key && reader->parts.all.count > 1) {
		cursor->overlap_key = overlap_key(&part->summary, cursor->chunk, &cursor->raw);
		if ((placing = defer(reader, cursor)) != CHUNK_IS_DUE)
			return (int)placing;
	}
	if ((r = load_names(reader, cursor->from, err)) < 0 || cursor->from->names == NAMES_LOST)
		return r;
	overlaps_note(&reader->overlaps, cursor->overlap_key, cursor->chunk, &cursor->raw);
	if (cursor->is_deferred)
		skip_known_pages(reader, cursor);
	cursor->is_deferred = false;
	return chunk_cursor_advance(&reader->common, cursor) ? CHUNK_IS_PLACED : CHUNK_IS_NEEDLESS;
}

/* Puts a chunk into the heap, from this time on, unless it has nothing to give. */
static int add_chunk(struct reader *reader, struct open_part *from,
		     const struct chunk_header *chunk, const struct chunk_cursor *deferred,
		     struct error *err)
{
	if (!reader->spare)
		reader->spare = calloc(1, sizeof(*reader->spare));
	struct chunk_cursor *cursor = reader->spare;
	if (!cursor)
		return fail_memory(err);
	*cursor = (struct chunk_cursor){.from = from,
					.chunk = chunk,
					.raw = cursor->raw,
					.account = NO_INDEX,
					.is_deferred = deferred != NULL,
					.event.time_ns = deferred ? deferred->event.time_ns
								  : chunk->first_ns};
	if (reader->parts.all.count > 1)
		cursor->overlap_key = deferred ? deferred->overlap_key
					       : overlap_key(&from->part->summary, chunk, NULL);
	int r = place_cursor(reader, cursor, err);
	if (r != CHUNK_IS_PLACED)
		return r;
	reader->open_bytes += sizeof(*cursor) + cursor->raw.capacity;
	if (reader->open_bytes > OPEN_CHUNKS_MAX_BYTES)
		return fail(err, -EFBIG, "more than %s of the snapshot's chunks overlap in time",
			    size_text(OPEN_CHUNKS_MAX_BYTES).text);
	if (!vec_push(&reader->heap, cursor))
		return fail_memory(err);
	reader->spare = NULL;
	from->cursors++;
	sift_up(reader->heap.items, reader->heap.count - 1);
	return 0;
}

static int open_next_chunk(struct reader *reader, struct open_part *from, struct error *err)
{
	const struct chunk_header *chunk = from->part->chunks.items[from->next_chunk++];
	bool is_followed = reader->common.follows_all || chunk->stream == STREAM_TRACE;
	if (chunk->last_ns < (is_followed ? reader->lead_ns : reader->common.from_ns) ||
	    (!is_followed && chunk->first_ns > reader->to_ns) ||
	    (chunk->stream < STREAM_END && (reader->streams_skipped & 1U << chunk->stream)))
		return 0;
	return add_chunk(reader, from, chunk, NULL, err);
}

/* A file that has been rotated away or spoiled since the folder was listed costs only itself. */
static int open_next_part(struct reader *reader, struct error *err)
{
	struct part *part = reader->parts.all.items[reader->next_part++];
	struct damage failure = {1, part->listed_events};
	if (part->extent.end_ns < reader->lead_ns)
		return 0;
	if (part != reader->parts.main && part_open(part, &failure.first) < 0) {
		part_unload(part);
		part->damage = failure;
		return 0;
	}
	struct ledger *ledger = &reader->common.ledger;
	ledger->is_cut = reader->lead_ns > reader->extent.start_ns;
	if (!ledger->is_cut) {
		ledger->has_boot |= summary_is_boot(&part->summary) && reader->common.follows_all;
		ledger->has_first_segment |= part->summary.segment == 1;
	}
	struct open_part *open = calloc(1, sizeof(*open));
	if (!open || !vec_push(&reader->open, open)) {
		free(open);
		return fail_memory(err);
	}
	open->part = part;
	return 0;
}

/* Closes the files that are used up, and finds whose chunk comes next. NULL if a new file does. */
static struct open_part *find_due(struct reader *reader)
{
	struct part **unopened = vec_at(&reader->parts.all, reader->next_part);
	struct open_part *due = NULL;
	reader->due_ns = unopened ? (*unopened)->extent.start_ns : UINT64_MAX;
	size_t kept = 0;
	vec_each(entry, &reader->open) {
		struct open_part *open = *entry;
		const struct chunk_header **next = vec_at(&open->part->chunks, open->next_chunk);
		if (!next && !open->cursors) {
			close_part(reader, open);
			continue;
		}
		reader->open.items[kept++] = open;
		if (next && (*next)->first_ns < reader->due_ns) {
			reader->due_ns = (*next)->first_ns;
			due = open;
		}
	}
	reader->open.count = kept;
	return due;
}

static inline bool is_due(const struct reader *reader)
{
	return reader->due_ns != UINT64_MAX && reader->due_ns <= reader->lag_ns &&
	       (!reader->heap.count || reader->due_ns <= reader->heap.items[0]->event.time_ns);
}

/* Opens every chunk that could hold the next event. */
static int open_due_chunks(struct reader *reader, struct error *err)
{
	for (;;) {
		struct open_part *due = find_due(reader);
		if (!is_due(reader))
			return 0;
		int r = due ? open_next_chunk(reader, due, err) : open_next_part(reader, err);
		if (r < 0)
			return r;
	}
}

/* The caller frees it. */
static struct chunk_cursor *take_top(struct reader *reader)
{
	struct chunk_cursor **heap = reader->heap.items, *top = heap[0];
	reader->open_bytes -= sizeof(*top) + top->raw.capacity;
	top->from->cursors--;
	heap[0] = heap[--reader->heap.count];
	if (reader->heap.count > 1)
		sift_down(heap, reader->heap.count);
	return top;
}

static inline void advance_top(struct reader *reader)
{
	if (!chunk_cursor_advance(&reader->common, reader->heap.items[0])) {
		chunk_cursor_free(reader->spare);
		reader->spare = take_top(reader);
	} else if (reader->heap.count > 1) {
		sift_down(reader->heap.items, reader->heap.count);
	}
}

static int resume_top(struct reader *reader, struct error *err)
{
	struct chunk_cursor *deferred = take_top(reader);
	int r = add_chunk(reader, deferred->from, deferred->chunk, deferred, err);
	chunk_cursor_free(deferred);
	return r;
}

/* Afterwards the heap's top has an event, unless it lies past the selection. */
static inline int bring_next_to_top(struct reader *reader, struct error *err)
{
	for (;;) {
		int r = is_due(reader) ? open_due_chunks(reader, err) : 0;
		const struct chunk_cursor *top = reader->heap.count ? reader->heap.items[0] : NULL;
		if (r < 0 || !top || !top->is_deferred || top->event.time_ns > reader->lag_ns)
			return r;
		if ((r = resume_top(reader, err)) < 0)
			return r;
	}
}

/* Returns the gap that comes before the cursor's event, or else the event if it is new. */
static const struct event *follow(struct reader *reader, struct chunk_cursor *cursor)
{
	struct ledger *ledger = &reader->common.ledger;
	const struct page_header *page = &cursor->page->header;
	uint64_t number = cursor->events_after - 1, time_ns = cursor->event.time_ns;
	const struct summary *file = &cursor->from->part->summary;
	bool is_new = !ledger_has(ledger, cursor->account, number);
	struct gap gap;
	if (is_new && ledger_find_gap(ledger, cursor->account, page, number, time_ns, file, &gap)) {
		bool is_app = page->stream == STREAM_APP;
		reader->gap = (struct event){.type = EVENT_GAP,
					     .time_ns = LESSER(time_ns, reader->to_ns),
					     .cpu = is_app ? ID_UNKNOWN : page->writer,
					     .tid = is_app ? page->writer : ID_UNKNOWN,
					     .name_id = EVENT_GAP,
					     .state = cursor->from->part->state,
					     .gap = gap};
		if (is_app)
			reader->gap.thread = state_thread(reader->gap.state, page->writer, time_ns);
		reader->top_was_taken = false;
		return reader->marks_gaps && gap.since_ns <= reader->to_ns ? &reader->gap : NULL;
	}
	ledger->accounts.items[cursor->account].is_streamed |= file->segment != 0;
	if (!is_new)
		return NULL;
	ledger_enter(ledger, cursor->account, page->stream, time_ns);
	return &cursor->event;
}

int reader_next(struct reader *reader, const struct event **ret, struct error *err)
{
	for (;;) {
		if (reader->top_was_taken)
			advance_top(reader);
		reader->top_was_taken = false;
		int r = bring_next_to_top(reader, err);
		if (r < 0 || reader->common.out_of_memory)
			return r < 0 ? r : fail_memory(err);
		*ret = NULL;
		if (!reader->heap.count || reader->heap.items[0]->event.time_ns > reader->lag_ns)
			return 0;

		struct chunk_cursor *cursor = reader->heap.items[0];
		reader->top_was_taken = true;
		*ret = cursor->account == NO_INDEX ? &cursor->event : follow(reader, cursor);
		if (*ret == &reader->gap)
			return 0;
		if (cursor->event.time_ns > reader->to_ns)
			continue;
		if (*ret && cursor->is_known) {
			chunk_cursor_find_threads(cursor);
			return 0;
		}
		reader->unknown_records += *ret != NULL;
	}
}

const char *reader_name(const struct reader *reader, uint32_t name_id)
{
	return name_table_at(&reader->common.names, name_id);
}

const struct parts *reader_parts(const struct reader *reader)
{
	return &reader->parts;
}

const struct summary *reader_summary(const struct reader *reader)
{
	return &reader->parts.main->summary;
}

const struct state *reader_state(const struct reader *reader)
{
	return reader->parts.main->state;
}

struct extent reader_extent(const struct reader *reader)
{
	return reader->extent;
}

bool reader_ends_abruptly(const struct reader *reader)
{
	vec_each(part, &reader->parts.all)
		if ((*part)->extent.end_ns == reader->extent.end_ns)
			return (*part)->summary.unfinished;
	return false;
}

struct damage reader_damage(const struct reader *reader)
{
	struct damage sum = reader->parts.unopened;
	vec_each(part, &reader->parts.all)
		damage_add(&sum, part_damage(*part));
	return sum;
}

struct summary reader_totals(const struct reader *reader)
{
	struct summary totals = *reader_summary(reader);
	if (!reader->common.follows_all)
		return totals;
	totals.complete_from_ns = totals.started_ns;
	for (unsigned stream = STREAM_SCHED; stream < STREAM_END; stream++) {
		totals.streams[stream] =
			ledger_total(&reader->common.ledger, stream, reader_summary(reader));
		if (stream_is(stream, STREAM_IS_HISTORY))
			totals.complete_from_ns = GREATER(totals.complete_from_ns,
							  totals.streams[stream].complete_from_ns);
	}
	return totals;
}

uint64_t reader_page_bytes(const struct reader *reader, enum stream stream)
{
	return reader->common.page_bytes[stream];
}

uint64_t reader_unreadable_events(const struct reader *reader)
{
	uint64_t unlisted = 0;
	vec_each(part, &reader->parts.all) {
		uint64_t written = summary_total(&(*part)->summary).events;
		unlisted += written - LESSER(written, (*part)->listed_events);
	}
	return unlisted + reader_damage(reader).events;
}

struct unread reader_unread(const struct reader *reader)
{
	return (struct unread){.damage = reader_damage(reader),
			       .unreadable_events = reader_unreadable_events(reader),
			       .unknown_records = reader->unknown_records};
}
