#include "save.h"

#include "fileio.h"
#include "program_rings.h"
#include "snapshot_writer.h"
#include "stack_names.h"
#include "state_squash.h"

#include <sys/mman.h>

#define HUGE_PAGE_BYTES (2 * MIB)

struct frozen {
	void *memory;
	size_t bytes;
	VEC(struct ring_copy) rings;
	uint64_t oldest_ns;
	struct program_rings programs;
};

static void frozen_clear(struct frozen *frozen)
{
	if (frozen->memory)
		munmap(frozen->memory, frozen->bytes);
	vec_clear(&frozen->rings);
	program_rings_clear(&frozen->programs);
}

/* Comes before anything that can wait, because the writers go on overwriting. */
static int freeze_rings(struct capture_view *view, struct frozen *frozen, struct error *err)
{
	frozen->bytes = HUGE_PAGE_BYTES;
	vec_each(ring, &view->rings)
		frozen->bytes += ring_filled_pages(ring) * PAGE_BYTES;
	void *memory = mmap(NULL, frozen->bytes, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return fail_errno(err, "cannot allocate %s for a copy of the rings",
				  size_text(frozen->bytes).text);
	frozen->memory = memory;
	/* Page faults cost more than the copy does. */
	madvise(memory, frozen->bytes, MADV_HUGEPAGE);
	struct page *next = memory;
	frozen->oldest_ns = view->summary.end_ns;
	vec_each(ring, &view->rings) {
		struct ring_copy copy = ring_copy(ring, view->summary.end_ns, next);
		if (!vec_push(&frozen->rings, copy))
			return fail_memory(err);
		capture_view_account(view, ring, &copy);
		if (copy.page_count)
			frozen->oldest_ns = LESSER(frozen->oldest_ns, next->header.base_time);
		next += copy.page_count;
	}
	return 0;
}

static int write_programs(struct snapshot_writer *writer, const struct capture_view *view,
			  const struct program_rings *programs)
{
	int r = snapshot_write_records(writer, CHUNK_SYMBOLS, &view->state_identity,
				       &programs->records);
	vec_each(gathered, &programs->all) {
		const struct app_ring *ring = &gathered->ring;
		for (size_t first = 0, count; r == 0 && first < ring->page_count; first += count) {
			count = app_ring_run(ring, first);
			r = snapshot_write_pages(writer, ring->pages + first, count);
		}
	}
	return r;
}

/* Summary and state come first, so that a file that is cut short still has its names. */
static int write_file(int fd, const struct capture_view *view, const struct frozen *frozen,
		      const struct bytes *state_records, struct stack_names *names)
{
	AUTO(snapshot_writer_free) struct snapshot_writer *writer = NULL;
	AUTO_VALUE(bytes_clear) struct bytes summary = {0};
	summary_encode(&view->summary, &summary);
	int r = snapshot_writer_new(fd, &writer);
	if (r == 0)
		r = snapshot_write_summary(writer, &summary);
	if (r == 0)
		r = snapshot_write_records(writer, CHUNK_STATE, &view->state_identity,
					   state_records);
	if (r == 0 && frozen->programs.all.count)
		r = write_programs(writer, view, &frozen->programs);
	vec_each(ring, &frozen->rings)
		if (r == 0)
			r = snapshot_write_pages(writer, ring->pages, ring->page_count);
	if (r < 0)
		return r;
	AUTO_VALUE(bytes_clear) struct bytes symbols = {0};
	stack_names_finish(names, &symbols);
	r = snapshot_write_records(writer, CHUNK_SYMBOLS, &view->state_identity, &symbols);
	/* Twice, since damage to one copy would cost the loss counts. */
	if (r == 0)
		r = snapshot_write_summary(writer, &summary);
	return r < 0 ? r : snapshot_writer_finish(writer);
}

int save_snapshot(struct save_order *order, const char *dir, struct saved *ret, struct error *err)
{
	struct capture_view *view = &order->view;
	AUTO_VALUE(frozen_clear) struct frozen frozen = {0};
	int r = freeze_rings(view, &frozen, err);
	if (r < 0)
		return r;
	program_rings_gather(&frozen.programs, &order->programs, &view->state_identity,
			     &view->summary);
	if (frozen.programs.oldest_ns)
		frozen.oldest_ns = LESSER(frozen.oldest_ns, frozen.programs.oldest_ns);
	AUTO(state_free) struct state *state = NULL;
	r = state_load(&order->state_records, UINT64_MAX, &state, err);
	if (r < 0)
		return r;
	program_rings_translate(&frozen.programs, state);

	AUTO_VALUE(stack_names_clear) struct stack_names names = {0};
	vec_each(ring, &frozen.rings)
		if (stack_names_collect(&names, state, ring->pages, ring->page_count) < 0)
			return fail_memory(err);
	stack_names_start(&names, view, state);

	struct squash_request needed = {frozen.oldest_ns, 0, &names.pids};
	AUTO_VALUE(bytes_clear) struct bytes squashed = {0};
	AUTO_VALUE(draft_close) struct draft draft = {0};
	r = state_squash(state, &needed, &squashed, err);
	if (r == 0)
		r = draft_open(dir, &draft, err);
	if (r < 0)
		return r;
	r = write_file(draft.fd, view, &frozen, &squashed, &names);
	if (r < 0)
		return fail_code(err, r, "cannot write a snapshot in %s", dir);
	r = draft_publish(&draft, &order->naming, err);
	if (r < 0)
		return r;
	snprintf(ret->path, sizeof(ret->path), "%s/%s", dir, draft.name);
	ret->bytes = (uint64_t)lseek(draft.fd, 0, SEEK_CUR);
	ret->events = summary_total(&view->summary).events;
	return 0;
}
