#include "debug_files.h"

#include "fileio.h"
#include "formatted.h"
#include "memory_cap.h"
#include "units.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <sys/mman.h>
#include <zlib.h>
#include <zstd.h>

/* For a file that is read whole, for its checksum or to unpack it. It may be any user's. */
#define WHOLE_FILE_MAX_BYTES (256 * MIB)
/* ELFCOMPRESS_ZSTD, which Debian 12's headers lack. */
#define PACKED_BY_ZSTD 2

/* A file must have this build-id or, if there is none, this checksum. */
struct search {
	struct file_identity identity;
	GElf_Word crc;
	uint32_t pid;
	struct elf_file *found;
};

static bool is_wanted(const struct search *search, const struct elf_file *file)
{
	if (search->identity.build_id_bytes)
		return elf_has_build_id(file, &search->identity);
	return elf_has_crc(file, search->crc);
}

/* Tries it here, and under the process's root. Does nothing once one has been found. */
static void try_path(struct search *search, const char *path)
{
	for (int is_inside = 0; is_inside < 2 && !search->found->elf; is_inside++) {
		struct formatted inside = formatted("/proc/%u/root%s", search->pid, path);
		if (elf_file_open(is_inside ? inside.text : path, search->found) == 0 &&
		    !is_wanted(search, search->found))
			elf_file_close(search->found);
	}
}

static void try_build_id(struct search *search)
{
	struct build_id_text id = build_id_text(&search->identity);
	if (search->identity.build_id_bytes)
		try_path(search,
			 formatted(DEBUG_ROOT "/.build-id/%.2s/%s.debug", id.text, id.text + 2)
				 .text);
}

/* With its last slash. Empty if it is not known. */
static struct formatted folder_of(const struct elf_file *file)
{
	char path[PATH_MAX] = "";
	if (readlink(fd_path(file->fd).text, path, sizeof(path) - 1) < 0)
		return formatted("%s", "");
	return formatted("%.*s", (int)(basename(path) - path), path);
}

static void try_link(struct search *search, const struct elf_file *file)
{
	const char *link =
		search->found->elf ? NULL : dwelf_elf_gnu_debuglink(file->elf, &search->crc);
	if (!link || strchr(link, '/'))
		return;
	struct formatted folder = folder_of(file);
	try_path(search, formatted("%s.debug/%s", folder.text, link).text);
	try_path(search, formatted(DEBUG_ROOT "%s%s", folder.text, link).text);
	/* Last, since the link may well have the file's own name. */
	try_path(search, formatted("%s%s", folder.text, link).text);
}

/* That section is a small ELF file of symbols, packed by xz. */
static void try_embedded(const struct elf_file *file, struct elf_file *ret)
{
	struct cursor packed = elf_section_bytes(file, ".gnu_debugdata");
	AUTO_CLOSE int fd =
		packed.size && !ret->elf ? memfd_create("lookback-debugdata", MFD_CLOEXEC) : -1;
	Elf *elf = fd >= 0 && write_all(fd, packed.data, packed.size) == 0 ? dwelf_elf_begin(fd)
									   : NULL;
	if (elf_kind(elf) == ELF_K_ELF)
		*ret = (struct elf_file){.fd = take_fd(&fd), .elf = elf};
	else
		elf_end(elf);
}

void elf_file_open_debug(const struct elf_file *file, uint32_t pid, struct elf_file *ret)
{
	struct search search = {.pid = pid, .found = ret};
	elf_build_id(file, &search.identity);
	try_build_id(&search);
	struct rlimit earlier = memory_cap(WHOLE_FILE_MAX_BYTES);
	try_link(&search, file);
	try_embedded(file, ret);
	memory_uncap(&earlier);
}

/* The library checks for itself whether a server is configured, but loading it is slow. */
char *debug_file_fetch(const char *build_id, struct error *err)
{
	const char *servers = getenv(DEBUGINFOD_URLS_ENV_VAR);
	if (!servers || !*servers)
		return NULL;
	void *library = dlopen(DEBUGINFOD_SONAME, RTLD_NOW);
	__typeof__(debuginfod_begin) *begin = library ? dlsym(library, "debuginfod_begin") : NULL;
	__typeof__(debuginfod_find_debuginfo) *find =
		library ? dlsym(library, "debuginfod_find_debuginfo") : NULL;
	__typeof__(debuginfod_end) *end = library ? dlsym(library, "debuginfod_end") : NULL;
	debuginfod_client *client = begin && find && end ? begin() : NULL;
	if (!client) {
		error_set(err, DEBUGINFOD_URLS_ENV_VAR " is set, but " DEBUGINFOD_SONAME
						       " is not installed");
		return NULL;
	}
	char *path = NULL;
	AUTO_CLOSE int fd = find(client, (const unsigned char *)build_id, 0, &path);
	end(client);
	return fd >= 0 ? path : NULL;
}

void elf_file_open_by_build_id(const struct file_identity *identity, struct elf_file *ret)
{
	struct search search = {.identity = *identity, .found = ret};
	struct build_id_text id = build_id_text(identity);
	const char *home = getenv("HOME");
	if (!identity->build_id_bytes)
		return;
	try_build_id(&search);
	/* That is where perf, whose cache this is too, keeps a build's debug file and its copy. */
	for (int is_copy = 0; home && is_copy < 2; is_copy++) {
		try_path(&search, formatted("%s/.debug/.build-id/%.2s/%s/%s", home, id.text,
					    id.text + 2, is_copy ? "elf" : "debug")
					  .text);
		if (ret->elf && !elf_section(ret, ".symtab"))
			elf_file_close(ret);
	}
	AUTO_FREE char *fetched = ret->elf ? NULL : debug_file_fetch(id.text, NULL);
	if (fetched)
		try_path(&search, fetched);
}

void elf_file_open_shared_debug(const struct elf_file *debug, uint32_t pid, struct elf_file *ret)
{
	struct search search = {.pid = pid, .found = ret};
	struct cursor link = elf_section_bytes(debug, ".gnu_debugaltlink");
	const char *path = cursor_string(&link);
	size_t id_bytes = cursor_left(&link);
	if (!path || !id_bytes || id_bytes > BUILD_ID_MAX_BYTES)
		return;
	cursor_copy(&link, search.identity.build_id, id_bytes);
	search.identity.build_id_bytes = (uint32_t)id_bytes;
	try_build_id(&search);
	try_path(&search, formatted("%s%s", *path == '/' ? "" : folder_of(debug).text, path).text);
}

bool elf_has_crc(const struct elf_file *file, uint32_t wanted)
{
	size_t size;
	const char *data = elf_rawfile(file->elf, &size);
	return data && crc32_z(0, (const uint8_t *)data, size) == wanted;
}

/* Steps through the sections of DWARF, from NULL to NULL. */
static Elf_Scn *next_dwarf(const struct elf_file *file, Elf_Scn *section, GElf_Shdr *header)
{
	size_t names;
	while (elf_getshdrstrndx(file->elf, &names) == 0 &&
	       (section = elf_nextscn(file->elf, section))) {
		const char *name = gelf_getshdr(section, header)
					   ? elf_strptr(file->elf, names, header->sh_name)
					   : NULL;
		if (name && header->sh_type != SHT_NOBITS &&
		    strncmp(name, ".debug_", strlen(".debug_")) == 0)
			return section;
	}
	return NULL;
}

/* Reads only the start of a packed section, where libelf would read all of it. */
static bool read_packing(const struct elf_file *file, const GElf_Shdr *header, Elf64_Chdr *ret)
{
	return (header->sh_flags & SHF_COMPRESSED) && elf64_getehdr(file->elf) &&
	       read_at(file->fd, ret, sizeof(*ret), header->sh_offset) == sizeof(*ret);
}

uint64_t elf_dwarf_bytes(const struct elf_file *file)
{
	uint64_t total = 0;
	GElf_Shdr header;
	Elf64_Chdr packing;
	for (Elf_Scn *section = NULL; (section = next_dwarf(file, section, &header));)
		total += LESSER(read_packing(file, &header, &packing) ? packing.ch_size
								      : header.sh_size,
				UINT32_MAX);
	return total;
}

static bool unpack(struct elf_file *file, Elf_Scn *section, GElf_Shdr *header, uint64_t bytes)
{
	Elf_Data *data = elf_getdata(section, NULL);
	AUTO_FREE void *unpacked = data && data->d_size > sizeof(Elf64_Chdr) && bytes <= UINT32_MAX
					   ? malloc(bytes)
					   : NULL;
	if (!unpacked ||
	    ZSTD_decompress(unpacked, bytes, (const uint8_t *)data->d_buf + sizeof(Elf64_Chdr),
			    data->d_size - sizeof(Elf64_Chdr)) != bytes ||
	    !vec_push(&file->unpacked, unpacked))
		return false;
	data->d_buf = TAKE(unpacked);
	data->d_size = header->sh_size = bytes;
	data->d_type = ELF_T_BYTE;
	header->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	return gelf_update_shdr(section, header);
}

bool elf_unpack_sections(struct elf_file *file)
{
	GElf_Shdr header;
	Elf64_Chdr packing;
	for (Elf_Scn *section = NULL; (section = next_dwarf(file, section, &header));)
		/* Debian 12's libelf cannot. A newer one must, since its libdw reads the raw bytes.
		 */
		if (read_packing(file, &header, &packing) && packing.ch_type == PACKED_BY_ZSTD &&
		    (packing.ch_size > UINT32_MAX || elf_compress(section, 0, 0) < 0) &&
		    !unpack(file, section, &header, packing.ch_size))
			return false;
	return true;
}
