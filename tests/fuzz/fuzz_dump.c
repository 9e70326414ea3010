/*
 * Memory images, core files, mirrors and folders of rings, up to the snapshots that are made of
 * them. The first piece is a plan. The others are pages, or else bytes that stand as they are.
 */
#include "fuzz.h"

#include "fileio.h"
#include "reader.h"
#include "recovery_input.h"

#include <fcntl.h>
#include <sys/stat.h>

struct plan {
	uint8_t is_folder, keeps_seals;
};

/* A program's pages go to `ring`, which may be the image. */
static void lay_out(struct cursor input, const struct plan *plan, struct bytes *image,
		    struct bytes *ring)
{
	for (struct cursor piece; piece_next(&input, &piece);) {
		struct page page;
		if (!piece_as_page(piece, &page)) {
			bytes_append(image, piece.data, piece.size);
			continue;
		}
		if (page_is_sealed(&page) && !plan->keeps_seals)
			page_seal(&page);
		/* A ring's file has its first events after all the pages of definitions. */
		if (ring != image && page.header.stream == STREAM_APP &&
		    ring->size < sizeof(struct app_ring_file))
			bytes_extend(ring, sizeof(struct app_ring_file) - ring->size);
		bytes_append(page_is_of_program(&page) ? ring : image, &page, sizeof(page));
	}
}

/* However damaged the source is, what is saved of it must be sound. */
static void check_saved(const char *path)
{
	AUTO(reader_free) struct reader *reader = NULL;
	CLAIM(reader_open(path, &reader, NULL) == 0);
	const struct event *event;
	do
		CLAIM(reader_next(reader, &event, NULL) == 0);
	while (event);
	CLAIM(!reader_damage(reader).places);
}

static void run(struct cursor input)
{
	struct plan plan;
	piece_copy(&input, &plan, sizeof(plan));
	AUTO_VALUE(bytes_clear) struct bytes image = {0};
	AUTO_VALUE(bytes_clear) struct bytes ring = {0};
	lay_out(input, &plan, &image, plan.is_folder ? &ring : &image);
	if (plan.is_folder) {
		CLAIM(make_folders("in/" APP_FOLDER_NAME, 0700) == 0);
		scratch_write("in/" APP_FOLDER_NAME "/0000000000000001" APP_RING_SUFFIX, ring.data,
			      ring.size);
	}
	scratch_write(plan.is_folder ? "in/all" MIRROR_SUFFIX : "in", image.data, image.size);
	invoke(&(struct invocation){&recover_command,
				    {"--dir", "out", "in", input.size % 2 ? "--json" : NULL}});
	AUTO(closedir) DIR *dir = list_folder(AT_FDCWD, "out");
	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		char path[PATH_MAX];
		snprintf(path, sizeof(path), "out/%s", entry->d_name);
		if (is_recording_name(entry->d_name))
			check_saved(path);
	}
}

const struct target fuzz_dump = {"dump", run};
