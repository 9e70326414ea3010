#include "snapshot_file.h"

#include "cursor.h"
#include "fileio.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <zstd.h>

struct snapshot_file {
	char *path;
	int fd;
	uint32_t version; /* 0 if the header is damaged */
	uint64_t size;
	ZSTD_DCtx *zstd;
	struct bytes packed;
	VEC(struct chunk_header) chunks;
	struct damage damage;
	bool is_only_cut;
};

void snapshot_file_note(struct snapshot_file *file, uint64_t offset, const char *what)
{
	if (!file->damage.places++)
		error_set(&file->damage.first, "%s is damaged at byte %" PRIu64 ": %s", file->path,
			  offset, what);
}

static void note_cut(struct snapshot_file *file)
{
	file->is_only_cut = !file->damage.places;
	if (!file->damage.places++)
		error_set(&file->damage.first, "%s is cut short at byte %" PRIu64, file->path,
			  file->size);
}

void snapshot_file_expect_cut(struct snapshot_file *file)
{
	if (file->is_only_cut && file->damage.places == 1)
		file->damage.places = 0;
}

static bool read_exactly(const struct snapshot_file *file, void *data, size_t size, uint64_t offset)
{
	return read_at(file->fd, data, size, offset) == (ssize_t)size;
}

bool has_snapshot_magic(int fd)
{
	char magic[sizeof(FILE_MAGIC) - 1];
	return read_at(fd, magic, sizeof(magic), 0) == sizeof(magic) &&
	       memcmp(magic, FILE_MAGIC, sizeof(magic)) == 0;
}

static const char *guess_foreign(const struct file_header *header)
{
	static const struct {
		const char *magic, *hint;
	} known[] = {
		{"PERFILE2", "it is a perf.data file"},
		{"\x17\x08\x44trac", "it is a trace-cmd file"},
		{"\177ELF", "it is an ELF file"},
		{"\x1f\x8b", "it is compressed with gzip; unpack it first"},
		{"\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it first"},
		{"\x89LBK\n", "its line ends were converted; copy it again in binary mode"},
		{"\x89LBK\r\r", "its line ends were converted; copy it again in binary mode"},
	};
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (memcmp(header->magic, known[i].magic, strlen(known[i].magic)) == 0)
			return known[i].hint;
	return "it does not begin like one";
}

static bool chunk_is_sound(const struct chunk_header *chunk, uint64_t offset)
{
	uint64_t max_bytes = chunk->type == CHUNK_EVENTS    ? EVENT_CHUNK_MAX_BYTES
			     : chunk->type == CHUNK_SUMMARY ? SUMMARY_MAX_BYTES
							    : TABLE_MAX_BYTES;
	return chunk->magic == CHUNK_MAGIC && chunk->offset == offset &&
	       chunk->checksum == HEADER_CHECKSUM(chunk) && chunk->raw_bytes <= max_bytes &&
	       chunk->packed_bytes <= ZSTD_compressBound(chunk->raw_bytes);
}

static bool read_chunk_header(const struct snapshot_file *file, uint64_t offset,
			      struct chunk_header *chunk)
{
	return offset < file->size && read_exactly(file, chunk, sizeof(*chunk), offset) &&
	       chunk_is_sound(chunk, offset);
}

static uint64_t chunk_end(const struct chunk_header *chunk)
{
	return chunk->offset + sizeof(*chunk) + chunk->packed_bytes;
}

static int check_header(struct snapshot_file *file, struct error *err)
{
	struct file_header header = {0};
	ssize_t got = read_at(file->fd, &header, sizeof(header), 0);
	if (got < 0)
		return fail_code(err, (int)got, "cannot read %s", file->path);
	if (got == 0)
		return fail(err, -EBADMSG, "%s is empty", file->path);
	bool ours =
		memcmp(header.magic, FILE_MAGIC, LESSER((size_t)got, sizeof(header.magic))) == 0;
	if (ours && (size_t)got < sizeof(header))
		return fail(err, -EBADMSG, "%s is cut short at byte %zd", file->path, got);
	struct chunk_header first;
	if (!ours && !read_chunk_header(file, sizeof(header), &first))
		return fail(err, -EBADMSG, "%s is not a lookback snapshot: %s", file->path,
			    guess_foreign(&header));
	bool intact = header.checksum == HEADER_CHECKSUM(&header);
	if (ours && header.version > FORMAT_VERSION)
		return fail(
			err, -EPROTONOSUPPORT,
			"%s has format version %u, and this lookback reads up to version %u; %s",
			file->path, header.version, FORMAT_VERSION,
			intact ? "use a newer lookback"
			       : "use a newer lookback, unless the header is damaged");
	if (!intact)
		snapshot_file_note(file, 0, "the header's checksum is wrong");
	file->version = intact ? header.version : 0;
	return 0;
}

/* Returns NULL, or what is wrong. */
static const char *unpack(struct snapshot_file *file, const struct chunk_header *chunk,
			  struct bytes *raw)
{
	if (!read_exactly(file, file->packed.data, sizeof(*chunk) + chunk->packed_bytes,
			  chunk->offset))
		return "a chunk cannot be read";
	const uint8_t *packed = file->packed.data + sizeof(*chunk);
	if (checksum(packed, chunk->packed_bytes) != chunk->packed_checksum)
		return "a chunk's checksum is wrong";
	if (ZSTD_decompressDCtx(file->zstd, raw->data, chunk->raw_bytes, packed,
				chunk->packed_bytes) != chunk->raw_bytes)
		return "a chunk does not decompress";
	if (memcmp(file->packed.data, chunk, sizeof(*chunk)) != 0)
		snapshot_file_note(file, chunk->offset, "a chunk's header differs from the index");
	return NULL;
}

int snapshot_file_unpack(struct snapshot_file *file, const struct chunk_header *chunk,
			 struct bytes *raw, struct error *err)
{
	if (!bytes_resize(&file->packed, sizeof(*chunk) + chunk->packed_bytes) ||
	    !bytes_resize(raw, chunk->raw_bytes))
		return fail_memory(err);
	const char *problem = unpack(file, chunk, raw);
	if (!problem)
		return 1;
	raw->size = 0;
	snapshot_file_note(file, chunk->offset, problem);
	file->damage.events += chunk->events;
	return 0;
}

/* Returns 1, or 0 if the file has no usable index. */
static int load_index(struct snapshot_file *file, struct error *err)
{
	struct file_trailer trailer;
	struct chunk_header index, chunk;
	if (file->size < sizeof(struct file_header) + sizeof(trailer) ||
	    !read_exactly(file, &trailer, sizeof(trailer), file->size - sizeof(trailer)) ||
	    memcmp(trailer.magic, TRAILER_MAGIC, sizeof(trailer.magic)) != 0 ||
	    !read_chunk_header(file, trailer.index_offset, &index) || index.type != CHUNK_INDEX ||
	    chunk_end(&index) + sizeof(trailer) != file->size || index.raw_bytes > index.offset)
		return 0;
	AUTO_VALUE(bytes_clear) struct bytes raw = {0};
	int r = snapshot_file_unpack(file, &index, &raw, err);
	if (r <= 0)
		return r;
	struct cursor entries = cursor_over(raw.data, raw.size);
	uint64_t expected = sizeof(struct file_header);
	while (cursor_copy(&entries, &chunk, sizeof(chunk)) && chunk_is_sound(&chunk, expected)) {
		if (!vec_push(&file->chunks, chunk))
			return fail_memory(err);
		expected = chunk_end(&chunk);
	}
	if (expected == index.offset)
		return 1;
	snapshot_file_note(file, index.offset, "the index does not match the file");
	file->chunks.count = 0;
	return 0;
}

/* The offset of the next sound chunk header at or after `offset`, or the file's size. */
static uint64_t resynchronize(const struct snapshot_file *file, uint64_t offset)
{
	uint8_t block[65536];
	struct chunk_header chunk;
	for (;;) {
		ssize_t got = read_at(file->fd, block, sizeof(block), offset);
		if (got < (ssize_t)sizeof(chunk))
			return file->size;
		size_t starts = (size_t)got - sizeof(chunk) + 1;
		for (size_t i = 0; i < starts; i++) {
			if (block[i] != (CHUNK_MAGIC & 0xff))
				continue;
			memcpy(&chunk, block + i, sizeof(chunk));
			if (chunk_is_sound(&chunk, offset + i))
				return offset + i;
		}
		offset += starts;
	}
}

static int scan_chunks(struct snapshot_file *file, struct error *err)
{
	struct chunk_header chunk;
	uint64_t offset = sizeof(struct file_header);
	while (offset + sizeof(chunk) <= file->size) {
		if (!read_chunk_header(file, offset, &chunk)) {
			snapshot_file_note(file, offset, "a chunk's header is unreadable");
			offset = resynchronize(file, offset);
			if (offset == file->size)
				return 0;
			continue;
		}
		offset = chunk_end(&chunk);
		if (offset > file->size)
			break;
		if (chunk.type == CHUNK_INDEX &&
		    offset + sizeof(struct file_trailer) <= file->size) {
			snapshot_file_note(file, offset, "it does not end as a snapshot does");
			return 0;
		}
		if (file->chunks.count == CHUNK_COUNT_MAX)
			return fail(err, -EFBIG, "%s has more than %llu chunks", file->path,
				    CHUNK_COUNT_MAX);
		if (!vec_push(&file->chunks, chunk))
			return fail_memory(err);
	}
	note_cut(file);
	return 0;
}

/* Reading costs time and memory by what is unpacked, so a small file must not hold much. */
static int check_expansion(const struct snapshot_file *file, struct error *err)
{
	uint64_t raw_bytes = 0;
	vec_each(chunk, &file->chunks)
		raw_bytes += chunk->raw_bytes;
	if (raw_bytes <= UNPACKED_FREE_BYTES || raw_bytes / UNPACKED_RATIO_MAX <= file->size)
		return 0;
	return fail(err, -EFBIG,
		    "%s would unpack to %s, over %d times its size, as no recording does",
		    file->path, size_text(raw_bytes).text, UNPACKED_RATIO_MAX);
}

int snapshot_file_open(const char *path, struct snapshot_file **ret, struct error *err)
{
	AUTO(snapshot_file_free) struct snapshot_file *file = calloc(1, sizeof(*file));
	if (!file)
		return fail_memory(err);
	/* O_NONBLOCK, so that opening a FIFO does not wait for its writer. */
	file->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;
	if (file->fd < 0 || fstat(file->fd, &status) < 0)
		return fail_errno(err, "cannot open %s", path);

	if (!S_ISREG(status.st_mode))
		return fail(err, -ESPIPE,
			    "%s is not a regular file; save the snapshot to one first", path);
	file->size = (uint64_t)status.st_size;
	file->path = strdup(path);
	file->zstd = ZSTD_createDCtx();
	if (!file->path || !file->zstd)
		return fail_memory(err);
	int r = check_header(file, err);
	if (r == 0)
		r = load_index(file, err);
	if (r == 0)
		r = scan_chunks(file, err);
	if (r >= 0)
		r = check_expansion(file, err);
	if (r < 0)
		return r;
	*ret = TAKE(file);
	return 0;
}

void snapshot_file_free(struct snapshot_file *file)
{
	if (!file)
		return;
	close_fd(&file->fd);
	ZSTD_freeDCtx(file->zstd);
	bytes_clear(&file->packed);
	vec_clear(&file->chunks);
	free(file->path);
	free(file);
}

const struct chunk_header *snapshot_file_chunk(const struct snapshot_file *file, size_t index)
{
	return vec_at(&file->chunks, index);
}

/* Each look-up walks all keys, so their number is limited. */
static bool has_too_many_keys(const struct bytes *pairs)
{
	struct cursor cursor = cursor_over(pairs->data, pairs->size);
	for (size_t count = 0; cursor_string(&cursor); count++)
		if (count == SUMMARY_KEYS_MAX)
			return true;
	return false;
}

int snapshot_file_summary(struct snapshot_file *file, struct bytes *pairs, struct error *err)
{
	int r = 0;
	for (size_t i = file->chunks.count; r == 0 && i-- > 0;)
		if (file->chunks.items[i].type == CHUNK_SUMMARY)
			r = snapshot_file_unpack(file, &file->chunks.items[i], pairs, err);
	if (r <= 0 || !has_too_many_keys(pairs))
		return r;
	bytes_clear(pairs);
	return fail(err, -EFBIG, "%s has a summary of more than %d keys", file->path,
		    SUMMARY_KEYS_MAX);
}

const struct damage *snapshot_file_damage(const struct snapshot_file *file)
{
	return &file->damage;
}

uint32_t snapshot_file_version(const struct snapshot_file *file)
{
	return file->version ? file->version : FORMAT_VERSION;
}

uint64_t snapshot_file_bytes(const struct snapshot_file *file)
{
	return file->size;
}
