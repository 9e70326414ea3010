/* One build of a kernel, a module, a program or a library. */
#pragma once

#include "elf_file.h"

#include <limits.h>

#define KERNEL_PATH "[kernel.kallsyms]"
/* A file without a build-id is known by this and a checksum of its code. */
#define NO_ID_PREFIX "none-"
#define ID_MAX_BYTES 120

/* In lower-case hexadecimal, of any length. Empty if it is not known. */
struct build_id {
	char text[2 * ID_MAX_BYTES + 1];
};

static inline bool build_id_is_real(const struct build_id *id)
{
	return *id->text && strncmp(id->text, NO_ID_PREFIX, strlen(NO_ID_PREFIX)) != 0;
}

/* For messages: "none" unless it is real. */
static inline const char *build_id_shown(const struct build_id *id)
{
	return build_id_is_real(id) ? id->text : "none";
}

struct build_id build_id_of_bytes(const void *data, size_t size);
/* Takes either letter case. False if it is no id. */
bool build_id_parse(const char *text, struct build_id *ret);
/* Empty if it has none. */
struct build_id build_id_of_elf(Elf *elf);
/* Of a loaded module, or with NULL of the running kernel. Empty if it has none. */
struct build_id build_id_running(const char *module);
bool module_is_loaded(const char *module);

enum build_kind { BUILD_USER, BUILD_KERNEL, BUILD_MODULE };

struct build {
	struct build_id id;
	char path[PATH_MAX]; /* absolute, or KERNEL_PATH */
};

bool is_module_path(const char *path);
/* It goes by the path, as perf's store has nothing else. */
enum build_kind build_kind(const struct build *build);
const char *build_kind_name(enum build_kind kind);
