/*
 * Snapshots and their folders, through each command that reads them. The first piece is a plan. Of
 * the others, a file's magic begins a file, a chunk's header begins a chunk, and the rest are its
 * contents. With IS_PACKED, all that follows the plan is the file itself.
 */
#include "fuzz.h"

#include "chunk_pack.h"
#include "snapshot_writer.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#define FILES_MAX 4
#define IS_PACKED 1U
#define KEEPS_CHECKSUMS 2U
#define READS_FOLDER 4U

struct plan {
	uint8_t reading, flags;
	uint16_t cut_bytes; /* from the end of the last file */
};

/* seeds.py makes a seed for each. */
static const struct invocation readings[] = {
	{&info_command},
	{&info_command, {"--json"}},
	{&print_command},
	{&print_command, {"--json"}},
	{&print_command, {"--wall", "--from", "+1ms", "--to", "-1us", "-e", "sched*,app,cpu"}},
	{&print_command, {"--from", "2020-01-01T00:00:00Z", "--pid", "1,100", "-e", "kmem"}},
	{&explain_command, {"--verbose"}},
	{&explain_command, {"--json"}},
	{&explain_command, {"--tid", "1"}},
	{&top_command, {"--stacks"}},
	{&top_command, {"--json", "--by", "process"}},
	{&kmem_command},
	{&kmem_command, {"--json", "--sort", "live"}},
	{&list_command},
	{&list_command, {"--json"}},
	{&export_command, {"-o", "out.html"}},
	{&export_command, {"-o", "out.data"}},
	{&export_command, {"-o", "out.pftrace"}},
	{&export_command, {"-o", "out.ctf"}},
	{&export_command, {"-o", "out.pb.gz"}},
	{&export_command, {"-o", "out.pb.gz", "--profile", "offcpu"}},
	{&export_command, {"-o", "out.folded"}},
	{&export_command, {"-o", "out.lbk", "--from", "+1ms"}},
	{&export_command, {"-o", "out.lbk", "--pid", "1,100"}},
	{&export_command, {"-o", "out.db"}},
	{&export_command, {"-o", "out.otlp"}},
	{&summary_command, {"-v"}},
	{&diff_command, {"--bad-from", "+1ms", "in"}},
	{&diff_command, {"--json", "in/0.lbk"}},
};

static bool begins_with(struct cursor piece, const char *magic)
{
	return piece.size >= strlen(magic) && memcmp(piece.data, magic, strlen(magic)) == 0;
}

static void write_chunk(struct snapshot_writer *writer, struct chunk_header header,
			struct bytes *raw)
{
	static struct chunk_packer packer;
	if (header.magic) {
		CLAIM(!raw->failed && chunk_pack(&packer, header, raw->data, raw->size) == 0);
		CLAIM(snapshot_write_packed(writer, &packer.header, packer.packed.data) == 0);
	}
	raw->size = 0;
}

/* Takes the pieces up to the next file's. */
static void write_pieces(int fd, struct cursor *input)
{
	AUTO(snapshot_writer_free) struct snapshot_writer *writer = NULL;
	AUTO_VALUE(bytes_clear) struct bytes raw = {0};
	struct chunk_header header = {0};
	CLAIM(snapshot_writer_new(fd, &writer) == 0);
	for (struct cursor piece; piece_next(input, &piece) && !begins_with(piece, FILE_MAGIC);) {
		struct page page;
		if (begins_with(piece, "LBKC")) {
			write_chunk(writer, header, &raw);
			piece_copy(&piece, &header, sizeof(header));
		} else if (piece_as_page(piece, &page)) {
			bytes_append(&raw, &page, sizeof(page));
		} else {
			bytes_append(&raw, piece.data, piece.size);
		}
	}
	write_chunk(writer, header, &raw);
	CLAIM(snapshot_writer_finish(writer) == 0);
}

static void write_files(struct cursor input, const struct plan *plan)
{
	for (unsigned number = 0; number < FILES_MAX && cursor_left(&input); number++) {
		char path[32];
		snprintf(path, sizeof(path), "in/%u.lbk", number);
		AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
		write_pieces(fd, &input);
		off_t size = lseek(fd, 0, SEEK_CUR);
		if (!cursor_left(&input))
			CLAIM(ftruncate(fd, size - LESSER(plan->cut_bytes, size)) == 0);
	}
}

/* The index's copies of the headers count too, where its frame holds them as they are. */
static void mend_checksums(struct bytes *file)
{
	struct chunk_header header;
	for (size_t at = 0; at + sizeof(header) <= file->size; at++) {
		const uint8_t *found = memmem(file->data + at, file->size - at, "LBKC", 4);
		at = found ? (size_t)(found - file->data) : file->size;
		if (!found || at + sizeof(header) > file->size)
			break;
		memcpy(&header, found, sizeof(header));
		if (header.offset < file->size &&
		    header.offset + sizeof(header) + header.packed_bytes <= file->size)
			header.packed_checksum = checksum(
				file->data + header.offset + sizeof(header), header.packed_bytes);
		header.checksum = HEADER_CHECKSUM(&header);
		memcpy(file->data + at, &header, sizeof(header));
	}
}

static void write_packed(struct cursor input, const struct plan *plan)
{
	AUTO_VALUE(bytes_clear) struct bytes file = {0};
	bytes_append(&file, input.data + input.offset, cursor_left(&input));
	/* Twice, since the first pass changes what the index holds. */
	for (int pass = 0; pass < 2 && !(plan->flags & KEEPS_CHECKSUMS); pass++)
		mend_checksums(&file);
	scratch_write("in/0.lbk", file.data, file.size);
}

static void run(struct cursor input)
{
	struct plan plan;
	piece_copy(&input, &plan, sizeof(plan));
	CLAIM(mkdir("in", 0700) == 0);
	(plan.flags & IS_PACKED ? write_packed : write_files)(input, &plan);
	struct invocation reading = readings[plan.reading % ARRAY_SIZE(readings)];
	size_t count = 0;
	while (reading.words[count])
		count++;
	bool is_folder = (plan.flags & READS_FOLDER) || reading.command == &list_command;
	reading.words[count] = is_folder ? "in" : "in/0.lbk";
	invoke(&reading);
}

const struct target fuzz_snapshot = {"snapshot", run};
