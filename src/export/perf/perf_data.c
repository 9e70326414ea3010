/* perf.data. Its events' descriptions come last, since they are known only then. */
#include "perf_tasks.h"
#include "perf_tracing.h"

#include <linux/perf_event.h>

#define RECORD_FINISHED_ROUND 68
/* perf sorts in memory, two of these at a time. */
#define ROUND_BYTES (256 * KIB)
#define SAMPLE_PARTS                                                                    \
	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD)

enum feature {
	FEATURE_TRACING = 1,
	FEATURE_BUILD_IDS,
	FEATURE_HOSTNAME,
	FEATURE_RELEASE,
	FEATURE_MACHINE = 6,
	FEATURE_CPU_COUNT,
	FEATURE_END
};

struct section {
	uint64_t offset, bytes;
};

struct file_head {
	char magic[8];
	uint64_t bytes, attribute_bytes;
	struct section attributes, data, unused;
	uint64_t features[4];
};

/* A kind of event, as perf is told of it. Its id is its index in `kinds` plus one. */
struct kind {
	uint32_t type;
	uint64_t config, parts;
};

struct perf {
	struct export *export;
	struct perf_tasks tasks;
	struct perf_tracing tracing;
	VEC(struct kind) kinds;
	struct idmap id_by_shape;
	struct bytes pending;
	uint64_t written, cpu_count, left_out, frames_left_out;
	struct item item;
};

static void perf_clear(struct perf *perf)
{
	perf_tasks_clear(&perf->tasks);
	bytes_clear(&perf->tracing.systems);
	vec_clear(&perf->kinds);
	idmap_clear(&perf->id_by_shape);
	bytes_clear(&perf->pending);
}

static void flush(struct perf *perf)
{
	output_bytes(perf->export->out, &perf->pending);
	perf->written += perf->pending.size;
	perf->pending.size = 0;
}

static bool is_sample(const struct item *item)
{
	return item->event && item->event->type == EVENT_SAMPLE &&
	       item->event->sample.source < SOURCE_END;
}

static struct kind kind_of(const struct item *item, uint32_t id)
{
	struct kind kind = {.type = PERF_TYPE_TRACEPOINT, .config = id, .parts = PERF_SAMPLE_RAW};
	if (is_sample(item)) {
		const struct perf_counter *counter =
			&sample_source_counters[item->event->sample.source];
		kind = (struct kind){counter->type, counter->config};
	}
	kind.parts |= SAMPLE_PARTS | (item_has_stack(item) ? PERF_SAMPLE_CALLCHAIN : 0);
	return kind;
}

/* Returns 0 if the ids have run out. */
static uint32_t id_of(struct perf *perf, const struct item *item)
{
	uint64_t shape = item->shape + (is_sample(item) ? item->event->sample.source : 0);
	uint32_t id = idmap_get(&perf->id_by_shape, shape);
	if (id != NO_INDEX || perf->kinds.count == UINT16_MAX)
		return id == NO_INDEX ? 0 : id;
	id = (uint32_t)perf->kinds.count + 1;
	perf->pending.failed |= !idmap_put(&perf->id_by_shape, shape, id) ||
				!vec_push(&perf->kinds, kind_of(item, id));
	if (!is_sample(item))
		perf_tracing_define(&perf->tracing, item, id);
	return id;
}

struct chain {
	uint64_t count, entries[2 * UINT8_MAX + 2];
};

/* perf takes only addresses, and finds lines and inlined functions in the binaries itself. */
static void make_chain(struct perf *perf, const struct event *event, struct chain *chain)
{
	const struct stack *stack = &event->stack;
	struct frame_walk walk =
		frame_walk_from(stack, event->state, stack_start(stack, event->state));
	uint64_t context = 0;
	for (const struct frame *frame; (frame = frame_next(&walk));) {
		perf->frames_left_out += !frame->has_address;
		if (!frame->has_address || frame_is_inlined(frame))
			continue;
		uint64_t own = frame->kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
		if (own != context)
			chain->entries[chain->count++] = context = own;
		chain->entries[chain->count++] = frame->address;
		perf_tell_frame(&perf->tasks, frame, stack, &perf->pending);
	}
}

static void add_item(void *context, const struct item *item)
{
	struct perf *perf = context;
	struct bytes *to = &perf->pending;
	uint32_t id = id_of(perf, item);
	perf->left_out += !id;
	if (!id)
		return;
	struct chain chain;
	chain.count = 0;
	if (item_has_stack(item))
		make_chain(perf, item->event, &chain);
	bool is_user = chain.count && chain.entries[0] == PERF_CONTEXT_USER;
	struct {
		struct perf_event_header header;
		uint64_t id, address;
		uint32_t pid, tid;
		uint64_t time_ns;
		uint32_t cpu, reserved;
		uint64_t period;
	} head = {.header = {PERF_RECORD_SAMPLE,
			     is_user ? PERF_RECORD_MISC_USER : PERF_RECORD_MISC_KERNEL},
		  .id = id,
		  .address = chain.count ? chain.entries[1] : 0,
		  .pid = item->pid,
		  .tid = item->tid,
		  .time_ns = item->time_ns,
		  .cpu = item->cpu,
		  .period = is_sample(item) ? item->event->sample.period : 1};
	size_t start = to->size;
	bytes_append(to, &head, sizeof(head));
	if (item_has_stack(item))
		bytes_append(to, &chain, (1 + chain.count) * sizeof(uint64_t));
	size_t raw = to->size;
	if (!is_sample(item) && bytes_extend(to, sizeof(uint32_t))) {
		perf_tracing_encode(item, id, to);
		memcpy(to->data + raw, &(uint32_t){(uint32_t)(to->size - raw - sizeof(uint32_t))},
		       sizeof(uint32_t));
	}
	if (!to->failed)
		memcpy(to->data + start + offsetof(struct perf_event_header, size),
		       &(uint16_t){(uint16_t)(to->size - start)}, sizeof(uint16_t));
}

static void add_event(struct perf *perf, const struct event *event)
{
	struct bytes *to = &perf->pending;
	if (event->type != EVENT_GAP)
		perf_tell_thread(&perf->tasks, event->thread, event->tid, event->time_ns, to);
	if (event_has_other(event))
		perf_tell_thread(&perf->tasks, event->other_thread, event->other_tid,
				 event->time_ns, to);
	item_of_event(&perf->item, perf->export->reader, event);
	add_item(perf, &perf->item);
	if (event->type == EVENT_GAP && event->gap.is_lost)
		perf_record(to, PERF_RECORD_LOST, 0, (uint64_t[]){1, event->gap.events},
			    2 * sizeof(uint64_t), NULL,
			    (struct perf_trailer){.pid = ID_UNKNOWN,
						  .tid = ID_UNKNOWN,
						  .time_ns = event->time_ns,
						  .cpu = event->cpu});
	if (event->cpu != ID_UNKNOWN)
		perf->cpu_count = GREATER(perf->cpu_count, event->cpu + 1ULL);
	if (to->size < ROUND_BYTES)
		return;
	struct perf_event_header round = {.type = RECORD_FINISHED_ROUND, .size = sizeof(round)};
	bytes_append(to, &round, sizeof(round));
	flush(perf);
}

static void append_text(struct bytes *to, const char *text)
{
	uint32_t size = text ? (uint32_t)ROUND_UP(strlen(text) + 1, 64) : 0;
	uint8_t *at = text ? bytes_extend(to, sizeof(size) + size) : NULL;
	if (at)
		memcpy(mempcpy(at, &size, sizeof(size)), text, strlen(text) + 1);
}

/* The table of the features' sections follows the data, in the order of the features' bits. */
static void add_features(struct perf *perf, struct file_head *head)
{
	const struct summary *summary = reader_summary(perf->export->reader);
	struct bytes features[FEATURE_END] = {[FEATURE_BUILD_IDS] = perf->tasks.build_ids};
	perf->tasks.build_ids = (struct bytes){0};
	perf_tracing_finish(&perf->tracing, &features[FEATURE_TRACING]);
	append_text(&features[FEATURE_HOSTNAME], summary->hostname);
	append_text(&features[FEATURE_RELEASE], summary->kernel);
	append_text(&features[FEATURE_MACHINE], summary->machine);
	uint32_t cpus = (uint32_t)GREATER(perf->cpu_count, 1);
	bytes_append(&features[FEATURE_CPU_COUNT], (uint32_t[]){cpus, cpus}, 2 * sizeof(cpus));
	for (unsigned bit = 0; bit < FEATURE_END; bit++)
		head->features[0] |= features[bit].size ? 1U << bit : 0;
	struct section next = {perf->written +
			       (uint64_t)__builtin_popcountll(head->features[0]) * sizeof(next)};
	for (unsigned bit = 0; bit < FEATURE_END; bit++) {
		next = (struct section){next.offset + next.bytes, features[bit].size};
		if (next.bytes)
			bytes_append(&perf->pending, &next, sizeof(next));
	}
	for (unsigned bit = 0; bit < FEATURE_END; bit++) {
		bytes_append(&perf->pending, features[bit].data, features[bit].size);
		perf->pending.failed |= features[bit].failed;
		bytes_clear(&features[bit]);
	}
	flush(perf);
}

static void add_kinds(struct perf *perf, struct file_head *head)
{
	uint64_t ids_offset = perf->written;
	for (uint64_t id = 1; id <= perf->kinds.count; id++)
		bytes_append(&perf->pending, &id, sizeof(id));
	flush(perf);
	for (size_t i = 0; i < perf->kinds.count; i++) {
		const struct kind *kind = &perf->kinds.items[i];
		struct perf_event_attr attributes = {.type = kind->type,
						     .size = PERF_ATTR_SIZE_VER5,
						     .config = kind->config,
						     .sample_period = 1,
						     .sample_type = kind->parts,
						     .sample_id_all = true,
						     .exclude_guest = true};
		bytes_append(&perf->pending, &attributes, PERF_ATTR_SIZE_VER5);
		bytes_append(&perf->pending,
			     &(struct section){ids_offset + i * sizeof(uint64_t), sizeof(uint64_t)},
			     sizeof(struct section));
	}
	head->attributes = (struct section){perf->written, perf->pending.size};
	flush(perf);
}

static int write_perf(struct export *export, struct error *err)
{
	AUTO_VALUE(perf_clear) struct perf perf = {.export = export};
	struct file_head head = {.magic = "PERFILE2",
				 .bytes = sizeof(head),
				 .attribute_bytes = PERF_ATTR_SIZE_VER5 + sizeof(struct section)};
	bytes_extend(&perf.pending, sizeof(head));
	perf_tell_kernel(&perf.tasks, reader_state(export->reader),
			 arch_named(reader_summary(export->reader)->machine), &perf.pending);
	int r;
	for (const struct event *event; (r = export_next(export, &event, err)) > 0;)
		add_event(&perf, event);
	if (r < 0)
		return r;
	perf.pending.failed |= !items_describe(export, add_item, &perf);
	flush(&perf);
	head.data = (struct section){sizeof(head), perf.written - sizeof(head)};
	add_features(&perf, &head);
	add_kinds(&perf, &head);
	if (perf.pending.failed)
		return fail_memory(err);
	if (perf.left_out)
		error_set(&export->remark,
			  "%s events are left out, since perf takes at most %d kinds",
			  count_text(perf.left_out).text, UINT16_MAX);
	else if (perf.frames_left_out)
		error_set(&export->remark,
			  "%s frames have no address, so perf cannot show them; pprof can",
			  count_text(perf.frames_left_out).text);
	if (output_flush(export->out) == 0 &&
	    pwrite(export->out->fd, &head, sizeof(head), 0) != sizeof(head))
		export->out->error = negative_errno();
	return 0;
}

const struct exporter export_perf = {
	.name = "perf", .endings = ".data .perf ", .needs_seeking = true, .write = write_perf};
