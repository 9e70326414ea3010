#include "build.h"

#include "fileio.h"
#include "formatted.h"

#include <ctype.h>
#include <elfutils/libdwelf.h>
#include <fnmatch.h>

#define NOTES_MAX_BYTES 65536

struct build_id build_id_of_bytes(const void *data, size_t size)
{
	struct build_id id = {""};
	for (size_t i = 0; size <= ID_MAX_BYTES && i < size; i++)
		snprintf(id.text + 2 * i, 3, "%02x", ((const uint8_t *)data)[i]);
	return id;
}

bool build_id_parse(const char *text, struct build_id *ret)
{
	struct build_id id = {""};
	size_t length = strlen(text);
	for (size_t i = 0; length < sizeof(id.text) && i < length; i++)
		id.text[i] = (char)tolower((unsigned char)text[i]);
	const char *digits =
		id.text + (*id.text && !build_id_is_real(&id) ? strlen(NO_ID_PREFIX) : 0);
	if (!*digits || digits[strspn(digits, "0123456789abcdef")] || strlen(digits) % 2)
		return false;
	*ret = id;
	return true;
}

struct build_id build_id_of_elf(Elf *elf)
{
	const void *data = NULL;
	ssize_t size = dwelf_elf_gnu_build_id(elf, &data);
	if (size > 0)
		return build_id_of_bytes(data, (size_t)size);
	/* GNU ld does not pad an id of an odd length, and libdw then sees none. */
	struct elf_file file = {.fd = -1, .elf = elf};
	struct cursor id = notes_build_id(elf_section_bytes(&file, ".note.gnu.build-id"));
	return build_id_of_bytes(id.data, id.size);
}

struct build_id build_id_running(const char *module)
{
	char path[PATH_MAX] = "/sys/kernel/notes";
	if (module)
		snprintf(path, sizeof(path), "/sys/module/%s/notes/.note.gnu.build-id", module);
	AUTO_VALUE(bytes_clear) struct bytes notes = {0};
	read_file(AT_FDCWD, path, NOTES_MAX_BYTES, &notes);
	struct cursor id = notes_build_id(cursor_over(notes.data, notes.size));
	return build_id_of_bytes(id.data, id.size);
}

bool module_is_loaded(const char *module)
{
	return !strchr(module, '/') &&
	       access(formatted("/sys/module/%s/initstate", module).text, F_OK) == 0;
}

bool is_module_path(const char *path)
{
	return fnmatch("*.ko?(.xz|.gz|.zst)", path, FNM_EXTMATCH) == 0;
}

enum build_kind build_kind(const struct build *build)
{
	if (strcmp(build->path, KERNEL_PATH) == 0)
		return BUILD_KERNEL;
	return is_module_path(build->path) ? BUILD_MODULE : BUILD_USER;
}

const char *build_kind_name(enum build_kind kind)
{
	return (const char *[]){"user", "kernel", "module"}[kind];
}
