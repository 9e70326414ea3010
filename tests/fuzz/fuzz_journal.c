/*
 * A journal's file, through the commands that read it, and through a recorder's next addition. The
 * first piece's first byte is a plan. Each other piece is a batch of rows, or with IS_PACKED the
 * bytes that follow the file's header.
 */
#include "fuzz.h"

#include "journal.h"

#include <sys/stat.h>

#define IS_PACKED 0x80U

static const struct invocation readings[] = {
	{&summary_command, {"-v", "in"}},
	{&summary_command, {"--json", "in"}},
	{&summary_command, {"-o", "out.html", "--service", "80", "in"}},
	{&summary_command, {"--container", "abcd", "--since", "2020-01-01", "in"}},
	{&export_command, {"-o", "out.jsonl", "in"}},
	{&export_command, {"-o", "out.otlp", "in"}},
};

static void add_row(void)
{
	AUTO_VALUE(journal_close) struct journal journal = JOURNAL_CLOSED;
	AUTO_VALUE(bytes_clear) struct bytes rows = {0};
	struct stall_row row = {.id = 1, .path = "a.lbk"};
	struct error err;
	CLAIM(journal_open(&journal, "in", &err) == 0);
	journal_lacks_example(&journal, &row);
	stall_row_append(&rows, &row);
	CLAIM(journal_append(&journal, &rows, &err) == 0);
	journal_describe_files(journal.store_fd, &(struct stored_file){.name = "a.lbk"}, 1);
}

static void run(struct cursor input)
{
	AUTO_VALUE(bytes_clear) struct bytes file = {0};
	uint8_t plan;
	piece_copy(&input, &plan, sizeof(plan));
	journal_pack_header(&file);
	for (struct cursor piece; piece_next(&input, &piece);) {
		if (plan & IS_PACKED)
			bytes_append(&file, piece.data, piece.size);
		else if (piece.size)
			journal_pack_rows(&file,
					  &(struct bytes){(uint8_t *)piece.data, piece.size});
	}
	CLAIM(mkdir("in", 0700) == 0 && mkdir("in/" JOURNAL_FOLDER, 0700) == 0);
	scratch_write("in/" JOURNAL_FOLDER "/000001" JOURNAL_SUFFIX, file.data, file.size);
	scratch_write("in/" JOURNAL_FOLDER "/snapshots", file.data, file.size);
	scratch_write("in/a.lbk", "", 0);
	invoke(&readings[(plan & ~IS_PACKED) % ARRAY_SIZE(readings)]);
	add_row();
}

const struct target fuzz_journal = {"journal", run};
