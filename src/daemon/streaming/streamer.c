#include "streamer.h"

#include "app_feed.h"
#include "clocks.h"
#include "ledger.h"
#include "packets.h"
#include "real_root.h"
#include "segment.h"
#include "symbol_cache.h"
#include "tracing.h"

#include <malloc.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define SEGMENT_MAX_NS (600 * NS_PER_S)
#define RETRY_NS (200 * NS_PER_MS)
#define PROGRAMS_POLL_NS (100 * NS_PER_MS)
#define STATE_WAIT_MAX_NS NS_PER_S
#define STATE_POLL_MS 10
#define BATCHES_PER_TURN 64

struct streamer {
	const struct streamer_setup *setup;
	int fd;
	struct loop *loop;
	bool has_ended;

	struct segment_setup segment_setup;
	struct fact_store facts;
	struct symbol_cache symbols;
	struct bytes definitions;
	struct segment segment;
	uint64_t rotated_bytes; /* the segment's size at the last rotation */
	uint64_t marked_ns;	/* every event up to this time has come */
	uint64_t latest_ns;	/* of those that have come */
	uint64_t stale_ns;	/* the state stood here when waiting for it was given up */

	uint64_t retry_ns;    /* after a failure; else 0 */
	uint64_t lost_before; /* as of that failure */
	struct ledger ledger;

	struct app_feed programs;
	struct chunk_packer packer;
};

static void warn(const struct streamer *streamer, const char *text)
{
	send(streamer->fd, text, strlen(text) + 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* It spares every snapshot, since the recorder alone knows which are still needed. */
static void rotate(struct streamer *streamer)
{
	const struct streamer_setup *setup = streamer->setup;
	struct error err;
	if (store_rotate(setup->dir, setup->rotation, &(struct spared){0}, &err) < 0)
		warn(streamer, err.message);
}

/* A rotation leaves room for two segments. A large state or a late mark can take more. */
static void make_room(struct streamer *streamer, uint64_t coming_bytes)
{
	uint64_t bytes = streamer->segment.bytes;
	if (bytes + coming_bytes - streamer->rotated_bytes <=
	    segment_bytes(streamer->setup->rotation) * 3 / 2)
		return;
	rotate(streamer);
	streamer->rotated_bytes = bytes;
}

static void close_segment(struct streamer *streamer)
{
	bool has_events = summary_total(&streamer->segment.summary).events;
	segment_close(&streamer->segment);
	streamer->rotated_bytes = 0;
	if (has_events)
		rotate(streamer);
}

static void give_up(struct streamer *streamer, const struct error *cause)
{
	struct error text;
	error_set(&text, "%s; streamed events are lost until it can be written again",
		  cause->message);
	if (!streamer->retry_ns) {
		streamer->lost_before = streamer->setup->figures->lost;
		warn(streamer, text.message);
	}
	streamer->retry_ns = monotonic_ns() + RETRY_NS;
	close_segment(streamer);
}

/* Takes the result of a write to the segment. Returns whether it went well. */
static bool check(struct streamer *streamer, int r, uint64_t bytes_before)
{
	streamer->setup->figures->bytes += streamer->segment.bytes - bytes_before;
	struct error err;
	if (r < 0) {
		error_set_errno(&err, -r, "cannot write a segment in %s", streamer->setup->dir);
		give_up(streamer, &err);
	}
	return r >= 0;
}

#define WRITE(streamer, call)                                \
	({                                                   \
		uint64_t before = (streamer)->segment.bytes; \
		check(streamer, call, before);               \
	})

static void finish_segment(struct streamer *streamer)
{
	struct segment *segment = &streamer->segment;
	if (segment->writer && summary_total(&segment->summary).events)
		WRITE(streamer,
		      segment_finish(segment, GREATER(streamer->marked_ns,
						      segment->summary.complete_from_ns)));
	close_segment(streamer);
}

/* The recorder takes in new tasks and mappings at its next tick. */
static void await_state(struct streamer *streamer, uint64_t time_ns)
{
	const struct state_pages *pages = &streamer->setup->view->state_pages;
	uint64_t deadline_ns = monotonic_ns() + STATE_WAIT_MAX_NS;
	for (uint64_t settled_ns; (settled_ns = state_pages_settled_ns(pages)) < time_ns &&
				  settled_ns != streamer->stale_ns;)
		if (poll(&(struct pollfd){streamer->fd, POLLRDHUP}, 1, STATE_POLL_MS) > 0 ||
		    monotonic_ns() > deadline_ns)
			streamer->stale_ns = settled_ns;
}

/* Makes sure of a segment whose state covers the time. False while none can be written. */
static bool prepare(struct streamer *streamer, uint64_t time_ns)
{
	struct segment *segment = &streamer->segment;
	if (monotonic_ns() < streamer->retry_ns)
		return false;
	await_state(streamer, time_ns);
	if (segment->writer) {
		uint64_t bytes = segment->bytes;
		int r = segment_follow_state(segment);
		if (r != -ESTALE)
			return check(streamer, r, bytes);
		finish_segment(streamer);
	}
	struct error err;
	struct stream_figures *figures = streamer->setup->figures;
	if (segment_open(segment, &streamer->segment_setup, figures->segments + 1,
			 streamer->marked_ns, streamer->latest_ns, &err) < 0) {
		give_up(streamer, &err);
		return false;
	}
	figures->bytes += segment->bytes;
	return true;
}

/* Returns how many of its writer's events are missing before a batch. */
static uint64_t count_missing(struct streamer *streamer, const struct page_batch *batch)
{
	struct ledger *ledger = &streamer->ledger;
	uint32_t account = ledger_account(ledger, &batch->first);
	uint64_t missing = 0;
	for (struct gap gap;
	     account != NO_INDEX && !ledger_has(ledger, account, batch->first.events_before) &&
	     ledger_find_gap(ledger, account, &batch->first, batch->first.events_before,
			     batch->chunk.first_ns, &streamer->segment.summary, &gap);)
		missing += gap.is_head ? 0 : gap.events;
	if (account != NO_INDEX)
		ledger->accounts.items[account].events += batch->chunk.events;
	return missing;
}

static void add_batch(struct streamer *streamer, const struct page_batch *batch, const void *packed,
		      bool is_prepared)
{
	struct segment *segment = &streamer->segment;
	struct stream_figures *figures = streamer->setup->figures;
	bool is_first = !summary_total(&segment->summary).events;
	uint64_t missing = count_missing(streamer, batch);
	if (is_prepared && segment->writer)
		make_room(streamer, batch->chunk.packed_bytes);
	bool is_written = is_prepared && segment->writer &&
			  WRITE(streamer, segment_add(segment, batch, packed));
	figures->lost += missing + (is_written ? 0 : batch->chunk.events);
	streamer->latest_ns = GREATER(streamer->latest_ns, batch->chunk.last_ns);
	if (!is_written)
		return;
	figures->events += batch->chunk.events;
	figures->segments += is_first;
	segment->summary.streams[batch->chunk.stream].lost += missing;
	if (missing && stream_is(batch->chunk.stream, STREAM_IS_HISTORY))
		segment->summary.complete_from_ns =
			GREATER(segment->summary.complete_from_ns, batch->chunk.first_ns);
	if (streamer->retry_ns) {
		struct error text;
		error_set(&text, "segments are being written again, after %s events were lost",
			  count_text(figures->lost - streamer->lost_before).text);
		warn(streamer, text.message);
	}
	streamer->retry_ns = 0;
}

/* A segment ends only here, where every ring has been taken up to one time. */
static void on_mark(struct streamer *streamer, uint64_t time_ns)
{
	struct segment *segment = &streamer->segment;
	const struct rotation *rotation = streamer->setup->rotation;
	streamer->marked_ns = time_ns;
	/* Loading or writing the state takes megabytes for a moment, which malloc would keep. */
	if (segment->writer)
		snapshot_writer_shrink(segment->writer);
	malloc_trim(0);
	if (!segment->writer)
		return;
	/* Somebody may have deleted it, as the end of an initramfs does. */
	struct stat status;
	if (fstat(segment->file.fd, &status) == 0 && !status.st_nlink)
		close_segment(streamer);
	else if (segment->bytes - segment->base_bytes >= segment_bytes(rotation) ||
		 monotonic_ns() - segment->opened_ns >=
			 LESSER(SEGMENT_MAX_NS, GREATER(rotation->keep_age_ns / 4, NS_PER_S)))
		finish_segment(streamer);
	else
		WRITE(streamer, segment_name(segment));
}

static void on_queue(void *context)
{
	struct streamer *streamer = context;
	static union {
		struct page_batch batch;
		uint8_t bytes[BATCH_MAX_BYTES];
	} message;
	for (int turn = 0; turn < BATCHES_PER_TURN; turn++) {
		ssize_t size = packet_receive(streamer->setup->queue_fd, &message, sizeof(message),
					      MSG_DONTWAIT);
		streamer->has_ended = size == 0;
		if (size < (ssize_t)sizeof(message.batch))
			return;
		const struct page_batch *batch = &message.batch;
		if (batch->chunk.type)
			add_batch(streamer, batch, batch + 1,
				  prepare(streamer, batch->chunk.last_ns));
		else
			on_mark(streamer, batch->chunk.last_ns);
	}
}

static void on_greetings(void *context)
{
	struct streamer *streamer = context;
	struct greeting greeting;
	ssize_t size;
	while ((size = packet_receive(streamer->fd, &greeting, sizeof(greeting), MSG_DONTWAIT)) ==
	       sizeof(greeting))
		app_feed_greet(&streamer->programs, &greeting);
	if (size == 0)
		loop_forget(streamer->loop, streamer->fd);
}

static void add_program(struct streamer *streamer, const struct app_ring *ring, bool is_prepared)
{
	for (size_t first = 0, count; first < ring->page_count; first += count) {
		struct page_batch batch;
		count = app_ring_run(ring, first);
		count = LESSER(count, BATCH_PAGES);
		if (page_batch_pack(&batch, &streamer->packer, ring->pages + first, count) == 0)
			add_batch(streamer, &batch, streamer->packer.packed.data, is_prepared);
	}
}

static void on_programs_due(void *context)
{
	struct streamer *streamer = context;
	AUTO_VALUE(program_rings_clear) struct program_rings rings;
	const struct capture_view *view = streamer->setup->view;
	uint64_t latest_ns = 0;
	uint64_t settled_ns =
		streamer->has_ended ? UINT64_MAX : state_pages_settled_ns(&view->state_pages);
	on_greetings(streamer);
	app_feed_take(&streamer->programs, &view->state_identity, settled_ns, &rings);
	vec_each(gathered, &rings.all)
		for (size_t i = 0; i < gathered->ring.page_count; i++)
			latest_ns = GREATER(latest_ns, gathered->ring.pages[i].header.base_time);
	if (latest_ns) {
		struct segment *segment = &streamer->segment;
		bool is_prepared = prepare(streamer, latest_ns) && segment_state(segment) &&
				   WRITE(streamer, segment_define(segment, &rings.records));
		program_rings_translate(&rings, is_prepared ? segment->state : NULL);
		vec_each(gathered, &rings.all)
			add_program(streamer, &gathered->ring, is_prepared);
	}
}

static struct symbol_sources current_symbols(void *context)
{
	struct streamer *streamer = context;
	symbol_cache_refresh(&streamer->symbols, true);
	struct symbol_sources sources = streamer->setup->view->symbols;
	sources.modules = &streamer->symbols.modules;
	sources.kernel_pages = streamer->facts.held[FACT_SYMBOLS].data;
	sources.kernel_page_count = streamer->facts.held[FACT_SYMBOLS].bytes / PAGE_BYTES;
	return sources;
}

static void describe_segments(struct streamer *streamer)
{
	struct capture_view *view = streamer->setup->view;
	const struct tracing *tracing = capture_sources(view->capture)->tracing;
	uint64_t streamed = view->summary.streamed;
	bool with_mappings =
		(streamed & streams_with(STREAM_HAS_EVENT_ROWS)) ||
		(tracing &&
		 (group_is_used(&tracing->groups[GROUP_STREAMS | GROUP_STACKS]) ||
		  group_is_used(&tracing->groups[GROUP_STREAMS | GROUP_STACKS | GROUP_PROGRAMS])));
	bool has_code = with_mappings || (tracing && (tracing->has_code & 1U << GROUP_STREAMS));
	/* The symbol cache gets a private copy of the facts, which recovery will not find. */
	streamer->facts = *capture_facts(view->capture);
	streamer->facts.pins = NULL;
	streamer->facts.identity.ring_id = 0;
	for (size_t kind = 0; kind < FACT_KIND_END; kind++)
		streamer->facts.held[kind].fd = -1;
	if (has_code)
		symbol_cache_init(&streamer->symbols, streamer->loop, &streamer->facts);
	if (tracing)
		tracing_define_some(tracing, capture_sources(view->capture)->plan, false,
				    &streamer->definitions);
	AUTO_VALUE(bytes_clear) struct bytes described = {0};
	capture_describe(view->capture, &described);
	state_records_select(&described, STATE_DEFINITION, &streamer->definitions);
	streamer->segment_setup =
		(struct segment_setup){.dir = streamer->setup->dir,
				       .summary = &view->summary,
				       .identity = view->state_identity,
				       .state_pages = view->state_pages,
				       .symbols = current_symbols,
				       .context = streamer,
				       .definitions = &streamer->definitions,
				       .with_mappings = with_mappings,
				       .needs_state = has_code || (streamed & 1U << STREAM_APP)};
}

int streamer_run(void *streamer_setup, int fd)
{
	const struct streamer_setup *setup = streamer_setup;
	static struct streamer streamer;
	streamer.setup = setup;
	streamer.fd = fd;
	streamer.ledger.has_first_segment = !setup->figures->segments;
	streamer.programs.folder_fd = setup->programs.folder_fd;
	for (size_t i = 0; i < setup->programs.greeting_count; i++)
		app_feed_greet(&streamer.programs, &setup->programs.greetings[i]);
	bool has_programs = setup->view->summary.streamed & 1U << STREAM_APP;
	int r = loop_new(&streamer.loop, NULL);
	if (r == 0)
		r = real_root_follow(streamer.loop, NULL);
	if (r == 0)
		r = loop_watch(streamer.loop, setup->queue_fd, on_queue, &streamer, NULL);
	if (r == 0 && has_programs)
		r = loop_watch(streamer.loop, fd, on_greetings, &streamer, NULL);
	if (r == 0 && has_programs)
		r = loop_every(streamer.loop, PROGRAMS_POLL_NS, on_programs_due, &streamer, NULL);
	if (r < 0)
		return r;
	describe_segments(&streamer);

	while (!streamer.has_ended)
		loop_step(streamer.loop, UINT64_MAX);
	if (has_programs)
		on_programs_due(&streamer);
	finish_segment(&streamer);
	setup->figures->lost_at_end =
		streamer.retry_ns ? setup->figures->lost - streamer.lost_before : 0;
	symbol_cache_clear(&streamer.symbols);
	return 0;
}
