/*
 * Writes records into this CPU's ring of pages. page_copy() in page_protocol.h is the reader that
 * every bpf_order_stores() here pairs with. For writers that can interrupt or preempt each other,
 * see shared_ring.bpf.h.
 */
#pragma once

#include "kernel.bpf.h"

struct late_pages {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE | BPF_F_INNER_MAP);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct page));
};

struct late_page_arrays {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__array(values, struct late_pages);
};

/* The loader finds these maps by name, and sizes them. */
#define DEFINE_RING(name) DEFINE_RING_WITH(name, struct ring_control)
#define DEFINE_RING_WITH(name, control_type)                                 \
	DEFINE_MAP(lb_##name, ARRAY, __u32, struct page, 1, BPF_F_MMAPABLE); \
	struct late_page_arrays lb_##name##_late SEC(".maps") SHARED;        \
	DEFINE_MAP(lb_##name##_heads, ARRAY, __u32, control_type, 1, BPF_F_MMAPABLE)

#define RING(name)                                                \
	{                                                         \
		&lb_##name, &lb_##name##_late, &lb_##name##_heads \
	}

/* barrier() is order enough for what only this CPU reads, or a dump of its memory. */
#define STORE(place, value) (*(volatile __typeof__(place) *)&(place) = (value))
#define LOAD(place) (*(const volatile __typeof__(place) *)&(place))

struct ring_writer {
	void *pages, *late_pages, *controls; /* maps */
	struct ring_control *control;
	struct page *page;
	__u64 used_bytes, delta_ns;
	__u32 cpu;
};

static __always_inline int ring_find(struct ring_writer *writer)
{
	__u32 cpu = bpf_get_smp_processor_id();
	writer->cpu = cpu;
	writer->control = bpf_map_lookup_elem(writer->controls, &cpu);
	return writer->control != NULL;
}

/* Claims the ring. Every success must be followed by ring_commit() or ring_drop(). */
static __always_inline int ring_claim(struct ring_writer *writer)
{
	if (!ring_find(writer))
		return 0;
	/* Programs that share a ring should never nest. If they do, the event counts as lost. */
	if (unlikely(LOAD(writer->control->busy))) {
		writer->control->lost++;
		return 0;
	}
	STORE(writer->control->busy, 1);
	barrier();
	return 1;
}

static __always_inline void ring_drop(struct ring_writer *writer)
{
	writer->control->lost++;
	STORE(writer->control->busy, 0);
}

static __always_inline struct page *ring_page(const struct ring_writer *writer, __u32 index)
{
	if (unlikely(writer->control->late)) {
		__u32 cpu = writer->cpu;
		void *own = bpf_map_lookup_elem(writer->late_pages, &cpu);
		struct page *page = own ? bpf_map_lookup_elem(own, &index) : NULL;
		/*
		 * Keeps the compiler from merging this call with the one below. The kernel inlines
		 * a look-up only if it is always in one map, and that is a third of our cost.
		 */
		barrier_var(page);
		return page;
	}
	return bpf_map_lookup_elem(writer->pages, &index);
}

static __always_inline void page_restart(struct page *page, __u64 sequence, __u64 now_ns,
					 __u64 events_before, __u64 lost)
{
	STORE(page->header.sequence, 0);
	bpf_order_stores();
	page->header.base_time = now_ns;
	page->header.events_before = events_before;
	page->header.lost = lost;
	page->header.committed_bytes = 0;
	bpf_order_stores();
	STORE(page->header.sequence, sequence);
	barrier();
}

static __always_inline struct page *ring_turn_page(struct ring_writer *writer, __u64 now_ns)
{
	struct ring_control *control = writer->control;
	__u32 page_count = LOAD(control->page_count);
	if (!page_count)
		return NULL;
	/* Pairs with give_ring(). */
	bpf_order_loads();
	__u32 index = LOAD(control->first_page) + control->sequence % page_count;
	struct page *page = ring_page(writer, index);
	if (!page)
		return NULL;
	page_restart(page, control->sequence + 1, now_ns, control->events, control->lost);
	control->sequence++;
	control->page = index;
	return page;
}

/*
 * Reads the clock, and makes room at writer->page->data + writer->used_bytes. The verifier is told
 * of `least_bytes`, a constant; a caller that writes more checks each further store itself.
 */
static __always_inline int ring_reserve(struct ring_writer *writer, __u32 bytes,
					const __u32 least_bytes)
{
	struct ring_control *control = writer->control;
	__u64 now_ns = bpf_ktime_get_ns();
	__u64 delta_ns = now_ns - control->last_ns;
	__u64 used = control->used_bytes;
	struct page *page;
	if (!unlikely(delta_ns > RECORD_DELTA_MAX || used + bytes > PAGE_DATA_BYTES)) {
		page = ring_page(writer, control->page);
	} else {
		/* This clock may step back by a few nanoseconds while the kernel adjusts it. */
		if ((__s64)delta_ns < 0)
			now_ns = control->last_ns;
		delta_ns = 0;
		if (used + sizeof(struct short_record) + bytes > PAGE_DATA_BYTES) {
			page = ring_turn_page(writer, now_ns);
			used = 0;
		} else {
			page = ring_page(writer, control->page);
			barrier_var(used);
			if (!page || used > PAGE_DATA_BYTES - sizeof(struct short_record))
				return 0;
			*(struct short_record *)(page->data + used) =
				(struct short_record){record_head(TAG_TIME, 0), now_ns};
			used += sizeof(struct short_record);
		}
	}
	barrier_var(used);
	if (!page || used > PAGE_DATA_BYTES - least_bytes)
		return 0;
	control->last_ns = now_ns;
	writer->page = page;
	writer->used_bytes = used;
	writer->delta_ns = delta_ns;
	return 1;
}

static __always_inline void ring_commit(struct ring_writer *writer, __u32 bytes)
{
	struct ring_control *control = writer->control;
	__u32 used = writer->used_bytes + bytes;
	bpf_order_stores();
	STORE(writer->page->header.committed_bytes, used);
	bpf_order_stores();
	control->used_bytes = used;
	control->events++;
	barrier();
	STORE(control->busy, 0);
}

/* Whether the page has a record at this offset that differs at most in its running task. */
static __always_inline int page_has_alike(const struct page *page, __u64 offset, __u64 used_bytes,
					  __u32 tag, __u64 value)
{
	barrier_var(offset);
	if (offset > PAGE_DATA_BYTES - sizeof(struct short_record) ||
	    offset + sizeof(struct short_record) > used_bytes)
		return 0;
	const __u8 *at = page->data + offset;
	return !(((*(const __u32 *)at & RECORD_TAG_MASK) ^ tag) |
		 (*(const __u64 *)(at + sizeof(__u32)) ^ value) >> TID_BITS);
}

/* Writes a scheduler's event to a ring with a struct repeating_control. Returns its time. */
static __always_inline __u64 ring_write_short(struct ring_writer *writer, __u32 tag, __u64 value)
{
	if (!ring_reserve(writer, sizeof(struct short_record), sizeof(struct short_record))) {
		ring_drop(writer);
		return bpf_ktime_get_ns();
	}
	struct repeating_control *control = (struct repeating_control *)writer->control;
	__u64 hash = (value >> TID_BITS << RECORD_TAG_BITS | tag) * 0x9e3779b97f4a7c15ULL;
	__u16 *recent = &control->recent_offsets[hash >> (64 - RECENT_RECORD_BITS)];
	__u64 offset = *recent;
	__u8 *at = writer->page->data + writer->used_bytes;
	__u32 bytes = sizeof(__u32);
	/* An offset that is left from an earlier page does no harm, since the bytes are compared.
	 */
	if (writer->delta_ns <= REPEAT_DELTA_MAX &&
	    (value & (TID_LIMIT - 1)) == control->ring.running_tid &&
	    page_has_alike(writer->page, offset, writer->used_bytes, tag, value)) {
		*(__u32 *)at = repeat_record(offset, writer->delta_ns);
	} else {
		*(__u32 *)at = record_head(tag, writer->delta_ns);
		*(__u64 *)(at + sizeof(__u32)) = value;
		*recent = writer->used_bytes;
		bytes = sizeof(struct short_record);
	}
	control->ring.running_tid = tid_running_after(tag, value);
	__u64 now_ns = control->ring.last_ns;
	ring_commit(writer, bytes);
	return now_ns;
}

/* Claims the ring for a record of constant size, and returns its body. ring_commit() follows. */
static __always_inline void *ring_begin_sized(struct ring_writer *writer, __u16 type,
					      const __u32 bytes)
{
	if (!ring_claim(writer))
		return NULL;
	if (!ring_reserve(writer, bytes, bytes)) {
		ring_drop(writer);
		return NULL;
	}
	struct sized_record *header = (void *)(writer->page->data + writer->used_bytes);
	*header = (struct sized_record){
		.head = record_head(TAG_SIZED, writer->delta_ns), .type = type, .bytes = bytes};
	return header + 1;
}
