#include "archive.h"

#include "cache_text.h"
#include "fileio.h"
#include "name_table.h"

#include <zstd.h>

#define SIGNATURE "lookback probes "
#define ARCHIVE_VERSION 1
#define COMPRESSION_LEVEL 19
/* In all paths together. Each may become a folder of the store. */
#define PATH_PARTS_MAX (1U << 19)

DEFINE_AUTO(ZSTD_CCtx *, ZSTD_freeCCtx)

static void append_text(struct bytes *archive, const char *text)
{
	bytes_append(archive, text, strlen(text) + 1);
}

void archive_add(struct bytes *archive, const struct build *build, const char *text,
		 uint64_t *left_out)
{
	if (!archive->size) {
		bytes_printf(archive, SIGNATURE "%d", ARCHIVE_VERSION);
		append_text(archive, "");
	}
	append_text(archive, build->id.text);
	append_text(archive, build->path);
	for (struct cache_entry entry; cache_entry_next(&text, &entry);) {
		if (cache_entry_is_sound(&entry))
			bytes_append(archive, entry.header.text,
				     entry.header.length + entry.lines.length);
		else
			++*left_out;
	}
	append_text(archive, "");
}

int archive_write(const struct bytes *archive, const char *path, uint64_t *ret_bytes,
		  struct error *err)
{
	if (archive->size > CACHE_MAX_BYTES)
		return fail(err, -EFBIG, "these probes take more than %s; make several archives",
			    size_text(CACHE_MAX_BYTES).text);
	size_t room = ZSTD_compressBound(archive->size);
	AUTO_FREE void *packed = malloc(room);
	AUTO(ZSTD_freeCCtx) ZSTD_CCtx *packer = ZSTD_createCCtx();
	if (archive->failed || !packed || !packer)
		return fail_memory(err);
	ZSTD_CCtx_setParameter(packer, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
	ZSTD_CCtx_setParameter(packer, ZSTD_c_checksumFlag, 1);
	size_t size = ZSTD_compress2(packer, packed, room, archive->data, archive->size);
	int r = ZSTD_isError(size) ? -ENOMEM : replace_file(AT_FDCWD, path, packed, size, 0666);
	*ret_bytes = size;
	return r < 0 ? fail_code(err, r, "cannot write %s", path) : 0;
}

static int unpack(const char *path, struct bytes *text, struct error *err)
{
	AUTO_VALUE(bytes_clear) struct bytes packed = {0};
	int r = read_file(AT_FDCWD, path, CACHE_MAX_BYTES, &packed);
	if (r < 0 && r != -EFBIG)
		return fail_code(err, r, "cannot read %s", path);
	unsigned long long size =
		r < 0 ? CACHE_MAX_BYTES + 1 : ZSTD_getFrameContentSize(packed.data, packed.size);
	if (size == ZSTD_CONTENTSIZE_ERROR || size == ZSTD_CONTENTSIZE_UNKNOWN)
		return fail(err, -EBADMSG, "%s is not an archive of `lookback probe archive`",
			    path);
	if (size > CACHE_MAX_BYTES)
		return fail(err, -EFBIG, "%s holds more than the %s that an archive may", path,
			    size_text(CACHE_MAX_BYTES).text);
	*text = (struct bytes){.data = malloc(size + 1), .size = size, .capacity = size + 1};
	if (!text->data)
		return fail_memory(err);
	text->data[size] = '\0';
	size_t got = ZSTD_decompress(text->data, size, packed.data, packed.size);
	return got == size ? 0
			   : fail(err, -EBADMSG, "%s is cut short or damaged: %s", path,
				  ZSTD_getErrorName(got));
}

static bool is_real_path(const char *path)
{
	if (strcmp(path, KERNEL_PATH) == 0)
		return true;
	for (const char *name = path; *name; name += strcspn(name, "/")) {
		size_t length = strcspn(++name, "/");
		if (length <= 2 && strspn(name, ".") >= length)
			return false;
	}
	return *path == '/' && strlen(path) < PATH_MAX;
}

static bool is_sound(const struct archived *build)
{
	struct build_id id;
	const char *text = build->probes;
	if (!text || !build_id_parse(build->id, &id) || !is_real_path(build->path) ||
	    (*text && *text != '#' && *text != '%'))
		return false;
	for (struct cache_entry entry; cache_entry_next(&text, &entry);)
		if (!cache_entry_is_sound(&entry))
			return false;
	return true;
}

/* Importing costs disk space by the paths, and rewrites a build's probes each time it comes. */
static int check_cost(const struct archive *archive, const char *path, struct error *err)
{
	AUTO_VALUE(name_table_clear) struct name_table ids = {0};
	size_t parts = 0;
	vec_each(build, &archive->builds) {
		struct build_id id;
		size_t known = ids.names.count;
		build_id_parse(build->id, &id);
		uint32_t number = name_table_add(&ids, id.text);
		if (number == NO_INDEX)
			return fail_memory(err);
		if (number < known)
			return fail(err, -EBADMSG, "%s has the build %s twice", path, id.text);
		for (const char *at = build->path; (at = strchr(at, '/')); at++)
			parts++;
		if (parts > PATH_PARTS_MAX)
			return fail(err, -E2BIG, "the paths in %s have more than %s parts", path,
				    count_text(PATH_PARTS_MAX).text);
	}
	return 0;
}

int archive_read(const char *path, struct archive *archive, struct error *err)
{
	int r = unpack(path, &archive->text, err);
	if (r < 0)
		return r;
	struct cursor cursor = cursor_over(archive->text.data, archive->text.size);
	const char *first = cursor_string(&cursor);
	if (!first || strncmp(first, SIGNATURE, strlen(SIGNATURE)) != 0)
		return fail(err, -EBADMSG, "%s is not an archive of `lookback probe archive`",
			    path);
	if (strtoul(first + strlen(SIGNATURE), NULL, 10) != ARCHIVE_VERSION)
		return fail(err, -EPROTONOSUPPORT, "%s is of a newer lookback", path);
	while (cursor_left(&cursor)) {
		struct archived build = {.id = cursor_string(&cursor)};
		build.path = build.id ? cursor_string(&cursor) : NULL;
		build.probes = build.path ? cursor_string(&cursor) : NULL;
		if (!is_sound(&build))
			return fail(
				err, -EBADMSG,
				"build %zu in %s has an id, a path or a probe that lookback never writes",
				archive->builds.count + 1, path);
		if (archive->builds.count == ARCHIVE_BUILDS_MAX)
			return fail(err, -E2BIG, "%s has more than %d builds", path,
				    ARCHIVE_BUILDS_MAX);
		if (!vec_push(&archive->builds, build))
			return fail_memory(err);
	}
	return check_cost(archive, path, err);
}

void archive_clear(struct archive *archive)
{
	bytes_clear(&archive->text);
	vec_clear(&archive->builds);
}
