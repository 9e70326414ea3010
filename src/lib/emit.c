/* The public functions that record, and the path that every event takes. */
#include "clock.h"
#include "definitions.h"
#include "recorder_link.h"
#include "ring.h"
#include "settings.h"
#include "spans.h"

#include <errno.h>
#include <sys/prctl.h>

/* A signal handler that interrupts a record writes to a page of its own, one level up. */
#define LEVELS 3
#define NAME_INTERVAL_NS (10 * NS_PER_MS)

/* A handle is a definition's id, its number of fields, and what makes it more than numbers. */
#define HANDLE_FIELDS_SHIFT 16
#define HANDLE_STRINGS (1U << 20)
#define HANDLE_SPAN (1U << 21)

_Static_assert((int)LOOKBACK_KIND_COUNTER == APP_COUNTER && (int)LOOKBACK_FLOAT_ == APP_FLOAT,
	       "one numbering");

struct writer {
	struct clock clock;
	struct page *page; /* NULL before the first event */
	struct claim *claim;
	uint64_t token, last_ns, events;
	uint32_t used_bytes, epoch, chain;
	uint32_t quick_bytes; /* how far emit_numbers() may fill the page; 0 if it needs flushing */
};

struct thread {
	uint32_t level;
	uint32_t birth, tid;
	struct writer writers[LEVELS];
	char name[16];
	uint64_t named_ns;
	struct thread_spans spans;
};

/* Initial-exec, since any other model may call malloc() at a thread's first use. */
static __thread struct thread self __attribute__((tls_model("initial-exec")));

static unsigned handle_fields(uint32_t handle)
{
	unsigned count = handle >> HANDLE_FIELDS_SHIFT & 15;
	return count < APP_FIELDS_MAX ? count : APP_FIELDS_MAX;
}

static void count_lost(void)
{
	struct ring *ring = LOAD(process.ring);
	if (ring)
		ADD(ring->control->main.lost, 1);
}

/* Begins a page, which stays busy. With `moved`, it takes that page's place. */
static bool begin_page(struct writer *writer, uint64_t now_ns, const struct page *moved)
{
	struct ring *ring;
	int32_t index;
	do {
		writer->epoch = LOAD(process.epoch);
		ring = LOAD(process.ring);
		index = ring_take_page(ring, &writer->token);
	} while (index < 0 && ring != LOAD(process.ring));
	writer->page = index < 0 ? NULL : &ring->pages[index];
	if (!writer->page)
		return false;
	writer->claim = &ring->claims[index];
	if (!writer->chain)
		writer->chain = ADD(process.chains, 1) + 1;
	if (!self.named_ns || now_ns - self.named_ns > NAME_INTERVAL_NS) {
		syscall(SYS_prctl, PR_GET_NAME, self.name, 0L, 0L, 0L);
		self.named_ns = now_ns;
	}
	struct page_header header = page_label(STREAM_APP);
	header.writer = self.tid;
	header.chain = writer->chain;
	memcpy(header.name, self.name, sizeof(header.name));
	writer->page->header = header;
	page_begin(writer->page, writer->token / 2, moved ? moved->header.base_time : now_ns,
		   moved ? moved->header.events_before : writer->events);
	if (moved) {
		page_append(writer->page, moved->data, writer->used_bytes);
		writer->claim->events = (uint32_t)(writer->events - moved->header.events_before);
	} else {
		writer->used_bytes = 0;
		writer->last_ns = now_ns;
	}
	writer->quick_bytes = ring->needs_flushing ? 0 : PAGE_DATA_BYTES;
	if (ring->needs_flushing) {
		caches_flush(writer->page, sizeof(header) + writer->used_bytes);
		caches_flush(&ring->control->main.pages_begun, 3 * sizeof(uint64_t));
	}
	return true;
}

/* After the ring has changed: brings our page along, unless ring_switch() has. */
static COLD void follow_ring(struct writer *writer)
{
	const struct page *old = writer->page;
	uint32_t events = old ? writer->claim->events : 0;
	writer->page = NULL;
	writer->epoch = LOAD(process.epoch);
	if (old && SWAP_IF(writer->claim->token, writer->token, CLAIM_SEALED)) {
		if (begin_page(writer, writer->last_ns, old))
			STORE(writer->claim->token, writer->token);
		else
			ADD(LOAD(process.ring)->control->main.overwritten, events);
	}
}

/* At a thread's first event, and its first in a child, where nothing that it remembers is true. */
static bool join_process(struct writer *writer)
{
	if (!process_prepare())
		return false;
	if (self.birth != process.birth) {
		self.tid = (uint32_t)syscall(SYS_gettid);
		self.named_ns = 0;
		self.spans.stack = NULL;
		self.birth = process.birth;
	}
	/* Epochs only grow, so one from before this process's first is its parent's. */
	if (writer->epoch < process.birth)
		*writer = (struct writer){.epoch = process.birth};
	return true;
}

/* Reads the time, and marks the writer's page busy with room for a record. */
static bool reserve(struct writer *writer, uint32_t bytes, uint64_t *ret_ns)
{
	if (writer->epoch != LOAD(process.epoch) || !writer->epoch)
		if (!join_process(writer))
			return false;
	uint64_t now_ns;
	if (!clock_read_quickly(&writer->clock, &now_ns)) {
		now_ns = clock_anchor(&writer->clock);
		link_check(now_ns, false);
		/* If this event begins a span, the time spent making a ring must not count in it.
		 */
		if (writer->epoch != LOAD(process.epoch))
			now_ns = clock_anchor(&writer->clock);
	}
	if (writer->epoch != LOAD(process.epoch))
		follow_ring(writer);
	*ret_ns = now_ns = now_ns > writer->last_ns ? now_ns : writer->last_ns;
	bool paused = now_ns - writer->last_ns > RECORD_DELTA_MAX;
	struct short_record time = {.head = record_head(TAG_TIME, 0), .value = now_ns};
	if (!writer->page || writer->used_bytes + paused * sizeof(time) + bytes > PAGE_DATA_BYTES ||
	    !SWAP_IF(writer->claim->token, writer->token, writer->token | CLAIM_BUSY))
		return begin_page(writer, now_ns, NULL);
	if (paused) {
		memcpy(writer->page->data + writer->used_bytes, &time, sizeof(time));
		writer->used_bytes += sizeof(time);
		writer->last_ns = now_ns;
	}
	return true;
}

static inline uint8_t *put_header(struct writer *writer, uint32_t handle, uint32_t bytes,
				  uint64_t now_ns)
{
	struct sized_record header = {.head = record_head(TAG_SIZED, now_ns - writer->last_ns),
				      .type = (uint16_t)handle,
				      .bytes = (uint16_t)bytes};
	uint8_t *at = writer->page->data + writer->used_bytes;
	writer->last_ns = now_ns;
	memcpy(at, &header, sizeof(header));
	return at + sizeof(header);
}

/* False if the ring has changed. If we were held up in the record, the page was then left to us. */
static inline bool commit(struct writer *writer, uint32_t bytes)
{
	struct claim *claim = writer->claim;
	uint64_t token = writer->token;
	writer->used_bytes += bytes;
	writer->events++;
	page_commit(writer->page, writer->used_bytes);
	claim->events++;
	/* Pairs with the loads of the token in ring_take_page() and seal(). */
	STORE(claim->token, token);
	return writer->epoch == LOAD(process.epoch);
}

static inline void set_level(uint32_t level)
{
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	self.level = level;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

/* The 16-bit length of a string, with its flags. A cut never splits a character. */
static uint16_t string_length(const char *text)
{
	if (!text)
		return APP_STRING_NULL;
	size_t length = strnlen(text, APP_STRING_MAX_BYTES + 1);
	if (length <= APP_STRING_MAX_BYTES)
		return (uint16_t)length;
	for (length = APP_STRING_MAX_BYTES;
	     length > APP_STRING_MAX_BYTES - 3 && (text[length] & 0xc0) == 0x80;)
		length--;
	return (uint16_t)(length | APP_STRING_CUT);
}

static void flush_uncommitted(const struct writer *writer, uint32_t bytes)
{
	uint32_t from = writer->page->header.committed_bytes;
	caches_flush(writer->page->data + from, writer->used_bytes + bytes - from);
}

static bool write_any(struct writer *writer, uint32_t handle, const uint64_t *values)
{
	unsigned count = handle_fields(handle);
	uint32_t shape = handle & HANDLE_STRINGS ? definition_get((uint16_t)handle)->shape : 0;
	uint16_t lengths[APP_FIELDS_MAX];
	uint32_t bytes = sizeof(struct sized_record);
	for (unsigned i = 0; i < count; i++) {
		bool is_string = shape_type(shape, i) == APP_STRING;
		lengths[i] = is_string ? string_length((const char *)values[i]) : 0;
		bytes += is_string ? sizeof(*lengths) + (lengths[i] & APP_STRING_MAX_BYTES) + 1
				   : sizeof(*values);
	}
	uint32_t padding = -bytes % 4;
	uint64_t now_ns;
	if (!reserve(writer, bytes + padding, &now_ns)) {
		count_lost();
		return false;
	}
	uint8_t *at = put_header(writer, handle, bytes + padding, now_ns);
	for (unsigned i = 0; i < count; i++) {
		if (shape_type(shape, i) != APP_STRING) {
			at = mempcpy(at, &values[i], sizeof(*values));
			continue;
		}
		at = mempcpy(at, &lengths[i], sizeof(*lengths));
		if (values[i])
			at = mempcpy(at, (const char *)values[i],
				     lengths[i] & APP_STRING_MAX_BYTES);
		*at++ = '\0';
	}
	for (uint32_t i = 0; i < padding; i++)
		at[i] = 0;
	/* The record must reach persistent memory before the length that publishes it. */
	if (!writer->quick_bytes)
		flush_uncommitted(writer, bytes + padding);
	bool is_in_place = commit(writer, bytes + padding);
	if (!writer->quick_bytes)
		caches_flush(&writer->page->header.committed_bytes, sizeof(uint32_t));
	if (!is_in_place)
		follow_ring(writer);
	return true;
}

static __attribute__((noinline)) void emit_any(uint32_t handle, const uint64_t *values)
{
	uint32_t level = self.level;
	if (level >= LEVELS) {
		count_lost();
		return;
	}
	set_level(level + 1);
	int saved_errno = errno;
	struct writer *writer = &self.writers[level];
	/* A handler that interrupted us may have caught the thread's spans half updated. */
	if (write_any(writer, handle, values) && (handle & HANDLE_SPAN) && !level)
		spans_note(&self.spans, self.tid, (uint16_t)handle,
			   handle_fields(handle) ? values[0] : 0, writer->last_ns);
	errno = saved_errno;
	set_level(level);
}

static COLD void finish_after_switch(void)
{
	int saved_errno = errno;
	follow_ring(self.writers);
	errno = saved_errno;
	set_level(0);
}

/*
 * What emit_any() does for the usual event, in few enough instructions to hide behind the reading
 * of the cycle counter. The claim fails after a fork, and after a change of ring.
 */
static inline void emit_numbers(uint32_t handle, const uint64_t *values)
{
	struct writer *writer = self.writers;
	size_t value_bytes = (handle >> HANDLE_FIELDS_SHIFT) * sizeof(*values);
	uint32_t bytes = (uint32_t)(sizeof(struct sized_record) + value_bytes);
	uint64_t now_ns;
	set_level(1);
	if (!likely(writer->page && writer->used_bytes + bytes <= writer->quick_bytes &&
		    clock_read_quickly(&writer->clock, &now_ns) &&
		    now_ns - writer->last_ns <= RECORD_DELTA_MAX &&
		    SWAP_IF(writer->claim->token, writer->token, writer->token | CLAIM_BUSY))) {
		set_level(0);
		emit_any(handle, values);
		return;
	}
	uint8_t *at = put_header(writer, handle, bytes, now_ns);
	for (size_t done = 0; done < value_bytes; done += sizeof(*values)) {
		uint64_t value = values[done / sizeof(*values)];
		/* Keeps the compiler from calling memcpy() for two or three words. */
		__asm__("" : "+r"(value));
		memcpy(at + done, &value, sizeof(value));
	}
	if (likely(commit(writer, bytes)))
		set_level(0);
	else
		finish_after_switch();
}

/* 0 if the table is full. */
static uint32_t define(const char *name, uint32_t shape, const struct field_name *fields)
{
	int saved_errno = errno;
	uint32_t handle = process_prepare() ? definition_add(name, shape, fields) : 0;
	errno = saved_errno;
	if (!handle)
		return 0;
	for (unsigned i = 0; i < shape_fields(shape); i++)
		if (shape_type(shape, i) == APP_STRING)
			handle |= HANDLE_STRINGS;
	return handle | shape_fields(shape) << HANDLE_FIELDS_SHIFT |
	       (shape_is_span(shape) ? HANDLE_SPAN : 0);
}

static COLD void record_first(struct lookback_site_ *site, uint32_t shape, const uint64_t *values)
{
	struct field_name fields[APP_FIELDS_MAX];
	field_names_from_arguments(site->arguments, shape_fields(shape), fields);
	uint32_t handle = define(site->name, shape, fields);
	/* Pairs with the load in lookback_record_(). */
	STORE(site->handle, handle);
	if (handle)
		emit_any(handle, values);
	else
		count_lost();
}

void lookback_record_(struct lookback_site_ *site, uint32_t shape, const uint64_t *values)
{
	uint32_t handle = LOAD(site->handle);
	if (likely(handle - 1 < HANDLE_STRINGS - 1 && !self.level))
		emit_numbers(handle, values);
	else if (handle)
		emit_any(handle, values);
	else
		record_first(site, shape, values);
}

static bool suits_kind(enum lookback_kind kind, uint32_t types)
{
	if (kind == LOOKBACK_KIND_ASYNC_BEGIN || kind == LOOKBACK_KIND_ASYNC_END)
		return shape_type(types, 0) == APP_UINT || shape_type(types, 0) == APP_INT;
	if (kind == LOOKBACK_KIND_COUNTER)
		return types == APP_INT || types == APP_UINT || types == APP_DOUBLE;
	return (unsigned)kind < APP_KIND_END;
}

int32_t lookback_define(const char *name, enum lookback_kind kind, const char *fields)
{
	struct field_name names[APP_FIELDS_MAX];
	int32_t types = field_names_from_list(fields ? fields : "", names);
	if (!name || !*name || types < 0 || !suits_kind(kind, (uint32_t)types))
		return -1;
	if (!lookback_is_on())
		return 0;
	uint32_t handle = define(name, (uint32_t)types | (uint32_t)kind << SHAPE_KIND_SHIFT, names);
	return handle ? (int32_t)handle : -1;
}

void lookback_emit(int32_t handle, const union lookback_value *values)
{
	unsigned count = handle_fields((uint32_t)handle);
	if (handle <= 0 || (count && !values) || !definition_get((uint16_t)handle))
		return;
	uint64_t bits[APP_FIELDS_MAX] = {0};
	for (unsigned i = 0; i < count; i++)
		bits[i] = values[i].as_uint;
	emit_any((uint32_t)handle, bits);
}
