#include "process.h"

#include "settings.h"

struct process process;

struct page_header page_label(enum stream stream)
{
	struct page_header header = {
		.magic = PAGE_MAGIC,
		.version = page_version_of(STREAM_APP),
		.stream = (uint8_t)stream,
		.ring_id = process.ring_id,
	};
	memcpy(header.boot_id, settings.boot_id, sizeof(header.boot_id));
	return header;
}
