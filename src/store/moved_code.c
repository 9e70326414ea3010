#include "moved_code.h"

/* NULL unless just one file of the state has the path. */
static const struct mapped_file *file_by_path(const struct state *state, const char *path)
{
	const struct mapped_file *found = NULL, *file;
	for (size_t i = 0; (file = state_file_at(state, i)); i++) {
		if (strcmp(file->path, path) != 0)
			continue;
		if (found)
			return NULL;
		found = file;
	}
	return found;
}

static bool is_same_place(struct place one, struct place other)
{
	return one.mapped == other.mapped && one.file == other.file && one.offset == other.offset;
}

/* /proc adds a remark to the path of a deleted file, and may see a container's from outside. */
static bool agrees(struct place known, const struct seen_mapping *seen, const char *path)
{
	if (!*path)
		return known.mapped && !known.file;
	return known.file && known.offset == seen->offset && strstr(path, known.file->path);
}

static void correct(const struct state *state, const struct seen_mapping *seen, const char *path,
		    struct bytes *records)
{
	struct place known = state_user_place(state, seen->pid, seen->start, seen->used_ns);
	/* What the kernel has reported between the two times may be the reason for a difference. */
	if (!is_same_place(known, state_user_place(state, seen->pid, seen->start, seen->read_ns)) ||
	    agrees(known, seen, path))
		return;
	const struct mapped_file *file = *path ? file_by_path(state, path) : NULL;
	state_record_append(records,
			    &(struct state_record){.type = STATE_MAPPING,
						   .time_ns = seen->used_ns,
						   .mapping = {.start = seen->start,
							       .bytes = seen->bytes,
							       .offset = file ? seen->offset : 0,
							       .file_id = file ? file->identity.id
									       : ANONYMOUS_FILE_ID,
							       .pid = seen->pid}});
}

int moved_code_apply(const struct unwound_stacks *unwound, struct state **state, struct error *err)
{
	AUTO_VALUE(bytes_clear) struct bytes corrections = {0};
	AUTO_VALUE(bytes_clear) struct bytes records = {0};
	vec_each(each, &unwound->mappings)
		correct(*state, &each->seen, each->path, &corrections);
	if (!corrections.size)
		return 0;
	struct state *corrected;
	bytes_append(&records, state_records(*state)->data, state_records(*state)->size);
	bytes_append(&records, corrections.data, corrections.size);
	int r = state_load(&records, UINT64_MAX, &corrected, err);
	if (r == 0) {
		state_free(*state);
		*state = corrected;
	}
	return r;
}
