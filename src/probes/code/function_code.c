#include "function_code.h"

#include "elf_functions.h"
#include "fileio.h"
#include "units.h"

#include <dwarf.h>
#include <gelf.h>

#define FUNCTION_MAX_BYTES (4 * MIB)

/* .eh_frame_hdr, in the one encoding that linkers give it. */
struct index_header {
	uint8_t version, pointer_encoding, count_encoding, entry_encoding;
	int32_t pointer;
	uint32_t count;
};

/* Both count from the header. */
struct index_entry {
	int32_t function, description;
};

/* The start of an FDE, whose `function` counts from that member. */
struct description {
	uint32_t length, common;
	int32_t function;
	uint32_t bytes;
};

static bool read_loaded(const struct elf_file *file, uint64_t address, void *to, size_t size)
{
	uint64_t offset;
	return elf_offset_of(file, address, false, &offset) &&
	       read_at(file->fd, to, size, offset) == (ssize_t)size;
}

static uint64_t find_index(const struct elf_file *file)
{
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
		if (segment.p_type == PT_GNU_EH_FRAME)
			return segment.p_vaddr;
	return 0;
}

/* libdw gives the range of a row of rules, but not that of their function. */
static struct code_extent described_around(const struct elf_file *file, uint64_t address)
{
	const struct code_extent none = {0};
	uint64_t base = find_index(file);
	struct index_header header;
	if (!base || !read_loaded(file, base, &header, sizeof(header)) || header.version != 1 ||
	    header.pointer_encoding != (DW_EH_PE_pcrel | DW_EH_PE_sdata4) ||
	    header.count_encoding != DW_EH_PE_udata4 ||
	    header.entry_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
		return none;
	struct index_entry entry, found = {0};
	for (uint64_t low = 0, high = header.count; low < high;) {
		uint64_t middle = low + (high - low) / 2;
		if (!read_loaded(file, base + sizeof(header) + middle * sizeof(entry), &entry,
				 sizeof(entry)))
			return none;
		if (base + (uint64_t)entry.function <= address) {
			found = entry;
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	uint64_t start = base + (uint64_t)found.function, at = base + (uint64_t)found.description;
	struct description description;
	/* Another encoding would not give the same start. */
	if (!read_loaded(file, at, &description, sizeof(description)) ||
	    at + offsetof(struct description, function) + (uint64_t)description.function != start ||
	    address - start >= description.bytes)
		return none;
	return (struct code_extent){.start = start, .end = start + description.bytes};
}

static void take_symbol(void *context, uint64_t offset, uint64_t bytes, const char *name)
{
	(void)name;
	*(struct code_extent *)context =
		(struct code_extent){.start = offset, .end = offset + bytes};
}

struct code_extent function_around(const struct elf_file *file, const struct elf_file *debug,
				   uint64_t address)
{
	struct code_extent found = described_around(file, address);
	uint64_t offset;
	if (found.end || !elf_offset_of(file, address, true, &offset) ||
	    elf_find_functions(file, debug, &offset, 1, take_symbol, &found) < 0 || !found.end)
		return found;
	return (struct code_extent){.start = found.start - offset + address,
				    .end = found.end - offset + address};
}

static int by_address(const void *key, const void *item)
{
	return COMPARE(*(const uint64_t *)key, ((const struct instruction *)item)->address);
}

/* Its own jumps must agree with the decoding, and it must not use any of its bytes as data. */
static bool is_consistent(const struct instruction *first, size_t count, struct code_extent extent)
{
	for (const struct instruction *each = first; each < first + count; each++) {
		if (extent_has(extent, each->target) &&
		    !bsearch(&each->target, first, count, sizeof(*first), by_address))
			return false;
		if (extent_has(extent, each->reference) && !each->literal_bytes &&
		    each->reference != extent.start)
			return false;
	}
	return true;
}

/* What has been decoded there is data. */
static void blank_literals(struct instruction *first, size_t count)
{
	for (const struct instruction *each = first; each < first + count; each++) {
		uint64_t start = each->reference, end = start + each->literal_bytes;
		struct instruction *data =
			end > start ? bsearch(&start, first, count, sizeof(*first), by_address)
				    : NULL;
		for (; data && data < first + count && data->address < end; data++)
			*data = (struct instruction){.address = data->address,
						     .bytes = data->bytes,
						     .kind = INSTRUCTION_TRAP};
	}
}

bool function_decode(const struct elf_file *file, struct code_extent extent, instructions *code)
{
	size_t size = extent.end - extent.start, before = code->count, at = 0;
	AUTO_FREE uint8_t *bytes = size && size <= FUNCTION_MAX_BYTES ? malloc(size) : NULL;
	const struct arch *arch = elf_arch(file);
	if (!arch || !bytes || !elf_offset_of(file, extent.end - 1, true, &(uint64_t){0}) ||
	    !read_loaded(file, extent.start, bytes, size))
		return false;
	for (struct instruction each;
	     arch->decode(bytes + at, size - at, extent.start + at, &each) && vec_push(code, each);)
		at += each.bytes;
	blank_literals(code->items + before, code->count - before);
	if (at == size && is_consistent(code->items + before, code->count - before, extent))
		return true;
	code->count = before;
	return false;
}

bool instruction_at(const struct elf_file *file, uint64_t address, struct instruction *ret)
{
	uint8_t bytes[INSTRUCTION_MAX_BYTES];
	uint64_t offset;
	ssize_t size = elf_offset_of(file, address, true, &offset)
			       ? read_at(file->fd, bytes, sizeof(bytes), offset)
			       : 0;
	const struct arch *arch = elf_arch(file);
	return arch && size > 0 && arch->decode(bytes, (size_t)size, address, ret);
}
