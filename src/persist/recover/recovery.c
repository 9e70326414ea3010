#include "recovery.h"

#include "found_state.h"
#include "persist_dir.h"

#include <sys/stat.h>

typedef VEC(struct found_program) found_programs;

struct candidate {
	struct found pages;
	uint64_t wall_ns;
	found_programs programs;
};

struct sorting {
	VEC(struct candidate) recordings;
	found_programs others; /* by boot */
};

static void sorting_clear(struct sorting *sorting)
{
	vec_each(recording, &sorting->recordings)
		vec_clear(&recording->programs);
	vec_clear(&sorting->recordings);
	vec_clear(&sorting->others);
}

static int largest_first(const void *left, const void *right)
{
	return COMPARE(((const struct candidate *)right)->pages.count,
		       ((const struct candidate *)left)->pages.count);
}

static int oldest_first(const void *left, const void *right)
{
	return COMPARE(((const struct candidate *)left)->wall_ns,
		       ((const struct candidate *)right)->wall_ns);
}

static bool list_owners(struct recovery *recovery, struct found all, struct sorting *sorting)
{
	for (struct found pages; (pages = found_next_owner(&all)).count;) {
		struct found_program program;
		bool is_program = page_is_of_program(pages.pages);
		/* A page whose id is damaged seems a recording by itself. */
		if (is_program ? !found_program_describe(pages, &program) : pages.count == 1)
			recovery->stray_pages += pages.count;
		else if (is_program ? !vec_push(&sorting->others, program)
				    : (pages.pages->header.ring_id ^ recovery->live_ring_id) >>
						      RECORDING_SHIFT &&
					      !vec_push(&sorting->recordings,
							(struct candidate){.pages = pages}))
			return false;
	}
	vec_sort(&sorting->recordings, largest_first);
	recovery->left_out +=
		sorting->recordings.count - LESSER(sorting->recordings.count, RECORDINGS_MAX);
	sorting->recordings.count = LESSER(sorting->recordings.count, RECORDINGS_MAX);
	vec_each(recording, &sorting->recordings) {
		AUTO_VALUE(bytes_clear) struct bytes pairs = {0};
		found_fact_bytes(recording->pages, FACT_SUMMARY, &pairs);
		recording->wall_ns = summary_decode(&pairs).end_wall_ns;
	}
	vec_sort(&sorting->recordings, oldest_first);
	return true;
}

static bool same_boot(struct found a, struct found b)
{
	return memcmp(a.pages->header.boot_id, b.pages->header.boot_id,
		      sizeof(a.pages->header.boot_id)) == 0;
}

/* A program joins a recording only if that knew its ring, whose id no other program can learn. */
static bool claim_programs(struct candidate *recording, found_programs *others)
{
	AUTO_VALUE(bytes_clear) struct bytes owners = {0};
	AUTO_VALUE(idmap_clear) struct idmap known = {0};
	found_fact_bytes(recording->pages, FACT_OWNERS, &owners);
	for (size_t i = 0; i < owners.size / sizeof(struct greeting); i++)
		idmap_mark(&known, ((const struct greeting *)owners.data)[i].ring_id);
	size_t kept = 0;
	vec_each(program, others) {
		if (idmap_get(&known, program->next_file_id ?: program->file_id) == NO_INDEX)
			others->items[kept++] = *program;
		else if (!vec_push(&recording->programs, *program))
			return false;
	}
	others->count = kept;
	return true;
}

static void save_one(struct recovery *recovery, struct recovered_request request, int *status,
		     struct error *err)
{
	struct error failure;
	int r = recovered_save(recovery, &request, &failure);
	recovery->snapshots += r > 0;
	recovery->stray_pages += r ? 0 : request.recording.count;
	if (r < 0)
		*status = fail(err, r, "%s", failure.message);
}

static void save_other_programs(struct recovery *recovery, const struct recovery_input *input,
				const found_programs *others, int *status, struct error *err)
{
	for (size_t first = 0, count, boots = 0; first < others->count; first += count) {
		const struct found_program *programs = others->items + first;
		for (count = 1; first + count < others->count &&
				same_boot(programs->pages, programs[count].pages);)
			count++;
		if (++boots > (recovery->is_of_one_boot ? 1 : RECORDINGS_MAX))
			recovery->left_out++;
		else
			save_one(recovery,
				 (struct recovered_request){.input = input,
							    .programs = programs,
							    .program_count = count},
				 status, err);
	}
}

int recover_input(struct recovery *recovery, struct recovery_input *input, struct error *err)
{
	struct page_collection *collection = &input->collection;
	int r = page_collection_sort(collection, err);
	if (r < 0)
		return r;
	recovery->pages += collection->all.count;
	recovery->duplicates += collection->duplicates;
	recovery->of_newer_format += collection->of_newer_format;
	recovery->unreadable_bytes += input->scan.unreadable_bytes;
	AUTO_VALUE(sorting_clear) struct sorting sorting = {0};
	if (!list_owners(recovery, collection->all, &sorting))
		return fail_memory(err);
	size_t count = sorting.recordings.count;
	for (size_t i = count; i--;)
		if (!claim_programs(&sorting.recordings.items[i], &sorting.others))
			return fail_memory(err);

	save_other_programs(recovery, input, &sorting.others, &r, err);
	for (size_t i = 0; i < count; i++) {
		const struct candidate *recording = &sorting.recordings.items[i];
		save_one(recovery,
			 (struct recovered_request){.input = input,
						    .recording = recording->pages,
						    .programs = recording->programs.items,
						    .program_count = recording->programs.count,
						    .takes_ring_files =
							    i == count - 1 && input->rings_fd >= 0},
			 &r, err);
	}
	struct recovered_request rings = {.input = input, .takes_ring_files = true};
	if (!count && !recovery->needs_recording && input->rings_fd >= 0 &&
	    recovery_input_rings_boot(input, rings.boot_id))
		save_one(recovery, rings, &r, err);
	return r;
}

static int recover_one(struct recovery *recovery, const char *path, struct error *err)
{
	AUTO_VALUE(recovery_input_close) struct recovery_input input;
	int r = recovery_input_open(recovery->dir, &input, err);
	if (r < 0)
		return r;
	input.scan.on_progress = recovery->on_progress;
	input.scan.context = recovery->context;
	struct stat status;
	bool exists = stat(path, &status) == 0;
	/* A service manager may have removed the runtime folder, and not its pins. */
	if (recovery->machine && (!exists || S_ISDIR(status.st_mode)))
		recovery_input_add_pins(&input, recovery->machine, path);
	if (exists && S_ISDIR(status.st_mode))
		r = recovery_input_add_folder(&input, path, err);
	else if (!input.pins_ns)
		r = recovery_input_add_file(&input, path, err);
	if (r == 0 && input.rings_fd >= 0)
		recovery_input_add_odd_rings(&input);
	recovery->hint =
		input.source
			? input.scan.hint
			: "it has no ring with events, no mirror and no pins; a recorder that stops leaves none. For a dump, name the file";
	return r < 0 ? r : recover_input(recovery, &input, err);
}

int recover_source(struct recovery *recovery, const char *path, struct error *err)
{
	AUTO_VALUE(boot_folders_clear) boot_folders boots = {0};
	if (!boot_folders_list(path, &boots))
		return fail_memory(err);
	int r = boots.count ? 0 : recover_one(recovery, path, err);
	vec_each(boot, &boots) {
		struct error failure;
		int status = recover_one(recovery, boot->path, &failure);
		r = status < 0 ? fail(err, status, "%s", failure.message) : r;
	}
	return r;
}
