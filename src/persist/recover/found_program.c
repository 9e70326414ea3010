#include "found_program.h"

#include "cleanup.h"

/* The pages of the control area of the last ring that the process had. */
static struct found last_control(struct found pages)
{
	struct found control = found_stream(pages, STREAM_APP_CONTROL);
	while (control.count &&
	       control.pages->header.base_time != control.pages[control.count - 1].header.base_time)
		control = (struct found){control.pages + 1, control.count - 1};
	return control;
}

bool found_program_describe(struct found pages, struct found_program *ret)
{
	struct found control = last_control(pages);
	*ret = (struct found_program){.pages = pages};
	if (control.count && control.pages->header.sequence == 1) {
		const struct app_control *first = (const struct app_control *)control.pages;
		ret->file_id = first->main.file_id;
		ret->next_file_id = first->main.next_file_id;
	}
	each_found(page, pages)
		ret->damaged_pages += page_is_damaged(page);
	return found_stream(pages, STREAM_APP).count &&
	       found_stream(pages, STREAM_APP_DEFINITIONS).count;
}

static void place_all(struct found pages, struct page *to, size_t count)
{
	each_found(page, pages)
		if (page->header.sequence <= count && !page_is_damaged(page))
			to[page->header.sequence - 1] = *page;
}

static int read_ring(const void *context, const struct ring_identity *identity,
		     struct app_ring *ring, struct error *err)
{
	const struct found_program *program = context;
	struct found events = found_stream(program->pages, STREAM_APP);
	events.count = LESSER(events.count, APP_EVENT_PAGES_MAX);
	size_t bytes = sizeof(struct app_ring_file) + events.count * PAGE_BYTES;
	AUTO_FREE struct app_ring_file *file = aligned_alloc(PAGE_BYTES, bytes);
	if (!file)
		return fail_memory(err);
	memset(file, 0, sizeof(*file));
	file->control.main.header =
		(struct page_header){.magic = PAGE_MAGIC,
				     .version = page_version_of(STREAM_APP_CONTROL),
				     .stream = STREAM_APP_CONTROL};
	file->control.main.pid = UINT32_MAX;
	file->control.main.event_pages = UINT32_MAX;
	place_all(last_control(program->pages), (struct page *)&file->control, APP_CONTROL_PAGES);
	place_all(found_stream(program->pages, STREAM_APP_DEFINITIONS), file->definitions,
		  APP_DEFINITION_PAGES);
	memcpy(file->events, events.pages, events.count * PAGE_BYTES);

	int r = app_ring_read(file, bytes, identity, ring, err);
	ring->damaged_pages += program->damaged_pages;
	if (r >= 0 && program->next_file_id)
		error_set(err, "its later events are in %s, which was not there",
			  ring_file_name(program->next_file_id).text);
	return r;
}

struct found_ring found_program_ring(const struct found_program *program)
{
	return (struct found_ring){.id = program->pages.pages->header.ring_id,
				   .bytes = program->pages.count * PAGE_BYTES,
				   .read = read_ring,
				   .context = program};
}
