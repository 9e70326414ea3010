#include "recovery_input.h"

#include "app_folder.h"
#include "clocks.h"
#include "fileio.h"

#include <fnmatch.h>
#include <sys/stat.h>

#define ODD_RINGS_MAX 1024

int recovery_input_open(const char *scratch_dir, struct recovery_input *input, struct error *err)
{
	*input = (struct recovery_input){
		.scan = {.collection = &input->collection, .scratch_dir = scratch_dir},
		.rings_fd = -1};
	return page_collection_open(scratch_dir, &input->collection, err);
}

void recovery_input_close(struct recovery_input *input)
{
	page_collection_close(&input->collection);
	close_fd(&input->rings_fd);
}

static int fail_open(const char *path, struct error *err)
{
	if (errno == EACCES)
		return fail(err, -EACCES, "cannot read %s, which is another user's; try sudo",
			    path);
	return fail_errno(err, "cannot read %s", path);
}

int recovery_input_add_file(struct recovery_input *input, const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	int r = fd < 0 ? fail_open(path, err) : scan_file(&input->scan, fd, path, err);
	struct page_header first = {0};
	read_at(fd, &first, sizeof(first), 0);
	bool is_ring = first.magic == PAGE_MAGIC && first.stream == STREAM_APP_CONTROL;
	input->source = is_ring ? "rings" : input->scan.kind == IMAGE_CORE ? "core" : "dump";
	if (is_ring)
		input->scan.hint =
			"its program had no event, or the pages that define its events are damaged";
	return r;
}

int recovery_input_add_folder(struct recovery_input *input, const char *path, struct error *err)
{
	AUTO(closedir) DIR *dir = list_folder(AT_FDCWD, path);
	if (!dir)
		return fail_open(path, err);
	close_fd(&input->rings_fd);
	input->rings_fd = openat(dirfd(dir), APP_FOLDER_NAME, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (input->rings_fd < 0 && errno == EACCES)
		return fail_open(path, err);
	/* Anybody can write in a folder of rings, so nothing there is taken for a mirror. */
	if (input->rings_fd < 0) {
		input->rings_fd = reopen(dirfd(dir), O_RDONLY | O_DIRECTORY);
		return 0;
	}
	input->has_mirrored_rings = faccessat(dirfd(dir), MIRRORED_RINGS_NAME, F_OK, 0) == 0;
	for (const struct dirent *entry; (entry = readdir(dir));) {
		if (fnmatch("*" MIRROR_SUFFIX, entry->d_name, 0) != 0)
			continue;
		AUTO_CLOSE int fd = openat(dirfd(dir), entry->d_name,
					   O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
		int r = fd < 0 ? fail_open(path, err)
			       : scan_file(&input->scan, fd, entry->d_name, err);
		if (r < 0 && r != -ENOENT)
			return r;
		input->has_unread_buffer |= strcmp(entry->d_name, UNREAD_BUFFER_NAME) == 0;
	}
	return 0;
}

static void sift_pinned(void *context, const struct page *pages, size_t count)
{
	page_collection_sift(context, pages, count);
}

void recovery_input_add_pins(struct recovery_input *input, const struct running_machine *machine,
			     const char *runtime_dir)
{
	uint64_t now_ns = monotonic_ns(), before = input->collection.taken;
	machine->visit_pinned(runtime_dir, sift_pinned, &input->collection);
	if (input->collection.taken != before)
		input->pins_ns = now_ns;
}

static int read_boot(void *context, const void *memory, size_t bytes, struct error *err)
{
	(void)err;
	const struct page_header *header = memory;
	if (bytes < sizeof(*header) || header->magic != PAGE_MAGIC)
		return -EBADMSG;
	memcpy(context, header->boot_id, sizeof(header->boot_id));
	return 0;
}

bool recovery_input_rings_boot(const struct recovery_input *input, uint8_t boot_id[16])
{
	ring_files files = {0};
	app_folder_list(input->rings_fd, NULL, 0, &files);
	bool is_found = false;
	vec_each(file, &files)
		is_found = is_found ||
			   app_folder_visit(input->rings_fd, file, read_boot, boot_id, NULL) == 0;
	vec_clear(&files);
	return is_found;
}

static bool is_odd_ring(int fd, const uint8_t boot_id[16])
{
	static const uint8_t unknown_boot[16];
	struct stat status;
	struct page_header first = {0};
	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
	    (uint64_t)status.st_size > RING_FILE_MAX_BYTES)
		return false;
	read_at(fd, &first, sizeof(first), 0);
	return status.st_nlink != 1 || first.magic != PAGE_MAGIC ||
	       first.stream != STREAM_APP_CONTROL || !page_version_is_known(&first) ||
	       (memcmp(first.boot_id, boot_id, sizeof(first.boot_id)) != 0 &&
		memcmp(first.boot_id, unknown_boot, sizeof(first.boot_id)) != 0);
}

void recovery_input_add_odd_rings(struct recovery_input *input)
{
	uint8_t boot_id[16] = {0};
	recovery_input_rings_boot(input, boot_id);
	AUTO(closedir) DIR *dir = list_folder(input->rings_fd, ".");
	size_t count = 0;
	input->collection.takes_only_programs = true;
	for (const struct dirent *entry; dir && count < ODD_RINGS_MAX && (entry = readdir(dir));) {
		AUTO_CLOSE int fd =
			ring_file_id(entry->d_name) && entry->d_type != DT_CHR &&
					entry->d_type != DT_BLK
				? openat(dirfd(dir), entry->d_name,
					 O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC)
				: -1;
		if (fd < 0 || !is_odd_ring(fd, boot_id))
			continue;
		count++;
		struct page page;
		for (uint64_t at = 0; at < RING_FILE_MAX_BYTES &&
				      read_at(fd, &page, sizeof(page), at) == sizeof(page);
		     at += sizeof(page))
			page_collection_sift(&input->collection, &page, 1);
	}
	input->collection.takes_only_programs = false;
}
