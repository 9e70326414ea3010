/*
 * A page begins with when the table was read (8 bytes), its first address (8), and its module's
 * name. Each entry is then the distance from the one before (4) and its name. An entry with no name
 * only ends the function before it. The last one repeats the next page's first address for that.
 */
#include "cleanup.h"
#include "kernel_symbols.h"
#include "kernel_table.h"

#define NAME_MAX_BYTES 1024

static void add_entry(struct page *page, uint64_t distance, const char *name)
{
	uint32_t narrow = (uint32_t)LESSER(distance, UINT32_MAX);
	page_append(page, &narrow, sizeof(narrow));
	page_append(page, name, strnlen(name, NAME_MAX_BYTES));
	page_append(page, "", 1);
}

void kernel_symbols_paginate(const void *data, struct bytes *pages)
{
	const struct table *table = data;
	const char *names = (const char *)&table->entries[table->count];
	struct page *page = NULL;
	for (const struct entry *entry = table->entries; entry < table->entries + table->count;
	     entry++) {
		size_t needed =
			strnlen(names + entry->name, NAME_MAX_BYTES) + 2 * (sizeof(uint32_t) + 1);
		uint64_t distance = page ? entry->address - entry[-1].address : 0;
		if (page && entry->module == entry[-1].module && distance < UINT32_MAX &&
		    page->header.committed_bytes + needed <= PAGE_DATA_BYTES) {
			add_entry(page, distance, names + entry->name);
			continue;
		}
		/* A function's end is that of its page of code, where another module follows. */
		if (page)
			add_entry(page,
				  entry->module == entry[-1].module
					  ? distance
					  : LESSER(distance,
						   ROUND_UP(entry[-1].address + 1, PAGE_BYTES) -
							   entry[-1].address),
				  "");
		page = bytes_extend(pages, sizeof(*page));
		if (!page)
			return;
		page_append(page, (uint64_t[]){table->read_ns, entry->address},
			    2 * sizeof(uint64_t));
		page_append(page, names + entry->module, strlen(names + entry->module) + 1);
		add_entry(page, 0, names + entry->name);
	}
}

static void take_page(const struct page *page, struct bytes *bytes, struct bytes *names,
		      uint32_t *module)
{
	struct cursor cursor =
		cursor_over(page->data, LESSER(page->header.committed_bytes, PAGE_DATA_BYTES));
	uint64_t start[2];
	const char *name =
		cursor_copy(&cursor, start, sizeof(start)) ? cursor_string(&cursor) : NULL;
	if (!name || bytes->failed || names->failed)
		return;
	if (strcmp((const char *)names->data + *module, name) != 0)
		*module = *name ? add_name(names, name) : 0;
	struct entry entry = {.address = start[1], .name = 0, .module = *module};
	((struct table *)bytes->data)->read_ns = start[0];
	for (uint32_t distance; !bytes->failed &&
				cursor_copy(&cursor, &distance, sizeof(distance)) &&
				(name = cursor_string(&cursor));) {
		entry.address += distance;
		entry.name = *name ? add_name(names, name) : 0;
		struct table *table = (struct table *)bytes->data;
		struct entry *last = table->count ? &table->entries[table->count - 1] : NULL;
		if (last && last->address == entry.address) {
			*last = entry;
		} else if (!last || last->address < entry.address) {
			table->count++;
			bytes_append(bytes, &entry, sizeof(entry));
		}
	}
}

bool kernel_symbols_unpaginate(const struct page *pages, size_t count, struct bytes *bytes)
{
	AUTO_VALUE(bytes_clear) struct bytes names = {0};
	uint32_t module = add_name(&names, "");
	bytes_extend(bytes, sizeof(struct table));
	for (size_t i = 0; i < count; i++)
		take_page(&pages[i], bytes, &names, &module);
	bytes_append(bytes, names.data, names.size);
	return count && !bytes->failed && !names.failed;
}
