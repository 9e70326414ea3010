#include "seen_builds.h"

#include "fileio.h"
#include "reader.h"

#include <linux/perf_event.h>
#include <sys/stat.h>

#define PERF_MAGIC "PERFILE2"
#define FEATURE_BUILD_ID 2
/* Of a record among the build-ids: its length is given. */
#define MISC_HAS_LENGTH 0x8000U
#define PERF_ID_BYTES 20
#define PERF_BUILDS_MAX 65536

struct perf_section {
	uint64_t offset, bytes;
};

struct perf_head {
	char magic[8];
	uint64_t bytes, attribute_bytes;
	struct perf_section attributes, data, unused;
	uint64_t features[4];
};

/* The start of a record of either kind that we read. */
union perf_record {
	struct {
		struct perf_event_header header;
		uint32_t pid;
		uint8_t id[PERF_ID_BYTES], length;
	} listed;
	struct {
		struct perf_event_header header;
		uint32_t pid, tid;
		uint64_t address, bytes, offset;
		uint8_t length, padding[3], id[PERF_ID_BYTES];
	} mapped;
};

static bool add_id(struct name_table *ids, const void *id, size_t length)
{
	return !length ||
	       name_table_add(ids, build_id_of_bytes(id, LESSER(length, PERF_ID_BYTES)).text) !=
		       NO_INDEX;
}

static int read_section(FILE *file, struct perf_section section, bool is_list,
			struct name_table *ids)
{
	static uint8_t room[UINT16_MAX];
	union perf_record record;
	struct perf_event_header *header = &record.listed.header;
	if (section.offset > INT64_MAX || fseeko(file, (off_t)section.offset, SEEK_SET) < 0)
		return -EBADMSG;
	for (uint64_t done = 0; done < section.bytes; done += header->size) {
		if (fread(header, sizeof(*header), 1, file) != 1 ||
		    header->size < sizeof(*header) ||
		    fread(room, 1, header->size - sizeof(*header), file) !=
			    header->size - sizeof(*header))
			return -EBADMSG;
		memcpy((char *)&record + sizeof(*header), room, sizeof(record) - sizeof(*header));
		if (is_list ? !add_id(ids, record.listed.id,
				      header->misc & MISC_HAS_LENGTH ? record.listed.length
								     : PERF_ID_BYTES)
			    : header->type == PERF_RECORD_MMAP2 &&
				      (header->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) &&
				      !add_id(ids, record.mapped.id, record.mapped.length))
			return -ENOMEM;
		if (ids->names.count > PERF_BUILDS_MAX)
			return -E2BIG;
	}
	return 0;
}

static int read_perf(FILE *file, const struct perf_head *head, const char *path,
		     struct name_table *ids, struct error *err)
{
	if (head->bytes != sizeof(*head))
		return fail(
			err, -EOPNOTSUPP,
			"%s was written to a pipe; give it its build-ids with `perf inject -b -o FILE`",
			path);
	struct perf_section section = head->data;
	bool has_list = head->features[0] & 1U << FEATURE_BUILD_ID;
	/* The features' places follow the data, in the order of their bits. */
	uint64_t before =
		(uint64_t)__builtin_popcountll(head->features[0] & ((1U << FEATURE_BUILD_ID) - 1));
	int r = has_list && read_at(fileno(file), &section, sizeof(section),
				    head->data.offset + head->data.bytes +
					    before * sizeof(section)) != sizeof(section)
			? -EBADMSG
			: read_section(file, section, has_list, ids);
	if (r == -E2BIG)
		return fail(err, r, "%s has more than %d builds", path, PERF_BUILDS_MAX);
	return r == -ENOMEM ? fail_memory(err)
	       : r < 0	    ? fail(err, r, "%s is cut short or damaged", path)
			    : 0;
}

static int read_ours(const char *path, struct name_table *ids, struct error *err)
{
	AUTO(reader_free) struct reader *reader = NULL;
	int r = reader_open(path, &reader, err);
	if (r < 0)
		return r;
	const struct mapped_file *file;
	for (size_t i = 0; (file = state_file_at(reader_state(reader), i)); i++)
		if (!add_id(ids, file->identity.build_id, file->identity.build_id_bytes))
			return fail_memory(err);
	vec_each(definition, &state_trace_catalog(reader_state(reader))->definitions)
		if (definition->probe.build_id &&
		    name_table_add(ids, definition->probe.build_id) == NO_INDEX)
			return fail_memory(err);
	return 0;
}

int seen_builds_read(const char *path, struct name_table *ids, struct error *err)
{
	struct stat status;
	if (stat(path, &status) < 0 || (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)))
		return -ENOEXEC;
	AUTO(fclose) FILE *file = fopen(path, "re");
	if (!file)
		return fail_errno(err, "cannot read %s", path);
	if (S_ISDIR(status.st_mode) || has_snapshot_magic(fileno(file)))
		return read_ours(path, ids, err);
	struct perf_head head = {""};
	read_at(fileno(file), &head, sizeof(head), 0);
	return memcmp(head.magic, PERF_MAGIC, sizeof(head.magic)) == 0
		       ? read_perf(file, &head, path, ids, err)
		       : -ENOEXEC;
}
