/* Makes an ordinary snapshot of one recording's found pages. */
#pragma once

#include "found_program.h"
#include "recovery_input.h"
#include "save.h"

struct recovered_request {
	const struct recovery_input *input;
	struct found recording; /* empty for programs alone */
	uint8_t boot_id[16];	/* needed only if there are no pages to tell it */
	const struct found_program *programs;
	size_t program_count;
	bool takes_ring_files;
};

/* What a snapshot that has been recovered holds. It is borrowed during the callback. */
struct recovered {
	struct saved saved;
	bool was_there; /* an earlier recovery has saved the same */
	const struct summary *summary;
	/* How far each stream goes: "last_event", "last_drain", "last_mirror" or
	 * "last_intact_page"; NULL if it was not recorded. */
	const char *reach[STREAM_END];
	uint64_t last_ns[STREAM_END];
	uint64_t bad_pages, programs_missing, programs_unverified;
};

/* The settings of a recovery, which the caller fills in, and then its totals. */
struct recovery {
	const char *dir, *reason;
	const struct running_machine *machine; /* NULL to read nothing but the source */
	bool sets_early_apart; /* snapshots of boots that ended early go into EARLY_POOL */
	bool is_of_one_boot;   /* so that forged boot ids cannot cause a flood of snapshots */
	uint64_t live_ring_id; /* of a recording that goes on, and so is left alone; or 0 */
	bool needs_recording;  /* programs' rings alone make no snapshot, as they are live */
	void (*on_saved)(void *context, const struct recovered *recovered);
	void (*on_progress)(void *context, uint64_t done_bytes, uint64_t total_bytes);
	void *context;

	uint64_t snapshots, pages, duplicates;
	uint64_t stray_pages; /* too few of their kind to make a snapshot */
	uint64_t left_out;    /* recordings, past the limit */
	uint64_t of_newer_format, unreadable_bytes;
	const char *hint; /* why there may be nothing */
};

/* Returns 1 once it is durable, and 0 if there is not one event to save. */
int recovered_save(const struct recovery *recovery, const struct recovered_request *request,
		   struct error *err);
