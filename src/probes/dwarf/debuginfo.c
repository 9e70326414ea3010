#include "debuginfo.h"

#include "debug_files.h"

#include <elfutils/libdwelf.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <sys/utsname.h>

struct search {
	struct build_id id;
	const uint32_t *crc; /* of the whole file; it stands in for an id */
	struct elf_file *found;
	char path[PATH_MAX];
	struct error nearest; /* why a file that is there was not taken */
};

static bool has_dwarf(const struct elf_file *file)
{
	static const char *const names[] = {".debug_info", ".zdebug_info", ".debug_str"};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (elf_section(file, names[i]))
			return true;
	return false;
}

/* Does nothing once one has been found. */
__attribute__((format(printf, 2, 3))) static void try_path(struct search *search,
							   const char *format, ...)
{
	if (search->found->elf)
		return;
	va_list args;
	va_start(args, format);
	vsnprintf(search->path, sizeof(search->path), format, args);
	va_end(args);
	if (elf_file_open_packed(search->path, search->found) < 0)
		return;
	struct build_id id = build_id_of_elf(search->found->elf);
	bool is_real = build_id_is_real(&search->id);
	if (is_real ? strcmp(id.text, search->id.text) != 0
		    : *id.text || (search->crc && !elf_has_crc(search->found, *search->crc)))
		error_set(&search->nearest, "%s is of another build: its build-id is %s, not %s",
			  search->path, build_id_shown(&id), build_id_shown(&search->id));
	else if (!has_dwarf(search->found))
		error_set(&search->nearest, "%s has no DWARF", search->path);
	else
		return;
	elf_file_close(search->found);
}

static void try_id_under(struct search *search, const char *root)
{
	if (root && build_id_is_real(&search->id))
		try_path(search, "%s/.build-id/%.2s/%s.debug", root, search->id.text,
			 search->id.text + 2);
}

static void try_server(struct search *search)
{
	AUTO_FREE char *path = !search->found->elf && build_id_is_real(&search->id)
				       ? debug_file_fetch(search->id.text, &search->nearest)
				       : NULL;
	if (path)
		try_path(search, "%s", path);
}

static int folder_length(const char *path)
{
	return (int)(basename(path) - path);
}

static void try_usual_places(struct search *search, const struct binary *binary, const char *root)
{
	const char *path = binary->file_path, *base = basename(path);
	try_id_under(search, root);
	uint32_t crc;
	const char *link =
		binary->file.elf ? dwelf_elf_gnu_debuglink(binary->file.elf, &crc) : NULL;
	search->crc = link ? &crc : NULL;
	if (link) {
		try_path(search, "%.*s%s", folder_length(path), path, link);
		try_path(search, "%.*s.debug/%s", folder_length(path), path, link);
		try_path(search, "%s%.*s%s", root, folder_length(path), path, link);
		try_path(search, "%s/%s", root, link);
	}
	search->crc = NULL;
	/* By its name alone, a file could be of any build. */
	if (!build_id_is_real(&search->id))
		return;
	try_path(search, "%s/%s", root, base);
	try_path(search, "%s/%s.debug", root, base);
	struct utsname machine;
	uname(&machine);
	const char *release = strncmp(base, "vmlinuz-", 8) == 0 ? base + 8 : machine.release,
		   *modules = strstr(path, "/lib/modules/");
	if (binary->kind == BUILD_MODULE && modules) {
		const char *suffix = strstr(base, ".ko");
		int length = suffix ? (int)(suffix - modules) : 0;
		try_path(search, "%s%.*s.ko", root, length, modules);
		try_path(search, "%s%.*s.ko.debug", root, length, modules);
	} else if (binary->kind == BUILD_KERNEL) {
		try_path(search, "%s/boot/vmlinux-%s", root, release);
		try_path(search, "%s/lib/modules/%s/vmlinux", root, release);
		try_path(search, "/lib/modules/%s/build/vmlinux", release);
	}
}

static int open_shared(struct debuginfo *debug, const char *hint, struct error *err)
{
	if (elf_section(&debug->file, ".debug_sup"))
		return fail(
			err, -EOPNOTSUPP,
			"%s keeps part of its DWARF in a supplementary file, which libdw cannot read; run dwz without -5",
			debug->path);
	const char *name;
	const void *id;
	ssize_t size = dwelf_dwarf_gnu_debugaltlink(debug->dwarf, &name, &id);
	if (size <= 0)
		return 0;
	struct search search = {.id = build_id_of_bytes(id, (size_t)size),
				.found = &debug->shared_file};
	const char *within = strncmp(name, DEBUG_ROOT, strlen(DEBUG_ROOT)) == 0
				     ? name + strlen(DEBUG_ROOT)
				     : name;
	try_path(&search, "%.*s%s", *name == '/' ? 0 : folder_length(debug->path), debug->path,
		 name);
	try_path(&search, "%.*s%s", folder_length(debug->path), debug->path, basename(name));
	if (hint)
		try_path(&search, "%s/%s", hint, within);
	try_id_under(&search, hint);
	try_id_under(&search, DEBUG_ROOT);
	try_server(&search);
	debug->shared = debug->shared_file.elf && elf_unpack_sections(&debug->shared_file)
				? dwarf_begin_elf(debug->shared_file.elf, DWARF_C_READ, NULL)
				: NULL;
	if (!debug->shared)
		return fail(
			err, -ENOENT,
			"%s keeps part of its DWARF in %s, with the build-id %s, which was not found",
			debug->path, name, search.id.text);
	dwarf_setalt(debug->dwarf, debug->shared);
	return 0;
}

static int find_nothing(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
			const char *file, const char *link, GElf_Word crc, char **ret)
{
	(void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)crc;
	*ret = NULL;
	return -1;
}

/* A module's symbols need relocating too, so this runs even without DWARF. */
static int relocate(struct debuginfo *debug, const char *path, struct error *err)
{
	static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_nothing,
						 .section_address = dwfl_offline_section_address};
	debug->relocator = dwfl_begin(&callbacks);
	debug->module =
		debug->relocator ? dwfl_report_offline(debug->relocator, "module", path, -1) : NULL;
	if (!debug->module || dwfl_report_end(debug->relocator, NULL, NULL) != 0)
		return fail(err, -EBADMSG, "cannot read %s: %s", path, dwfl_errmsg(-1));
	debug->dwarf =
		debug->file.elf ? dwfl_module_getdwarf(debug->module, &(Dwarf_Addr){0}) : NULL;
	return 0;
}

static void try_everywhere(struct search *search, const struct binary *binary, const char *folder)
{
	if (binary->file.elf && has_dwarf(&binary->file))
		try_path(search, "%s", binary->file_path);
	if (folder)
		try_usual_places(search, binary, folder);
	try_usual_places(search, binary, DEBUG_ROOT);
	try_server(search);
}

int debuginfo_open(const struct binary *binary, const char *hint, struct debuginfo *debug,
		   struct error *err)
{
	struct search search = {.id = binary->build.id, .found = &debug->file};
	struct stat status;
	if (hint && stat(hint, &status) < 0)
		return fail_errno(err, "cannot open %s", hint);
	bool is_file = hint && !S_ISDIR(status.st_mode);
	if (is_file) {
		error_set(&search.nearest, "%s is not an ELF file", hint);
		try_path(&search, "%s", hint);
	} else {
		try_everywhere(&search, binary, hint);
	}
	if (!debug->file.elf && (hint || *search.nearest.message))
		error_set(err, "no debuginfo for %s: %s", binary->file_path,
			  *search.nearest.message ? search.nearest.message
						  : "that folder has none");
	else
		error_set(err, "no debuginfo for %s, whose build-id is %s", binary->file_path,
			  build_id_shown(&search.id));
	if (!debug->file.elf && hint)
		return -ENOENT;
	snprintf(debug->path, sizeof(debug->path), "%s", debug->file.elf ? search.path : "");
	int r = binary->kind == BUILD_MODULE
			? relocate(debug, debug->file.elf ? debug->path : binary->file_path, err)
			: 0;
	if (r < 0 || !debug->file.elf)
		return r;
	if (!debug->relocator && elf_unpack_sections(&debug->file))
		debug->dwarf = dwarf_begin_elf(debug->file.elf, DWARF_C_READ, NULL);
	return debug->dwarf ? open_shared(debug, is_file ? NULL : hint, err)
			    : fail(err, -EBADMSG, "cannot read the DWARF in %s: %s", debug->path,
				   dwarf_errmsg(-1));
}

void debuginfo_close(struct debuginfo *debug)
{
	if (debug->relocator)
		dwfl_end(debug->relocator);
	else
		dwarf_end(debug->dwarf);
	dwarf_end(debug->shared);
	elf_file_close(&debug->shared_file);
	elf_file_close(&debug->file);
}
