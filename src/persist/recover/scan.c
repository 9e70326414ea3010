#include "scan.h"

#include "fileio.h"
#include "scan_kdump.h"
#include "snapshot_file.h"

#include <gelf.h>
#include <sys/stat.h>

/* Small enough to stay in the CPU's cache between the kernel's copy and our look. */
#define READ_PAGES 64
#define SEGMENTS_MAX (1U << 20)

struct image {
	struct scan *scan;
	int fd;
	uint64_t bytes;
	bool is_sparse;
	struct page *buffer;
};

/* After a failure, which may be one bad page of memory or of a disk. */
static void read_singly(struct image *image, uint64_t offset, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (read_at(image->fd, image->buffer, PAGE_BYTES, offset + i * PAGE_BYTES) ==
		    PAGE_BYTES)
			page_collection_sift(image->scan->collection, image->buffer, 1);
		else
			image->scan->unreadable_bytes += PAGE_BYTES;
	}
}

/* How many whole pages from here on lie in a hole. */
static uint64_t pages_in_hole(const struct image *image, uint64_t offset)
{
	off_t data = image->is_sparse ? lseek(image->fd, (off_t)offset, SEEK_DATA) : (off_t)offset;
	if (data < 0)
		return errno == ENXIO ? UINT64_MAX : 0;
	return ((uint64_t)data - offset) / PAGE_BYTES;
}

static void scan_range(struct image *image, uint64_t offset, uint64_t bytes)
{
	struct scan *scan = image->scan;
	uint64_t there = LESSER(bytes, image->bytes - LESSER(offset, image->bytes));
	scan->unreadable_bytes += LESSER(bytes - there, INT64_MAX / SEGMENTS_MAX);
	for (uint64_t left = there / PAGE_BYTES, count; left && !scan->collection->error;
	     left -= count) {
		count = pages_in_hole(image, offset);
		if (count) {
			count = LESSER(count, left);
		} else {
			count = LESSER(left, READ_PAGES);
			if (read_at(image->fd, image->buffer, count * PAGE_BYTES, offset) ==
			    (ssize_t)(count * PAGE_BYTES))
				page_collection_sift(scan->collection, image->buffer, count);
			else
				read_singly(image, offset, count);
		}
		offset += count * PAGE_BYTES;
		scan_advance(scan, count * PAGE_BYTES);
	}
}

DEFINE_AUTO(Elf *, elf_end)

/* False if it has no segments. Pages are aligned in memory, but need not be so in the file. */
static bool scan_segments(struct image *image)
{
	elf_version(EV_CURRENT);
	AUTO(elf_end) Elf *elf = elf_begin(image->fd, ELF_C_READ, NULL);
	GElf_Ehdr header;
	size_t count;
	if (!elf || !gelf_getehdr(elf, &header) || header.e_type != ET_CORE ||
	    elf_getphdrnum(elf, &count) < 0 || !count || count > SEGMENTS_MAX)
		return false;
	struct scan *scan = image->scan;
	scan->kind = IMAGE_CORE;
	/* Segments may repeat one another, but not without bound. */
	for (size_t i = 0; i < count && scan->done_bytes < 2 * image->bytes; i++) {
		GElf_Phdr segment;
		if (!gelf_getphdr(elf, (int)i, &segment))
			return false;
		uint64_t skipped =
			-(segment.p_paddr ? segment.p_paddr : segment.p_vaddr) % PAGE_BYTES;
		if (segment.p_type != PT_LOAD || segment.p_filesz <= skipped)
			continue;
		if (segment.p_paddr)
			scan->kind = IMAGE_DUMP;
		scan_range(image, segment.p_offset + skipped, segment.p_filesz - skipped);
	}
	return true;
}

#define SIGNATURE(text) .signature = text, .bytes = sizeof(text) - 1
#define UNPACK_HINT(tool) "it is compressed; unpack it with " tool " first"

static int scan_flattened(struct scan *scan, int fd, const char *name, struct error *err)
{
	AUTO_CLOSE int whole = flattened_dump_join(scan, fd, name, err);
	return whole < 0 ? whole : scan_file(scan, whole, name, err);
}

static const struct {
	const char *signature;
	size_t bytes;
	int (*scan)(struct scan *scan, int fd, const char *name, struct error *err);
	const char *hint;
} formats[] = {
	{SIGNATURE("KDUMP   "), .scan = scan_kdump},
	{SIGNATURE("DISKDUMP"), .scan = scan_kdump},
	{SIGNATURE("makedumpfile\0"), .scan = scan_flattened},
	{SIGNATURE("\x1f\x8b"), .hint = UNPACK_HINT("gunzip")},
	{SIGNATURE("\x28\xb5\x2f\xfd"), .hint = UNPACK_HINT("unzstd, or `coredumpctl dump`,")},
	{SIGNATURE("\xfd"
		   "7zXZ"),
	 .hint = UNPACK_HINT("unxz")},
	{SIGNATURE("\x04\x22\x4d\x18"), .hint = UNPACK_HINT("unlz4")},
	{SIGNATURE("BZh"), .hint = UNPACK_HINT("bunzip2")},
	{SIGNATURE("QEVM"),
	 .hint = "it is a saved machine; take a dump with QEMU's dump-guest-memory"},
	{SIGNATURE("Libvirt"),
	 .hint = "it is a saved machine; take a dump with `virsh dump --memory-only`"},
	{SIGNATURE(ELFMAG), .hint = "it is a program, or a core file whose headers are damaged"},
};

static const char *const hints[] = {
	[IMAGE_RAW] =
		"if it is a memory image, no recorder was running, the firmware has cleared the memory, or its pages are not at multiples of 4096 bytes",
	[IMAGE_CORE] =
		"the program does not use liblookback, had no event yet, or had a recorder, which has its ring",
	[IMAGE_DUMP] = "no recorder was running in that machine, or its memory is encrypted",
	[IMAGE_FILTERED_DUMP] =
		"no recorder was running as root in that machine, and the filter has dropped programs' memory",
};

int scan_file(struct scan *scan, int fd, const char *name, struct error *err)
{
	struct stat status;
	off_t end = lseek(fd, 0, SEEK_END);
	if (fstat(fd, &status) < 0 || (!S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode)))
		return fail(err, -EINVAL, "%s is no file, folder or disk; save it to a file first",
			    name);
	AUTO_FREE struct page *buffer = aligned_alloc(PAGE_BYTES, READ_PAGES * sizeof(*buffer));
	if (!buffer)
		return fail_memory(err);
	/* Files in /proc have no blocks. */
	struct image image = {.scan = scan,
			      .fd = fd,
			      .bytes = (uint64_t)GREATER(end, status.st_size),
			      .is_sparse =
				      status.st_blocks && status.st_blocks * 512 < status.st_size,
			      .buffer = buffer};
	char start[16] = "";
	ssize_t got = read_at(fd, start, sizeof(start), 0);
	if (got < 0)
		return fail_code(err, (int)got, "cannot read %s", name);
	if (has_snapshot_magic(fd))
		return fail(
			err, -EINVAL,
			"%s is a snapshot already; `lookback info` reads it, even if it is damaged",
			name);
	posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
	scan->kind = IMAGE_RAW;
	scan->hint = NULL;
	scan->done_bytes = 0;
	scan->total_bytes = image.bytes;
	size_t format = 0;
	while (format < ARRAY_SIZE(formats) &&
	       memcmp(start, formats[format].signature, formats[format].bytes) != 0)
		format++;
	bool is_known = format < ARRAY_SIZE(formats);
	int r = 0;
	if (is_known && formats[format].scan) {
		r = formats[format].scan(scan, fd, name, err);
	} else if (!scan_segments(&image)) {
		scan->hint = !got ? "it is empty" : is_known ? formats[format].hint : NULL;
		scan_range(&image, 0, image.bytes);
	}
	if (!scan->hint)
		scan->hint = hints[scan->kind];
	return r;
}
