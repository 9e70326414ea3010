/* Gathers programs' rings for a snapshot. It reads other users' files, so it runs in a worker. */
#pragma once

#include "app_folder.h"
#include "facts.h"
#include "state.h"
#include "summary.h"

/* The folder of rings, and what their programs have told the recorder. */
struct programs_view {
	int folder_fd;
	const struct greeting *greetings;
	size_t greeting_count;
	uint64_t retired, without_ring;
	uint64_t changes; /* of the greetings, so far */
};

/* All zeros is an empty one. */
struct program_rings {
	VEC(struct gathered_ring {
		struct app_ring ring;
		uint32_t pid;
		bool in_namespace;
	}) all;
	struct bytes records; /* who owns each ring, and the definitions of its events */
	uint64_t oldest_ns;   /* 0 with no events */
	struct error notices[2];
	bool without_events; /* the caller sets it to read only their tables */
	bool is_recovered;   /* the caller sets it; see struct app_ring */
	/* A reader that follows the rings sets these, to choose files and then their pages. */
	bool (*wants_file)(void *context, const struct ring_file *file);
	const struct page_filter *filter;
	uint64_t secret, found_bytes;
};

/* Adds the rings' figures and notices to the summary. A ring that cannot be read is left out. */
void program_rings_gather(struct program_rings *rings, const struct programs_view *programs,
			  const struct ring_identity *identity, struct summary *summary);
/* A program's ring that was found in a dump or a core file. */
struct found_ring {
	uint64_t id, bytes;
	/* As app_ring_read(), but it may also set the message when it succeeds. */
	int (*read)(const void *context, const struct ring_identity *identity,
		    struct app_ring *ring, struct error *err);
	const void *context;
};

/* False if there is no room for it. `owner` may be NULL. */
bool program_rings_add_found(struct program_rings *rings, const struct found_ring *found,
			     const struct greeting *owner, const struct ring_identity *identity,
			     struct summary *summary);
/* How many bytes of each user's rings a snapshot takes. */
uint64_t program_rings_share(const ring_files *files);
/* The id that a file's pages get. It is the same throughout a run. */
uint64_t program_rings_id(const struct program_rings *rings, const struct ring_file *file);
/* From a thread's id as the program knows it; ID_UNKNOWN if that cannot be told. */
uint32_t program_host_tid(const struct gathered_ring *gathered, const struct state *state,
			  uint32_t inner_tid, uint64_t time_ns);
/* Gives the pages the host's thread ids, which are unknown without a state. */
void program_rings_translate(struct program_rings *rings, const struct state *state);
void program_rings_clear(struct program_rings *rings);
