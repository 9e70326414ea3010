#include "reader.h"

#include <stdio.h>

/* For the chunks that overlap in time: those of 2,000 CPUs fit. */
#define OPEN_CHUNKS_MAX_BYTES (256 * MIB)

/* One unpacked chunk, standing at its next event. */
struct lane {
	const struct chunk_header *chunk;
	struct bytes raw;
	size_t next_page;
	const struct page *page;
	struct record_walk walk;
	struct event event;
	struct thread unlisted; /* the idle task, or a program's thread as its page names it */
	const struct program *program; /* NULL for a kernel's page */
	struct program caller;	       /* of a function that the kernel timed */
	struct app_value values[APP_FIELDS_MAX];
};

struct reader {
	struct snapshot_file *file;
	struct bytes summary_pairs;
	struct summary summary;
	struct state *state;
	struct extent extent;
	uint64_t from_ns, to_ns;
	unsigned streams_skipped;
	VEC(const struct chunk_header *) waiting; /* by the time of their first event */
	size_t next_waiting;
	VEC(struct lane *) heap;
	struct lane *spare;
	size_t open_bytes;
	bool top_was_returned;

	uint64_t page_bytes[STREAM_END], unknown_records, listed_events;
};

static void lane_free(struct lane *lane)
{
	if (lane)
		bytes_clear(&lane->raw);
	free(lane);
}

/* Returns false if a page is malformed. */
static bool append_page_data(const struct bytes *raw, struct bytes *records)
{
	const struct page *pages = (const struct page *)raw->data;
	for (size_t i = 0; i < raw->size / PAGE_BYTES; i++) {
		if (!page_is_valid(&pages[i]))
			return false;
		bytes_append(records, pages[i].data, pages[i].header.committed_bytes);
	}
	return raw->size % PAGE_BYTES == 0;
}

static int gather_records(struct reader *reader, const char *path, struct bytes *records,
			  struct error *err)
{
	AUTO_VALUE(bytes_clear) struct bytes raw = {0};
	const struct chunk_header *chunk;
	uint64_t total_bytes = 0;
	for (size_t i = 0; (chunk = snapshot_file_chunk(reader->file, i)); i++) {
		if (chunk->type != CHUNK_STATE && chunk->type != CHUNK_SYMBOLS)
			continue;
		total_bytes += chunk->raw_bytes;
		if (total_bytes > TABLE_MAX_BYTES)
			return fail(err, -EFBIG, "%s has more than %s of names and symbols", path,
				    size_text(TABLE_MAX_BYTES).text);
		int r = snapshot_file_unpack(reader->file, chunk, &raw, err);
		if (r < 0)
			return r;
		/* Part of the state could give a task a name that it no longer had. */
		size_t before = records->size;
		if (!append_page_data(&raw, records)) {
			records->size = before;
			snapshot_file_note(reader->file, chunk->offset, "a page is malformed");
		}
	}
	return 0;
}

static int load_state(struct reader *reader, const char *path, struct error *err)
{
	AUTO_VALUE(bytes_clear) struct bytes records = {0};
	int r = gather_records(reader, path, &records, err);
	if (r < 0)
		return r;
	r = state_load(&records, UINT64_MAX, &reader->state, err);
	if (r != -EBADMSG)
		return r;
	snapshot_file_note(reader->file, sizeof(struct file_header), "a state record is malformed");
	return state_load(&records, UINT64_MAX, &reader->state, err);
}

static int compare_chunks(const void *left, const void *right)
{
	const struct chunk_header *a = *(const struct chunk_header *const *)left;
	const struct chunk_header *b = *(const struct chunk_header *const *)right;
	return a->first_ns != b->first_ns ? COMPARE(a->first_ns, b->first_ns)
					  : COMPARE(a->offset, b->offset);
}

static bool list_event_chunks(struct reader *reader)
{
	struct extent *extent = &reader->extent;
	*extent = (struct extent){reader->summary.started_ns, reader->summary.end_ns,
				  snapshot_file_bytes(reader->file)};
	const struct chunk_header *chunk;
	for (size_t i = 0; (chunk = snapshot_file_chunk(reader->file, i)); i++) {
		if (chunk->type != CHUNK_EVENTS)
			continue;
		if (!vec_push(&reader->waiting, chunk))
			return false;
		extent->end_ns = GREATER(extent->end_ns, chunk->last_ns);
		reader->listed_events += chunk->events;
	}
	vec_sort(&reader->waiting, compare_chunks);
	if (reader->waiting.count)
		extent->start_ns = reader->waiting.items[0]->first_ns;
	extent->end_ns = GREATER(extent->end_ns, extent->start_ns);
	return true;
}

int reader_open(const char *path, struct reader **ret, struct error *err)
{
	AUTO(reader_free) struct reader *reader = calloc(1, sizeof(*reader));
	if (!reader)
		return fail_memory(err);
	reader->to_ns = UINT64_MAX;
	int r = snapshot_file_open(path, &reader->file, err);
	if (r >= 0)
		r = snapshot_file_summary(reader->file, &reader->summary_pairs, err);
	if (r >= 0)
		r = load_state(reader, path, err);
	if (r < 0)
		return r;
	if (reader_damage(reader)->places && !state_totals(reader->state).symbols)
		state_lack_symbols(reader->state, "the snapshot is damaged");
	reader->summary = summary_decode(&reader->summary_pairs);
	if (!list_event_chunks(reader))
		return fail_memory(err);
	const struct damage *damage = reader_damage(reader);
	if (damage->places && !reader->summary_pairs.size && !reader->waiting.count)
		return fail(err, -EBADMSG, "%s, and nothing in it is intact",
			    damage->first.message);
	*ret = TAKE(reader);
	return 0;
}

void reader_free(struct reader *reader)
{
	if (!reader)
		return;
	vec_each(lane, &reader->heap)
		lane_free(*lane);
	lane_free(reader->spare);
	vec_clear(&reader->heap);
	vec_clear(&reader->waiting);
	state_free(reader->state);
	bytes_clear(&reader->summary_pairs);
	snapshot_file_free(reader->file);
	free(reader);
}

void reader_select(struct reader *reader, uint64_t from_ns, uint64_t to_ns)
{
	reader->from_ns = from_ns;
	reader->to_ns = to_ns;
}

void reader_rewind(struct reader *reader, unsigned streams)
{
	vec_each(lane, &reader->heap)
		lane_free(*lane);
	reader->heap.count = reader->next_waiting = reader->open_bytes = 0;
	reader->top_was_returned = false;
	reader->streams_skipped = ~streams;
}

static void lane_meet_writer(const struct reader *reader, struct lane *lane)
{
	const struct page_header *header = &lane->page->header;
	struct thread *thread = &lane->unlisted;
	bool is_app = header->stream == STREAM_APP;
	lane->program = is_app ? state_program(reader->state, header->ring_id) : NULL;
	if (is_app)
		snprintf(thread->name, sizeof(thread->name), "%.15s", header->name);
	else
		snprintf(thread->name, sizeof(thread->name), "swapper/%u",
			 header->writer % 10000000);
	thread->pid = lane->program ? lane->program->facts.pid : 0;
	thread->name_length = (uint8_t)strlen(thread->name);
	thread->named = thread->name_length && thread->pid != ID_UNKNOWN;
	thread->plain = text_is_plain(thread->name);
}

static bool lane_decode_app(const struct reader *reader, struct lane *lane,
			    const struct record *record)
{
	const struct definition *definition =
		record->tag == TAG_SIZED
			? state_definition(reader->state, lane->page->header.ring_id, record->type)
			: NULL;
	lane->event = (struct event){EVENT_APP, record->time, ID_UNKNOWN, lane->page->header.writer,
				     .app = {lane->program, definition, lane->values}};
	return definition && app_values_decode(definition->shape, record->body, lane->values);
}

/* The kernel has written the record, so it has a CPU, and says whose it is. */
static bool lane_decode_span(const struct reader *reader, struct lane *lane, struct record *record)
{
	struct span_caller caller;
	if (record->tag != TAG_SIZED || !cursor_copy(&record->body, &caller, sizeof(caller)) ||
	    !lane_decode_app(reader, lane, record))
		return false;
	lane->caller.facts.pid = caller.pid;
	lane->event.app.program = &lane->caller;
	lane->event.cpu = lane->page->header.writer;
	lane->event.tid = caller.tid;
	return true;
}

static inline bool lane_decode(const struct reader *reader, struct lane *lane,
			       struct record *record)
{
	if (lane->program)
		return lane_decode_app(reader, lane, record);
	if (lane->page->header.stream == STREAM_SPANS)
		return lane_decode_span(reader, lane, record);
	return event_decode(lane->page, record, &lane->event);
}

static bool lane_turn_page(struct reader *reader, struct lane *lane)
{
	while (lane->next_page < lane->raw.size / PAGE_BYTES) {
		lane->page = (const struct page *)lane->raw.data + lane->next_page++;
		if (page_is_valid(lane->page) && lane->page->header.writer == lane->chunk->writer) {
			lane->walk = page_records(lane->page);
			lane_meet_writer(reader, lane);
			if (lane->page->header.stream < STREAM_END)
				reader->page_bytes[lane->page->header.stream] += PAGE_BYTES;
			return true;
		}
		snapshot_file_note(reader->file, lane->chunk->offset, "a page is malformed");
	}
	return false;
}

/* False at the end of the chunk. */
static inline bool lane_advance(struct reader *reader, struct lane *lane)
{
	for (;;) {
		struct record record;
		int r = record_next(&lane->walk, &record);
		if (r > 0) {
			if (record.time < reader->from_ns)
				continue;
			if (lane_decode(reader, lane, &record))
				return true;
			reader->unknown_records++;
			continue;
		}
		if (r < 0)
			snapshot_file_note(reader->file, lane->chunk->offset,
					   "a record is malformed");
		if (!lane_turn_page(reader, lane))
			return false;
	}
}

/* At equal times, file order keeps each ring's events as they were written. */
static inline bool is_earlier(const struct lane *a, const struct lane *b)
{
	if (a->event.time_ns != b->event.time_ns)
		return a->event.time_ns < b->event.time_ns;
	return a->chunk->offset < b->chunk->offset;
}

static inline void sift_down(struct lane **heap, size_t count)
{
	struct lane *sinking = heap[0];
	size_t at = 0;
	for (size_t child; (child = at * 2 + 1) < count; at = child) {
		child += child + 1 < count && is_earlier(heap[child + 1], heap[child]);
		if (!is_earlier(heap[child], sinking))
			break;
		heap[at] = heap[child];
	}
	heap[at] = sinking;
}

static void sift_up(struct lane **heap, size_t at)
{
	struct lane *rising = heap[at];
	for (; at && is_earlier(rising, heap[(at - 1) / 2]); at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = rising;
}

static int open_chunk(struct reader *reader, const struct chunk_header *chunk, struct error *err)
{
	if (!reader->spare)
		reader->spare = calloc(1, sizeof(*reader->spare));
	struct lane *lane = reader->spare;
	if (!lane)
		return fail_memory(err);
	int r = snapshot_file_unpack(reader->file, chunk, &lane->raw, err);
	if (r <= 0)
		return r;
	*lane = (struct lane){.chunk = chunk, .raw = lane->raw};
	if (!lane_advance(reader, lane))
		return 0;
	reader->open_bytes += lane->raw.capacity;
	if (reader->open_bytes > OPEN_CHUNKS_MAX_BYTES)
		return fail(err, -EFBIG, "more than %s of the snapshot's chunks overlap in time",
			    size_text(OPEN_CHUNKS_MAX_BYTES).text);
	if (!vec_push(&reader->heap, lane))
		return fail_memory(err);
	reader->spare = NULL;
	sift_up(reader->heap.items, reader->heap.count - 1);
	return 0;
}

/* Opens every chunk that could hold the next event. */
static inline int open_due_chunks(struct reader *reader, struct error *err)
{
	while (reader->next_waiting < reader->waiting.count) {
		const struct chunk_header *chunk = reader->waiting.items[reader->next_waiting];
		if (chunk->first_ns > reader->to_ns ||
		    (reader->heap.count && chunk->first_ns > reader->heap.items[0]->event.time_ns))
			break;
		reader->next_waiting++;
		bool skipped = chunk->last_ns < reader->from_ns ||
			       (chunk->stream < STREAM_END &&
				(reader->streams_skipped & 1U << chunk->stream));
		int r = skipped ? 0 : open_chunk(reader, chunk, err);
		if (r < 0)
			return r;
	}
	return 0;
}

static inline void advance_top(struct reader *reader)
{
	struct lane **heap = reader->heap.items;
	if (!lane_advance(reader, heap[0])) {
		reader->open_bytes -= heap[0]->raw.capacity;
		lane_free(reader->spare);
		reader->spare = heap[0];
		heap[0] = heap[--reader->heap.count];
	}
	if (reader->heap.count > 1)
		sift_down(heap, reader->heap.count);
}

static inline const struct thread *find_thread(const struct reader *reader, const struct lane *lane,
					       uint32_t tid)
{
	return tid ? state_thread(reader->state, tid, lane->event.time_ns) : &lane->unlisted;
}

/* The kernel has vouched for the program's pid. Its word on the thread must fit that. */
static void vouch_for_thread(struct lane *lane)
{
	struct event *event = &lane->event;
	if (event->thread && event->thread->pid == lane->program->facts.pid && event->thread->named)
		return;
	if (event->thread && event->thread->pid != lane->program->facts.pid)
		event->tid = ID_UNKNOWN;
	event->thread = &lane->unlisted;
}

int reader_next(struct reader *reader, const struct event **ret, struct error *err)
{
	if (reader->top_was_returned)
		advance_top(reader);
	reader->top_was_returned = false;
	int r = open_due_chunks(reader, err);
	if (r < 0)
		return r;
	*ret = NULL;
	if (!reader->heap.count || reader->heap.items[0]->event.time_ns > reader->to_ns)
		return 0;
	struct lane *lane = reader->heap.items[0];
	struct event *event = &lane->event;
	event->thread = find_thread(reader, lane, event->tid);
	event->other_thread =
		event_has_other(event) ? find_thread(reader, lane, event->other_tid) : NULL;
	if (lane->program)
		vouch_for_thread(lane);
	reader->top_was_returned = true;
	*ret = event;
	return 0;
}

const struct summary *reader_summary(const struct reader *reader)
{
	return &reader->summary;
}

const struct state *reader_state(const struct reader *reader)
{
	return reader->state;
}

const struct damage *reader_damage(const struct reader *reader)
{
	return snapshot_file_damage(reader->file);
}

struct extent reader_extent(const struct reader *reader)
{
	return reader->extent;
}

uint64_t reader_page_bytes(const struct reader *reader, enum stream stream)
{
	return reader->page_bytes[stream];
}

uint64_t reader_unreadable_events(const struct reader *reader)
{
	uint64_t written = summary_total(&reader->summary).events;
	return written - LESSER(written, reader->listed_events) + reader_damage(reader)->events;
}

uint64_t reader_unknown_records(const struct reader *reader)
{
	return reader->unknown_records;
}
