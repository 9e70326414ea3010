#include "buffer_splice.h"

#include "found_state.h"
#include "ring_writer.h"
#include "traced_state.h"
#include "units.h"

/* The buffer's probe runs after ours, so it stamps the same event a little later. */
#define COPY_LATE_MAX_NS (50 * NS_PER_MS)
/* A buffer with fewer pages for a CPU has not wrapped. */
#define FULL_LEAST_PAGES 16
#define TASK_PAIR_MASK ((1ULL << 2 * TID_BITS) - 1)
#define PREEMPTED_BIT 0x100

/* The last event in one of a CPU's mirrored rings. The buffer has it too. */
struct tail {
	struct record record;
	uint64_t ring_id, events;
	bool is_met;
	bool is_passed; /* only the first like event from its time on can be the same one */
};

struct output_ring {
	struct ring_head head;
	struct ring_writer writer;
};

struct splicing {
	struct splice *splice;
	struct state *buffered, *asked;
	VEC(struct event) tasks;
	size_t met, contradicted;
	struct idmap cpus_seen;
	/* These are for the current CPU. In both, the scheduler's ring comes first. */
	struct tail tails[1 + TRACE_RINGS_PER_CPU_MAX];
	struct output_ring outputs[2];
};

static void splicing_clear(struct splicing *splicing)
{
	state_free(splicing->buffered);
	state_free(splicing->asked);
	vec_clear(&splicing->tasks);
	idmap_clear(&splicing->cpus_seen);
}

static void find_tails(struct splicing *splicing, uint32_t cpu)
{
	memset(splicing->tails, 0, sizeof(splicing->tails));
	size_t count = 1;
	vec_each(run, splicing->splice->mirrored) {
		const struct page *last = &run->pages[run->page_count - 1];
		bool is_traced = last->header.stream == STREAM_TRACE;
		if (last->header.writer != cpu ||
		    (!is_traced && last->header.stream != STREAM_SCHED))
			continue;
		if (is_traced && count < ARRAY_SIZE(splicing->tails) &&
		    (count == 1 || splicing->tails[count - 1].ring_id != last->header.ring_id))
			count++;
		struct tail *tail = &splicing->tails[is_traced ? count - 1 : 0];
		*tail = (struct tail){.ring_id = last->header.ring_id,
				      .events = page_events_after(last)};
		struct record_walk walk = page_records(last);
		for (struct record record; record_next(&walk, &record) > 0;)
			tail->record = record;
	}
}

/* ftrace sets one bit for each of the kernel's state letters but the first. */
static uint32_t task_state_of(uint64_t bits)
{
	if (bits & PREEMPTED_BIT)
		return TASK_STATE_PREEMPTED;
	return bits % PREEMPTED_BIT ? (uint32_t)__builtin_ctzll(bits) + 1 : TASK_STATE_RUNNING;
}

static uint32_t tid_field(const struct event *event, const char *name)
{
	return (uint32_t)event_number(event, name, 0) % TID_LIMIT;
}

/* Makes a scheduler's event the record that our own program would have written. */
static void translate(const struct event *event, struct record *record)
{
	const char *name = event->trace.definition->name;
	bool is_new = strcmp(name, event_name(EVENT_WAKEUP_NEW)) == 0;
	if (strcmp(name, event_name(EVENT_SWITCH)) == 0) {
		record->tag = TAG_SWITCH;
		record->value = pack_switch(
			tid_field(event, "prev_pid"), (int)event_number(event, "prev_prio", 0),
			task_state_of(event_number(event, "prev_state", 0)),
			tid_field(event, "next_pid"), (int)event_number(event, "next_prio", 0));
	} else if (is_new || strcmp(name, event_name(EVENT_WAKING)) == 0) {
		enum wake_context context =
			event->trace.flags & TRACE_FLAG_IN_HARDIRQ   ? WAKE_HARDIRQ
			: event->trace.flags & TRACE_FLAG_IN_SOFTIRQ ? WAKE_SOFTIRQ
								     : WAKE_TASK;
		record->tag = is_new ? TAG_WAKEUP_NEW : TAG_WAKING + context;
		record->value =
			pack_wake(event->tid % TID_LIMIT, tid_field(event, "pid"),
				  (int)event_number(event, "prio", 0),
				  (uint32_t)event_number(event, "target_cpu", TARGET_CPU_UNKNOWN));
	}
}

/* Padding may differ, and ours may have a stack, so only the numbers are compared. */
static bool same_fields(const struct event *event, const struct record *ours)
{
	const struct trace_definition *definition = event->trace.definition;
	struct trace_body body = {ours->body.data, ours->body.size};
	for (size_t i = 0; i < definition->field_count; i++) {
		uint64_t a = 0, b = 0;
		if (trace_number(&definition->fields[i], event->trace.body, &a) &&
		    trace_number(&definition->fields[i], body, &b) && a != b)
			return false;
	}
	return true;
}

static bool meets_tail(struct splicing *splicing, const struct event *event,
		       const struct record *record)
{
	for (struct tail *tail = splicing->tails;
	     tail < splicing->tails + ARRAY_SIZE(splicing->tails); tail++) {
		const struct record *last = &tail->record;
		if (!last->tag || tail->is_passed || record->time - last->time > COPY_LATE_MAX_NS ||
		    (last->tag == TAG_SIZED) != (record->tag == TAG_SIZED) ||
		    (last->tag == TAG_SIZED && last->type != record->type))
			continue;
		tail->is_passed = true;
		tail->is_met = last->tag == TAG_SIZED
				       ? same_fields(event, last)
				       : last->tag != TAG_MIGRATION &&
						 (last->tag == TAG_SWITCH) ==
							 (record->tag == TAG_SWITCH) &&
						 !((last->value ^ record->value) & TASK_PAIR_MASK);
		if (tail->is_met)
			return true;
	}
	return false;
}

static bool is_asked(const struct splicing *splicing, const struct trace_definition *definition)
{
	const struct trace_definition *asked =
		trace_catalog_find(state_trace_catalog(splicing->asked), definition->id);
	return asked && splicing->splice->has_all_in_scope &&
	       !(*asked->filter && buffer_event_is_own(asked->name));
}

static bool take_record(struct splicing *splicing, const struct page *page, struct record record)
{
	struct event event = {.time_ns = record.time, .cpu = page->header.writer};
	struct record consumed = record;
	if (record.tag != TAG_SIZED ||
	    !event_decode_trace(page, &consumed, state_trace_catalog(splicing->buffered), &event))
		return true;
	translate(&event, &record);
	if (meets_tail(splicing, &event, &record) || record.time <= splicing->splice->mirrored_ns)
		return true;
	if (record.tag != TAG_SIZED) {
		ring_writer_add_short(&splicing->outputs[0].writer, record.time, record.tag,
				      record.value);
		return true;
	}
	if (is_asked(splicing, event.trace.definition) && record.body.size <= TRACE_BODY_MAX_BYTES)
		memcpy(ring_writer_add(&splicing->outputs[1].writer, record.time,
				       (uint16_t)record.type, record.body.size),
		       record.body.data, record.body.size);
	return !buffer_event_is_own(event.trace.definition->name) ||
	       vec_push(&splicing->tasks, event);
}

static bool open_output(struct splicing *splicing, struct found pages, enum stream stream)
{
	struct output_ring *output = &splicing->outputs[stream == STREAM_TRACE];
	const struct page_header *first = &pages.pages->header;
	/* Records may fall on the pages differently. */
	size_t count = 2 * pages.count + 1;
	struct page *memory = calloc(count, sizeof(*memory));
	if (!memory || !vec_push(&splicing->splice->memory, memory)) {
		free(memory);
		return false;
	}
	struct ring_identity identity = {
		.ring_id = first->ring_id, .stream = stream, .writer = first->writer};
	memcpy(identity.boot_id, first->boot_id, sizeof(identity.boot_id));
	pages_label(memory, count, &identity);
	output->head = (struct ring_head){
		.events = stream == STREAM_SCHED ? splicing->tails[0].events : 0};
	output->writer = ring_writer_resume(memory, (uint32_t)count, &output->head);
	return true;
}

static bool close_output(struct splicing *splicing, struct output_ring *output)
{
	ring_writer_commit(&output->writer);
	struct page *pages = output->writer.pages;
	return !output->head.sequence ||
	       vec_push(&splicing->splice->runs,
			(struct ring_copy){.pages = pages,
					   .page_count = output->head.sequence,
					   .events = output->head.events -
						     pages->header.events_before});
}

static bool take_cpu(struct splicing *splicing, struct found pages)
{
	find_tails(splicing, pages.pages->header.writer);
	if (!open_output(splicing, pages, STREAM_SCHED) ||
	    !open_output(splicing, pages, STREAM_TRACE))
		return false;
	uint64_t first_ns = 0, last_ns = 0, repeated_until_ns = 0, lost = 0, resumed_ns = 0;
	each_found(page, pages) {
		/* A reading that a crash cut short begins again with its last page. */
		if (!page->header.events_before)
			repeated_until_ns = last_ns;
		if (!page_is_damaged(page)) {
			resumed_ns = page->header.lost > lost ? page->header.base_time : resumed_ns;
			lost = page->header.lost;
		}
		struct record_walk walk = page_records(page);
		for (struct record record; record_next(&walk, &record) > 0;) {
			if (record.time <= repeated_until_ns)
				continue;
			first_ns = first_ns ? first_ns : record.time;
			last_ns = record.time;
			if (!take_record(splicing, page, record))
				return false;
		}
	}
	if (first_ns && !idmap_put(&splicing->cpus_seen, pages.pages->header.writer, 0))
		return false;
	struct splice *splice = splicing->splice;
	const struct tail *tail = splicing->tails;
	splicing->met += tail->is_met;
	splicing->contradicted += !tail->is_met && tail->record.tag != TAG_MIGRATION && first_ns &&
				  first_ns < tail->record.time;
	if (!tail->is_met && first_ns > splice->mirrored_ns && pages.count >= FULL_LEAST_PAGES)
		splice->hole_until_ns = GREATER(splice->hole_until_ns, first_ns);
	if (resumed_ns > splice->mirrored_ns) {
		splice->hole_until_ns = GREATER(splice->hole_until_ns, resumed_ns);
		splice->is_damaged = true;
	}
	return close_output(splicing, &splicing->outputs[0]) &&
	       close_output(splicing, &splicing->outputs[1]);
}

/* A CPU that scheduled after the buffer began must be in it, but the kernel may drop one. */
static bool find_missing_cpus(struct splicing *splicing)
{
	struct splice *splice = splicing->splice;
	struct found fact = found_fact(splice->recording, FACT_BUFFER);
	uint64_t began_ns = fact.count ? fact.pages->header.base_time : 0;
	vec_each(run, splice->mirrored) {
		const struct page *last = &run->pages[run->page_count - 1];
		uint32_t cpu = last->header.writer;
		if (last->header.stream != STREAM_SCHED || page_span(last).last_time <= began_ns ||
		    idmap_get(&splicing->cpus_seen, cpu) != NO_INDEX)
			continue;
		if (!splice->cpus_missing++)
			splice->first_missing_cpu = cpu;
		if (!idmap_put(&splicing->cpus_seen, cpu, 0))
			return false;
	}
	return true;
}

static int by_time(const void *left, const void *right)
{
	return COMPARE(((const struct event *)left)->time_ns,
		       ((const struct event *)right)->time_ns);
}

static void add_tasks(struct splicing *splicing, struct bytes *state_records)
{
	AUTO_VALUE(traced_state_clear) struct traced_state learned = {0};
	struct cursor known = cursor_over(state_records->data, state_records->size);
	for (struct state_record record; state_record_next(&known, &record) > 0;)
		if (record.type == STATE_THREAD)
			(void)idmap_put(&learned.pid_by_tid, record.thread.tid, record.thread.pid);
	vec_sort(&splicing->tasks, by_time);
	vec_each(event, &splicing->tasks)
		traced_state_add(&learned, event, event->time_ns);
	const struct splice *splice = splicing->splice;
	if (splice->hole_until_ns)
		state_record_append(state_records,
				    &(struct state_record){.type = STATE_GAP,
							   .time_ns = splice->mirrored_ns,
							   .gap = {splice->hole_until_ns}});
	bytes_append(state_records, learned.records.data, learned.records.size);
}

bool splice_buffer(struct splice *splice, struct bytes *state_records)
{
	struct found all = found_stream(splice->recording, STREAM_BUFFER);
	if (!all.count)
		return true;
	AUTO_VALUE(splicing_clear) struct splicing splicing = {.splice = splice};
	AUTO_VALUE(bytes_clear) struct bytes records = {0};
	found_fact_bytes(splice->recording, FACT_BUFFER, &records);
	if (state_load(&records, UINT64_MAX, &splicing.buffered, NULL) < 0)
		return false;
	bytes_append(&records, splice->definitions->data, splice->definitions->size);
	if (state_load(&records, UINT64_MAX, &splicing.asked, NULL) < 0)
		return false;
	for (struct found pages; (pages = found_next_writer(&all)).count;)
		if (!take_cpu(&splicing, pages))
			return false;
	splice->is_foreign = splicing.contradicted && !splicing.met;
	if (splice->is_foreign)
		splice->runs.count = splice->hole_until_ns = 0;
	else
		add_tasks(&splicing, state_records);
	return !splice->runs.count || find_missing_cpus(&splicing);
}

void splice_clear(struct splice *splice)
{
	vec_each(pages, &splice->memory)
		free(*pages);
	vec_clear(&splice->memory);
	vec_clear(&splice->runs);
}

const char *const buffer_own_events[BUFFER_OWN_EVENTS] = {
	"sched:sched_switch", "sched:sched_waking", "sched:sched_wakeup_new", "task:task_newtask",
	"task:task_rename"};

bool buffer_event_is_own(const char *event)
{
	for (size_t i = 0; i < ARRAY_SIZE(buffer_own_events); i++)
		if (strcmp(event, buffer_own_events[i]) == 0)
			return true;
	return false;
}
