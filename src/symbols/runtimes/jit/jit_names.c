#include "jit_names.h"

#include "idmap.h"
#include "process_memory.h"
#include "units.h"

#include <string.h>

/* Past either, all is forgotten, since old names may have been replaced by ones that do not fit. */
#define NAMES_MAX_BYTES (16 * MIB)
#define LINKS_MAX (1 << 20)
/* Only the end of a longer map is read, and only so much of a dump at a time. */
#define READ_MAX_BYTES (8 * MIB)
#define DUMP_RECORDS_MAX 100000
#define CODE_MAX_BYTES (16 * MIB)
#define PAGE_SHIFT 12
#define TAIL_BYTES 64

#define DUMP_MAGIC 0x4a695444
enum { DUMP_LOAD, DUMP_MOVE };

/* How far a file has been read, and its last bytes up to there, which tell if it was rewritten. */
struct progress {
	uint64_t offset, tail_hash;
};

struct jit_names {
	struct bytes texts;
	/* Each piece of code has a link for each page that it touches, and the newest comes first.
	 */
	VEC(struct link {
		uint64_t start;
		uint32_t bytes, text_offset, older;
	}) links;
	struct idmap newest_by_page;
	struct progress map, dump;
};

struct jit_names *jit_names_new(void)
{
	return calloc(1, sizeof(struct jit_names));
}

static void forget(struct jit_names *names)
{
	bytes_clear(&names->texts);
	vec_clear(&names->links);
	idmap_clear(&names->newest_by_page);
}

void jit_names_free(struct jit_names *names)
{
	if (names)
		forget(names);
	free(names);
}

static void add(struct jit_names *names, uint64_t start, uint64_t bytes, const char *name)
{
	if (!bytes || bytes > CODE_MAX_BYTES || start + bytes < start)
		return;
	if (names->texts.size > NAMES_MAX_BYTES || names->links.count > LINKS_MAX)
		forget(names);
	struct link link = {.start = start,
			    .bytes = (uint32_t)bytes,
			    .text_offset = (uint32_t)names->texts.size};
	bytes_append(&names->texts, name, strlen(name) + 1);
	bool fits = !names->texts.failed;
	for (uint64_t page = start >> PAGE_SHIFT; fits && page <= (start + bytes - 1) >> PAGE_SHIFT;
	     page++) {
		link.older = idmap_get(&names->newest_by_page, page);
		fits = idmap_push(&names->newest_by_page, page, &names->links, link);
	}
	if (!fits)
		forget(names);
}

const char *jit_names_find(const struct jit_names *names, uint64_t address)
{
	uint32_t index = idmap_get(&names->newest_by_page, address >> PAGE_SHIFT);
	for (const struct link *link; (link = vec_at(&names->links, index)); index = link->older) {
		const char *name = (const char *)names->texts.data + link->text_offset;
		if (address - link->start < link->bytes)
			return *name ? name : NULL;
	}
	return NULL;
}

static uint64_t hash_tail(FILE *file, uint64_t offset)
{
	uint8_t tail[TAIL_BYTES];
	size_t bytes = LESSER(offset, sizeof(tail));
	return fseeko(file, (off_t)(offset - bytes), SEEK_SET) == 0
		       ? hash_bytes(0, tail, fread(tail, 1, bytes, file))
		       : 0;
}

/* Returns the file's size. */
static uint64_t resume(struct jit_names *names, struct progress *progress, FILE *file)
{
	if (hash_tail(file, progress->offset) != progress->tail_hash) {
		forget(names);
		names->map = names->dump = (struct progress){0};
	}
	return fseeko(file, 0, SEEK_END) == 0 ? (uint64_t)ftello(file) : 0;
}

/* "7f12a000 40 name", where either number may begin with 0x. */
static void add_line(struct jit_names *names, char *line)
{
	char *size, *name;
	uint64_t start = strtoull(line, &size, 16), bytes = strtoull(size, &name, 16);
	if (size == line || name == size || !strchr(" \t", *name))
		return;
	name += strspn(name, " \t");
	name[LESSER(strcspn(name, "\r\n"), NAME_BYTES - 1)] = '\0';
	add(names, start, bytes, name);
}

void jit_names_read_map(struct jit_names *names, FILE *file)
{
	uint64_t size = resume(names, &names->map, file), at = names->map.offset;
	bool skips = size > at + READ_MAX_BYTES;
	if (skips) {
		forget(names);
		at = size - READ_MAX_BYTES;
	}
	AUTO_FREE char *text = size > at ? malloc(size - at + 1) : NULL;
	if (!text || fseeko(file, (off_t)at, SEEK_SET) != 0)
		return;
	char *line = text, *text_end = text + fread(text, 1, size - at, file);
	/* A last line without its end is still being written. */
	for (char *end; (end = memchr(line, '\n', (size_t)(text_end - line))); line = end + 1) {
		*end = '\0';
		if (!skips || line != text)
			add_line(names, line);
	}
	at += (uint64_t)(line - text);
	names->map = (struct progress){at, hash_tail(file, at)};
}

struct dump_header {
	uint32_t magic, version, bytes;
};

struct dump_record {
	uint32_t type, bytes;
	uint64_t time;
	uint32_t pid, tid;
	uint64_t mapping;
	union {
		struct {
			uint64_t start, bytes, index;
			char name[NAME_BYTES];
		} load;
		struct {
			uint64_t from, to, bytes;
		} move;
	};
};

static void add_record(struct jit_names *names, struct dump_record *record)
{
	struct name moved = {""};
	if (record->type == DUMP_LOAD) {
		record->load.name[NAME_BYTES - 1] = '\0';
		add(names, record->load.start, record->load.bytes, record->load.name);
	} else if (record->type == DUMP_MOVE) {
		snprintf(moved.text, sizeof(moved.text), "%s",
			 jit_names_find(names, record->move.from) ?: "");
		add(names, record->move.to, record->move.bytes, moved.text);
	}
}

void jit_names_read_dump(struct jit_names *names, FILE *file)
{
	uint64_t size = resume(names, &names->dump, file);
	struct dump_header header;
	if (fseeko(file, 0, SEEK_SET) != 0 || fread(&header, sizeof(header), 1, file) != 1 ||
	    header.magic != DUMP_MAGIC)
		return;
	uint64_t at = names->dump.offset ?: header.bytes;
	const size_t head_bytes = offsetof(struct dump_record, pid);
	for (int i = 0; i < DUMP_RECORDS_MAX && fseeko(file, (off_t)at, SEEK_SET) == 0; i++) {
		struct dump_record record = {0};
		if (fread(&record, head_bytes, 1, file) != 1 || record.bytes < head_bytes ||
		    at + record.bytes > size)
			break;
		size_t rest = LESSER(record.bytes, sizeof(record)) - head_bytes;
		if (fread((char *)&record + head_bytes, 1, rest, file) == rest)
			add_record(names, &record);
		at += record.bytes;
	}
	names->dump = (struct progress){at, hash_tail(file, at)};
}
