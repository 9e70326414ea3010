#include "contents.h"

#include <sys/mman.h>

#define HUGE_PAGE_BYTES (2 * MIB)

void contents_clear(struct contents *contents)
{
	vec_each(memory, &contents->memory)
		munmap(memory->data, memory->bytes);
	vec_clear(&contents->memory);
	vec_clear(&contents->rings);
	program_rings_clear(&contents->programs);
	bytes_clear(&contents->state_records);
	bytes_clear(&contents->tables);
	bytes_clear(&contents->described);
	vec_clear(&contents->profile_pages.all);
}

int contents_copy_rings(struct contents *contents, const ring_views *rings, struct error *err)
{
	if (!rings->count)
		return 0;
	size_t bytes = HUGE_PAGE_BYTES;
	vec_each(ring, rings)
		bytes += ring_filled_pages(ring) * PAGE_BYTES;
	struct page *next =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (next == MAP_FAILED)
		return fail_errno(err, "cannot allocate %s for a copy of the rings",
				  size_text(bytes).text);
	if (!vec_push(&contents->memory, (struct copy_memory){.data = next, .bytes = bytes})) {
		munmap(next, bytes);
		return fail_memory(err);
	}
	/* Page faults cost more than the copy does. */
	madvise(next, bytes, MADV_HUGEPAGE);

	vec_each(ring, rings) {
		struct ring_copy copy = ring_copy(ring, contents->summary.end_ns, next);
		/* This ring is marked after the snapshot's moment, where the state ends. */
		if (ring->stream == STREAM_TRACE)
			ring_copy_cut(&copy, contents->summary.end_ns);
		if (!vec_push(&contents->rings, copy))
			return fail_memory(err);
		summary_add_ring(&contents->summary, ring, &copy);
		if (copy.page_count && !stream_is(ring->stream, STREAM_IS_PRIVATE))
			contents->oldest_ns = LESSER(contents->oldest_ns, next->header.base_time);
		next += copy.page_count;
	}
	return 0;
}

void contents_describe(struct contents *contents)
{
	struct cursor cursor = cursor_over(contents->described.data, contents->described.size);
	for (struct state_record record; state_record_next(&cursor, &record) > 0;) {
		if (record.type == STATE_PROFILE || record.type == STATE_DEFINITION)
			continue;
		state_record_append(&contents->tables, &record);
		state_record_append(&contents->state_records, &record);
	}
}
