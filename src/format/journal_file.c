#include "journal_file.h"

#include "fileio.h"

#include <string.h>
#include <sys/stat.h>
#include <zstd.h>

#define JOURNAL_VERSION 1
#define PACKING_LEVEL 9
/* Each try may unpack much, so a file of nothing but damage must not be searched to its end. */
#define DAMAGED_PLACES_MAX 64

/* A frame that zstd itself passes over. */
struct journal_header {
	uint32_t frame_magic, frame_bytes;
	char magic[8];
	uint32_t version;
};

static const struct journal_header own_header = {
	.frame_magic = ZSTD_MAGIC_SKIPPABLE_START,
	.frame_bytes = sizeof(own_header) - offsetof(struct journal_header, magic),
	.magic = "LBJOURNL",
	.version = JOURNAL_VERSION};

DEFINE_AUTO(ZSTD_CCtx *, ZSTD_freeCCtx)
DEFINE_AUTO(ZSTD_DCtx *, ZSTD_freeDCtx)

bool is_journal_name(const char *name)
{
	return strcasecmp(strrchr(name, '.') ?: "", JOURNAL_SUFFIX) == 0;
}

void journal_pack_header(struct bytes *file)
{
	bytes_append(file, &own_header, sizeof(own_header));
}

void journal_pack_rows(struct bytes *file, const struct bytes *rows)
{
	AUTO(ZSTD_freeCCtx) ZSTD_CCtx *zstd = ZSTD_createCCtx();
	size_t room = ZSTD_compressBound(rows->size);
	void *packed = bytes_extend(file, room);
	file->failed |= !zstd || rows->failed;
	if (file->failed)
		return;
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, PACKING_LEVEL);
	size_t size = ZSTD_compress2(zstd, packed, room, rows->data, rows->size);
	file->failed = ZSTD_isError(size);
	file->size -= file->failed ? room : room - size;
}

/* Appends the rows of the frame that begins here, and returns its size; 0 if it is damaged. */
static size_t unpack_frame(ZSTD_DCtx *zstd, const uint8_t *at, size_t left, struct bytes *rows)
{
	size_t size = ZSTD_findFrameCompressedSize(at, left), before = rows->size;
	uint64_t raw_bytes = ZSTD_isError(size) ? UINT64_MAX : ZSTD_getFrameContentSize(at, size);
	if (!raw_bytes || raw_bytes > JOURNAL_ROWS_MAX_BYTES - before ||
	    !bytes_resize(rows, before + raw_bytes))
		return 0;
	if (ZSTD_decompressDCtx(zstd, rows->data + before, raw_bytes, at, size) == raw_bytes)
		return size;
	rows->size = before;
	return 0;
}

static bool unpack_frames(const struct bytes *file, const char *path,
			  struct journal_contents *contents)
{
	static const uint32_t frame_magic = ZSTD_MAGICNUMBER;
	AUTO(ZSTD_freeDCtx) ZSTD_DCtx *zstd = ZSTD_createDCtx();
	struct damage *damage = &contents->damage;
	const uint8_t *at = file->data + sizeof(own_header), *end = file->data + file->size;
	while (zstd && at && at < end && damage->places < DAMAGED_PLACES_MAX) {
		size_t left = (size_t)(end - at);
		size_t size = unpack_frame(zstd, at, left, &contents->rows);
		const uint8_t *next =
			size ? at + size
			     : memmem(at + 1, left - 1, &frame_magic, sizeof(frame_magic));
		contents->is_cut = !next && ZSTD_isError(ZSTD_findFrameCompressedSize(at, left));
		if (!size && !contents->is_cut && !damage->places++)
			error_set(&damage->first, "%s is damaged at byte %zu", path,
				  file->size - left);
		at = next;
	}
	return zstd && !contents->rows.failed;
}

int journal_file_read(int dir_fd, const char *path, struct journal_contents *ret, struct error *err)
{
	AUTO_VALUE(bytes_clear) struct bytes file = {0};
	struct stat status;
	if (fstatat(dir_fd, path, &status, 0) == 0 && !S_ISREG(status.st_mode))
		return fail(err, -EINVAL, "%s is not a regular file", path);
	int r = read_file(dir_fd, path, JOURNAL_FILE_MAX_BYTES, &file);
	if (r == -EFBIG)
		return fail(err, r, "%s is over %s, which no file of a journal is", path,
			    size_text(JOURNAL_FILE_MAX_BYTES).text);
	if (r < 0)
		return fail_code(err, r, "cannot read %s", path);
	struct journal_header header = {0};
	memcpy(&header, file.data, LESSER(file.size, sizeof(header)));
	if (file.size < sizeof(header) ||
	    memcmp(&header, &own_header, offsetof(struct journal_header, version)) != 0)
		return fail(err, -EBADMSG, "%s does not begin like a file of a journal", path);
	if (header.version > JOURNAL_VERSION)
		return fail(err, -EPROTONOSUPPORT, "%s is from a newer lookback, with version %u",
			    path, header.version);
	AUTO_VALUE(journal_contents_clear)
	struct journal_contents contents = {.file_bytes = file.size};
	if (!unpack_frames(&file, path, &contents))
		return fail_memory(err);
	*ret = contents;
	contents.rows = (struct bytes){0};
	return 0;
}

void journal_contents_clear(struct journal_contents *contents)
{
	bytes_clear(&contents->rows);
	*contents = (struct journal_contents){0};
}
