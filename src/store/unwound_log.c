#include "unwound_log.h"

#include "stack.h"

#define PARTS 4

enum { LOG_PART = 1, LOG_STATE, LOG_CALLERS, LOG_SAMPLE, LOG_MAPPING };

/* Samples often differ only in their first address, which each has itself. */
struct callers_head {
	uint64_t id;
	uint8_t address_count, is_cut;
} __attribute__((packed));

struct sample_entry {
	uint64_t key, callers_id;
};

static void append(struct unwound_log *log, uint16_t type, const void *body, size_t size)
{
	/* The order of the ring is all that counts, since each record has its own time. */
	if (size + sizeof(struct sized_record) <= PAGE_DATA_BYTES)
		worker_ring_append(&log->writer, type, body, size, log->writer.last_ns);
}

static void append_state(void *context, const struct state_record *record)
{
	struct unwound_log *log = context;
	log->record.size = 0;
	state_record_append(&log->record, record);
	if (!log->record.failed)
		append(log, LOG_STATE, log->record.data, log->record.size);
}

void unwound_log_open(struct unwound_log *log, struct worker_ring *ring)
{
	*log = (struct unwound_log){.writer = worker_ring_resume(ring),
				    .user = {.emit = append_state, .context = log}};
}

void unwound_log_prepare(struct unwound_log *log)
{
	if (log->writer.head->sequence < log->part_end)
		return;
	idmap_clear(&log->user.emitted);
	append(log, LOG_PART, "", 0);
	log->part_end = log->writer.head->sequence + GREATER(log->writer.page_count / PARTS, 1);
}

static void add_sample(struct unwound_log *log, const struct raw_head *head)
{
	const struct unwound *user = &log->user;
	uint8_t record[sizeof(struct callers_head) + sizeof(*user)];
	uint8_t *end = unwound_write(user, 1, record + sizeof(struct callers_head));
	struct callers_head callers = {
		.id = hash_bytes(hash_words(user->addresses + 1, user->address_count - 1U),
				 user->located, user->located_count * sizeof(*user->located)),
		.address_count = user->address_count,
		.is_cut = user->is_cut};
	memcpy(record, &callers, sizeof(callers));
	memset(end, 0, 3);
	if (idmap_mark(&log->user.emitted, callers.id))
		append(log, LOG_CALLERS, record, ROUND_UP((size_t)(end - record), 4));
	append(log, LOG_SAMPLE,
	       &(struct sample_entry){unwound_key(head->tid, head->sample_ns), callers.id},
	       sizeof(struct sample_entry));
}

void unwound_log_add(struct unwound_log *log, const struct raw_stack *stack)
{
	if (!stack->head.sample_ns)
		raw_stack_emit(stack, &log->user);
	else if (log->user.address_count)
		add_sample(log, &stack->head);
}

void unwound_log_note(struct unwound_log *log, struct note_facts facts, const char *text,
		      uint64_t time_ns)
{
	/* A thread's name may change and change back, so each second has its own. */
	uint64_t parts[] = {facts.kind, facts.id, time_ns >> 30};
	if (*text &&
	    idmap_mark(&log->user.emitted, hash_text(hash_words(parts, ARRAY_SIZE(parts)), text)))
		append_state(log, &(struct state_record){.type = STATE_NOTE,
							 .time_ns = time_ns,
							 .note = facts,
							 .text = {text}});
}

void unwound_log_mapping(struct unwound_log *log, const struct seen_mapping *seen, const char *path)
{
	uint64_t hash =
		hash_text(hash_bytes(0, seen, offsetof(struct seen_mapping, read_ns)), path);
	if (!idmap_mark(&log->user.emitted, hash))
		return;
	log->record.size = 0;
	bytes_append(&log->record, seen, sizeof(*seen));
	bytes_append(&log->record, path, strlen(path));
	if (bytes_extend(&log->record, 4 - log->record.size % 4))
		append(log, LOG_MAPPING, log->record.data, log->record.size);
}

void unwound_log_clear(struct unwound_log *log)
{
	idmap_clear(&log->user.emitted);
	bytes_clear(&log->record);
}

uint64_t unwound_key(uint32_t tid, uint64_t time_ns)
{
	return hash_words((const uint64_t[]){tid, time_ns}, 2);
}

static bool take_state(struct unwound_stacks *stacks, struct cursor body)
{
	struct state_record record;
	if (state_record_next(&body, &record) <= 0)
		return true;
	if (record.type == STATE_LOCATION)
		return idmap_push(&stacks->location_by_id, record.location.id, &stacks->records,
				  record);
	return vec_push(&stacks->records, record) &&
	       (record.type != STATE_STACK ||
		idmap_put(&stacks->threads_stacks, unwound_key(record.stack.tid, record.time_ns),
			  0));
}

static bool take_callers(struct unwound_stacks *stacks, struct cursor body)
{
	struct callers_head head;
	if (!cursor_copy(&body, &head, sizeof(head)) || !head.address_count ||
	    head.address_count > STACK_MAX_FRAMES)
		return true;
	struct sampled_callers callers = {
		.frames = cursor_take(&body, (head.address_count - 1U) * sizeof(uint64_t)),
		.address_count = head.address_count,
		.is_cut = head.is_cut};
	callers.located_count = located_frames_take(&body);
	return !callers.frames || callers.located_count > LOCATED_FRAMES_MAX ||
	       idmap_push(&stacks->callers_by_id, head.id, &stacks->callers, callers);
}

static bool take_sample(struct unwound_stacks *stacks, struct cursor body)
{
	struct sample_entry entry = {0};
	cursor_copy(&body, &entry, sizeof(entry));
	uint32_t index = idmap_get(&stacks->callers_by_id, entry.callers_id);
	return index == NO_INDEX || idmap_put(&stacks->callers_by_sample, entry.key, index);
}

static bool take_mapping(struct unwound_stacks *stacks, struct cursor body)
{
	struct logged_mapping mapping;
	mapping.path = cursor_copy(&body, &mapping.seen, sizeof(mapping.seen))
			       ? cursor_string(&body)
			       : NULL;
	return !mapping.path || vec_push(&stacks->mappings, mapping);
}

/* Returns false if memory ran out. */
static bool take_record(struct unwound_stacks *stacks, unsigned type, struct cursor body)
{
	switch (type) {
	case LOG_STATE:
		return take_state(stacks, body);
	case LOG_CALLERS:
		return take_callers(stacks, body);
	case LOG_MAPPING:
		return take_mapping(stacks, body);
	case LOG_SAMPLE:
		return take_sample(stacks, body);
	default:
		return true;
	}
}

bool unwound_stacks_add(struct unwound_stacks *stacks, const struct page *pages, size_t count)
{
	bool is_in_part = false, fits = true;
	for (size_t i = 0; i < count; i++) {
		struct record_walk walk = page_records(&pages[i]);
		for (struct record record; fits && record_next(&walk, &record) > 0;) {
			unsigned type = record.tag == TAG_SIZED ? record.type : 0;
			is_in_part |= type == LOG_PART;
			fits = !is_in_part || take_record(stacks, type, record.body);
		}
	}
	return fits;
}

static void want_location(struct unwound_stacks *stacks, uint64_t id, struct bytes *records)
{
	uint32_t index = idmap_remove(&stacks->location_by_id, id);
	const struct state_record *record = vec_at(&stacks->records, index);
	if (!record)
		return;
	want_location(stacks, record->location.caller_id, records);
	state_record_append(records, record);
}

void unwound_stacks_locate(struct unwound_stacks *stacks, const struct stack *stack,
			   struct bytes *records)
{
	for (size_t i = 0; i < stack->located_frames; i++)
		want_location(stacks, stack_located_frame(stack, i).location_id, records);
}

void unwound_stacks_clear(struct unwound_stacks *stacks)
{
	vec_clear(&stacks->records);
	vec_clear(&stacks->callers);
	vec_clear(&stacks->mappings);
	idmap_clear(&stacks->location_by_id);
	idmap_clear(&stacks->threads_stacks);
	idmap_clear(&stacks->callers_by_id);
	idmap_clear(&stacks->callers_by_sample);
}
