#include "binary.h"

#include "fileio.h"
#include "memory_cap.h"
#include "units.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <zlib.h>

#define UNPACKED_MAX_BYTES GIB

/* libdw unpacks a whole file into memory, with no limit of its own. Past ours, errno is ENOMEM. */
static Elf *unpack_within_limit(int fd)
{
	struct rlimit earlier = memory_cap(UNPACKED_MAX_BYTES);
	errno = 0;
	Elf *elf = dwelf_elf_begin(fd);
	memory_uncap(&earlier);
	return elf;
}

int elf_file_open_packed(const char *path, struct elf_file *ret)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return negative_errno();
	if (!S_ISREG(status.st_mode))
		return S_ISDIR(status.st_mode) ? -EISDIR : -ENOEXEC;
	char magic[SELFMAG] = "";
	read_at(fd, magic, sizeof(magic), 0);
	bool is_plain = memcmp(magic, ELFMAG, SELFMAG) == 0;
	elf_version(EV_CURRENT);
	Elf *elf = is_plain ? dwelf_elf_begin(fd) : unpack_within_limit(fd);
	if (elf_kind(elf) != ELF_K_ELF) {
		int r = !is_plain && errno == ENOMEM ? -EFBIG : -ENOEXEC;
		elf_end(elf);
		return r;
	}
	*ret = (struct elf_file){.fd = take_fd(&fd), .elf = elf};
	return 0;
}

/* As a shell would find a command, except that a file in the current folder comes first. */
static int locate(const char *name, struct binary *binary)
{
	snprintf(binary->file_path, sizeof(binary->file_path), "%s", name);
	int r = elf_file_open_packed(name, &binary->file);
	struct utsname system;
	const struct arch *host = uname(&system) == 0 ? arch_named(system.machine) : NULL;
	const char *lists[] = {getenv("PATH"), host ? host->library_folders : NULL};
	for (size_t i = 0; i < ARRAY_SIZE(lists) && !strchr(name, '/'); i++) {
		size_t length;
		for (const char *folders = lists[i]; r < 0 && folders && *folders;
		     folders += length + (folders[length] == ':')) {
			length = strcspn(folders, ":");
			snprintf(binary->file_path, sizeof(binary->file_path), "%.*s/%s",
				 (int)length, folders, name);
			int tried = elf_file_open_packed(binary->file_path, &binary->file);
			r = tried == -ENOENT ? r : tried;
		}
	}
	return r;
}

/* Stands in for a missing build-id. It comes from the code, so stripping does not change it. */
static struct build_id id_by_code(const struct elf_file *file)
{
	struct cursor code = elf_section_bytes(file, ".text");
	struct build_id id;
	snprintf(id.text, sizeof(id.text), NO_ID_PREFIX "%08lx%08lx",
		 crc32_z(0, code.data, code.size),
		 code.size ? adler32_z(1, code.data, code.size) : 0);
	return id;
}

static void name_module(struct binary *binary)
{
	const char *base = basename(binary->file_path);
	snprintf(binary->module, sizeof(binary->module), "%.*s", (int)strcspn(base, "."), base);
	struct cursor facts = elf_section_bytes(&binary->file, ".modinfo");
	for (const char *fact; (fact = cursor_string(&facts));)
		if (strncmp(fact, "name=", 5) == 0)
			snprintf(binary->module, sizeof(binary->module), "%s", fact + 5);
	for (char *dash; (dash = strchr(binary->module, '-'));)
		*dash = '_';
	if (build_kind(&binary->build) != BUILD_MODULE)
		snprintf(binary->build.path, sizeof(binary->build.path), "%s.ko",
			 binary->file_path);
}

static int classify(struct binary *binary, const char *name, struct error *err)
{
	GElf_Ehdr header;
	GElf_Phdr first;
	if (!gelf_getehdr(binary->file.elf, &header) || !elf_arch(&binary->file)) {
		error_set(err, "%s is not for %s", name, arch_at(0)->name);
		for (size_t i = 1; err && arch_at(i); i++)
			error_set(err, "%s or %s", err->message, arch_at(i)->name);
		return -ENOEXEC;
	}
	if (header.e_type == ET_REL && elf_section(&binary->file, ".gnu.linkonce.this_module")) {
		binary->kind = BUILD_MODULE;
		name_module(binary);
	} else if (header.e_type != ET_EXEC && header.e_type != ET_DYN) {
		return fail(err, -ENOEXEC, "%s is no program, library, kernel or module", name);
	} else if (gelf_getphdr(binary->file.elf, 0, &first) && (int64_t)first.p_vaddr < 0) {
		binary->kind = BUILD_KERNEL;
		snprintf(binary->build.path, sizeof(binary->build.path), KERNEL_PATH);
	} else if (build_kind(&binary->build) != BUILD_USER) {
		return fail(err, -ENOEXEC, "%s has a module's name, and is none", name);
	}
	return 0;
}

int binary_open(const char *name, struct binary *binary, struct error *err)
{
	*binary = (struct binary){0};
	if (strcmp(name, RUNNING_KERNEL) == 0) {
		*binary = (struct binary){.build = {build_id_running(NULL), KERNEL_PATH},
					  .kind = BUILD_KERNEL,
					  .file_path = "the running kernel"};
		return 0;
	}
	int r = locate(name, binary);
	if (r == -EFBIG)
		return fail(err, r,
			    "%s unpacks to more than %s, or than there is memory; unpack it first",
			    name, size_text(UNPACKED_MAX_BYTES).text);
	if (r == -ENOEXEC || r == -EISDIR)
		return fail(err, r, "%s is not an ELF program or library", name);
	if (r < 0 || !realpath(binary->file_path, binary->build.path))
		return fail_code(err, r < 0 ? r : negative_errno(), "cannot open %s", name);
	memcpy(binary->file_path, binary->build.path, sizeof(binary->file_path));
	binary->build.id = build_id_of_elf(binary->file.elf);
	if (!*binary->build.id.text)
		binary->build.id = id_by_code(&binary->file);
	return classify(binary, name, err);
}

void binary_close(struct binary *binary)
{
	elf_file_close(&binary->file);
}

uint64_t binary_code_base(const struct binary *binary)
{
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(binary->file.elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))
			return segment.p_vaddr - segment.p_offset;
	return 0;
}
