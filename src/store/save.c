#include "save.h"

#include "fileio.h"
#include "moved_code.h"
#include "pairs.h"
#include "snapshot_writer.h"
#include "stack_names.h"
#include "stack_scrub.h"
#include "state_squash.h"
#include "whole_samples.h"

#include <stdio.h>

/* A long wait may end within the history, and have had its stack taken before. */
#define STACK_LEAD_NS (5 * NS_PER_S)

struct saving {
	struct contents *contents;
	struct state *state;
	struct bytes squashed; /* the part of the state that the events need */
	struct stack_names names;
	struct unwound_stacks unwound;
	VEC(struct bytes) sample_pages;
};

static void saving_clear(struct saving *saving)
{
	stack_names_clear(&saving->names);
	unwound_stacks_clear(&saving->unwound);
	vec_each(pages, &saving->sample_pages)
		bytes_clear(pages);
	vec_clear(&saving->sample_pages);
	state_free(saving->state);
	bytes_clear(&saving->squashed);
}

/* 0 for an empty one. */
static enum stream stream_of(const struct ring_copy *ring)
{
	return ring->page_count ? ring->pages->header.stream : 0;
}

static int write_programs(struct snapshot_writer *writer, const struct contents *contents)
{
	const struct program_rings *programs = &contents->programs;
	int r = snapshot_write_records(writer, CHUNK_SYMBOLS, &contents->identity,
				       &programs->records);
	vec_each(gathered, &programs->all) {
		const struct app_ring *ring = &gathered->ring;
		for (size_t first = 0, count; r == 0 && first < ring->page_count; first += count) {
			count = app_ring_run(ring, first);
			r = snapshot_write_pages(writer, ring->pages + first, count);
		}
	}
	return r;
}

/* Summary and state come first, so that a file that is cut short still has its names. */
static int write_file(int fd, struct saving *saving)
{
	struct contents *contents = saving->contents;
	AUTO(snapshot_writer_free) struct snapshot_writer *writer = NULL;
	AUTO_VALUE(bytes_clear) struct bytes summary = {0};
	summary_encode(&contents->summary, &summary);
	int r = snapshot_writer_new(fd, &writer);
	if (r == 0)
		r = snapshot_write_summary(writer, &summary);
	if (r == 0)
		r = snapshot_write_records(writer, CHUNK_STATE, &contents->identity,
					   &saving->squashed);
	if (r == 0)
		r = snapshot_write_records(writer, CHUNK_SYMBOLS, &contents->identity,
					   &contents->tables);
	if (r == 0 && contents->programs.all.count)
		r = write_programs(writer, contents);
	vec_each(ring, &contents->rings)
		if (r == 0 && !stream_is(stream_of(ring), STREAM_IS_PRIVATE))
			r = snapshot_write_pages(writer, ring->pages, ring->page_count);
	if (r < 0)
		return r;
	AUTO_VALUE(bytes_clear) struct bytes symbols = {0};
	stack_names_finish(&saving->names, &symbols);
	r = snapshot_write_records(writer, CHUNK_SYMBOLS, &contents->identity, &symbols);
	/* A second copy, so that damage to one does not take the loss counts with it. */
	if (r == 0)
		r = snapshot_write_summary(writer, &summary);
	return r < 0 ? r : snapshot_writer_finish(writer);
}

static void translate_stall(const struct saving *saving)
{
	struct contents *contents = saving->contents;
	struct stall *stall = &contents->summary.stall;
	uint32_t inner_tid = stall->tid;
	stall->tid = ID_UNKNOWN;
	vec_each(gathered, &contents->programs.all)
		if (gathered->pid == stall->pid && stall->tid == ID_UNKNOWN)
			stall->tid = program_host_tid(gathered, saving->state, inner_tid,
						      stall->start_ns + stall->duration_ns);
}

/* Takes the stacks of threads, and the notes on them. */
static bool take_unwound(struct saving *saving, uint64_t from_ns)
{
	struct contents *contents = saving->contents;
	struct unwound_stacks *unwound = &saving->unwound;
	vec_each(record, &unwound->records) {
		if (record->type == STATE_LOCATION || record->time_ns < from_ns)
			continue;
		struct stack stack = stack_of_record(record, 0);
		unwound_stacks_locate(unwound, &stack, &contents->tables);
		state_record_append(&contents->tables, record);
		if (record->type == STATE_STACK &&
		    !stack_names_collect_record(&saving->names, saving->state, record))
			return false;
	}
	return true;
}

static bool join_samples(struct saving *saving, struct ring_copy *ring)
{
	if (stream_of(ring) != STREAM_SAMPLES || !saving->unwound.callers_by_sample.count)
		return true;
	for (size_t i = 0; i < ring->page_count; i++)
		page_scrub(&ring->pages[i], saving->state, NULL);
	return vec_push(&saving->sample_pages, (struct bytes){0}) &&
	       whole_samples_join(ring, &saving->unwound,
				  &saving->sample_pages.items[saving->sample_pages.count - 1],
				  &saving->contents->tables);
}

static void drop_copies_that_were_unwound(struct saving *saving)
{
	struct raw_stacks *raw = &saving->names.raw;
	size_t kept = 0;
	vec_each(stack, &raw->all) {
		uint64_t key = unwound_key(stack->head.tid, stack->copy.time_ns);
		if (idmap_get(&saving->unwound.threads_stacks, key) == NO_INDEX)
			raw->all.items[kept++] = *stack;
		else
			raw_stack_clear(stack);
	}
	raw->all.count = kept;
}

static int collect_stacks(struct saving *saving)
{
	struct contents *contents = saving->contents;
	struct stack_names *names = &saving->names;
	names->raw.from_ns = contents->oldest_ns - LESSER(contents->oldest_ns, STACK_LEAD_NS);
	int r = stack_names_collect_rows(names, saving->state, &contents->tables);
	if (r == 0 && !take_unwound(saving, names->raw.from_ns))
		r = -ENOMEM;
	vec_each(ring, &contents->rings) {
		if (r == 0 && stream_of(ring) == STREAM_RAW_STACKS)
			r = raw_stacks_add(&names->raw, ring->pages, ring->page_count);
		else if (r == 0 && stream_of(ring) != STREAM_UNWOUND)
			r = join_samples(saving, ring)
				    ? stack_names_collect(names, saving->state, ring->pages,
							  ring->page_count)
				    : -ENOMEM;
	}
	drop_copies_that_were_unwound(saving);
	if (contents->tables.failed)
		return -ENOMEM;
	return r < 0 ? r : stack_names_start(names, &contents->symbols, saving->state);
}

static void note_function(const struct state *state, uint64_t address, uint64_t time_ns,
			  struct idmap *starts)
{
	const struct symbol *symbol = state_symbol(state, KERNEL_FILE_ID, address, time_ns);
	if (symbol)
		(void)idmap_put(starts, symbol->start, 0);
}

/* A machine may have thousands, of which stacks have few. */
static void find_bpf_functions(const struct saving *saving, struct idmap *starts)
{
	vec_each(wanted, &saving->names.wanted.addresses)
		if (wanted->place.file->identity.id == KERNEL_FILE_ID)
			note_function(saving->state, wanted->place.offset, wanted->time_ns, starts);
	vec_each(raw, &saving->names.raw.all)
		for (size_t i = 0; i < LESSER(raw->head.kernel_frames, RAW_KERNEL_FRAMES); i++)
			note_function(saving->state, raw->head.frames[i], raw->copy.time_ns,
				      starts);
}

/* The names are still being looked up when this returns. */
static int prepare(struct saving *saving, struct error *err)
{
	struct contents *contents = saving->contents;
	if (contents->programs.oldest_ns)
		contents->oldest_ns = LESSER(contents->oldest_ns, contents->programs.oldest_ns);
	int r = state_load(&contents->state_records, UINT64_MAX, &saving->state, err);
	vec_each(ring, &contents->rings)
		if (r == 0 && stream_of(ring) == STREAM_UNWOUND &&
		    !unwound_stacks_add(&saving->unwound, ring->pages, ring->page_count))
			r = fail_memory(err);
	if (r == 0)
		r = moved_code_apply(&saving->unwound, &saving->state, err);
	if (r < 0)
		return r;
	if (contents->summary.recovered) {
		contents->summary.end_wall_ns =
			state_wall_ns(saving->state, contents->summary.end_ns);
		contents->naming.wall_ns =
			contents->summary.end_wall_ns ?: contents->naming.wall_ns;
	}
	program_rings_translate(&contents->programs, saving->state);
	if (contents->has_inner_tid)
		translate_stall(saving);
	profile_records(&contents->profile_pages, &contents->described, &contents->programs,
			saving->state, contents->summary.end_ns, &contents->tables);
	state_records_select(&contents->described, STATE_DEFINITION, &contents->tables);
	if (contents->tables.failed || collect_stacks(saving) < 0)
		return fail_memory(err);
	AUTO_VALUE(idmap_clear) struct idmap bpf_starts = {0};
	find_bpf_functions(saving, &bpf_starts);
	struct squash_request needed = {.bpf_starts = &bpf_starts,
					.needed_from_ns = contents->oldest_ns,
					.mappings_of = &saving->names.pids};
	return state_squash(saving->state, &needed, &saving->squashed, err);
}

void saved_encode(const struct saved *saved, struct bytes *pairs)
{
	pairs_add(pairs, "path", saved->path);
	pairs_add_number(pairs, "number", saved->number);
	pairs_add_number(pairs, "bytes", saved->bytes);
	pairs_add_number(pairs, "events", saved->events);
}

int save_publish(struct draft *draft, struct contents *contents, struct saved *ret,
		 struct error *err)
{
	int r = draft_publish(draft, &contents->naming, err);
	if (r < 0)
		return r;
	snprintf(ret->path, sizeof(ret->path), "%s/%s", draft->dir, draft->name);
	ret->number = contents->naming.number;
	ret->bytes = (uint64_t)lseek(draft->fd, 0, SEEK_CUR);
	ret->events = summary_total(&contents->summary).events;
	return 0;
}

int save_snapshot(struct contents *contents, const char *dir, struct saved *ret, struct error *err)
{
	AUTO_VALUE(draft_close) struct draft draft = {0};
	AUTO_VALUE(saving_clear) struct saving saving = {.contents = contents};
	int r = prepare(&saving, err);
	if (r == 0)
		r = draft_open(dir, &draft, err);
	if (r < 0)
		return r;
	r = write_file(draft.fd, &saving);
	if (r < 0)
		return fail_code(err, r, "cannot write a snapshot in %s", dir);
	return save_publish(&draft, contents, ret, err);
}

int save_unstored(struct contents *contents, int fd, const char *what, struct error *err)
{
	AUTO_VALUE(saving_clear) struct saving saving = {.contents = contents};
	int r = prepare(&saving, err);
	if (r < 0)
		return r;
	r = write_file(fd, &saving);
	return r < 0 ? fail_code(err, r, "cannot gather %s", what) : 0;
}

static int copy_chunks(int from_fd, const struct summary *summary, int to_fd, struct error *err)
{
	AUTO(snapshot_file_free) struct snapshot_file *file = NULL;
	AUTO(snapshot_writer_free) struct snapshot_writer *writer = NULL;
	AUTO_VALUE(bytes_clear) struct bytes pairs = {0};
	AUTO_VALUE(bytes_clear) struct bytes packed = {0};
	summary_encode(summary, &pairs);
	int r = snapshot_file_open(fd_path(from_fd).text, &file, err);
	r = r < 0 ? r : snapshot_writer_new(to_fd, &writer);
	const struct chunk_header *chunk;
	for (size_t i = 0; r == 0 && (chunk = snapshot_file_chunk(file, i)); i++) {
		if (chunk->type == CHUNK_SUMMARY)
			r = snapshot_write_summary(writer, &pairs);
		else if (!bytes_resize(&packed, chunk->packed_bytes) ||
			 read_at(from_fd, packed.data, packed.size,
				 chunk->offset + sizeof(*chunk)) != (ssize_t)packed.size)
			r = -ENOMEM;
		else if (chunk->type != CHUNK_INDEX)
			r = snapshot_write_packed(writer, chunk, packed.data);
	}
	return r < 0 ? r : snapshot_writer_finish(writer);
}

int save_copy(int fd, struct contents *contents, const char *dir, struct saved *ret,
	      struct error *err)
{
	AUTO_VALUE(draft_close) struct draft draft = {0};
	int r = draft_open(dir, &draft, err);
	if (r < 0)
		return r;
	r = copy_chunks(fd, &contents->summary, draft.fd, err);
	if (r < 0)
		return fail_code(err, r, "cannot write a snapshot in %s", dir);
	return save_publish(&draft, contents, ret, err);
}
