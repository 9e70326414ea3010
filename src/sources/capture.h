/* Everything that a recorder takes from the kernel: the sources' rings, and the state channel. */
#pragma once

#include "contents.h"
#include "fact_store.h"
#include "source_setup.h"

struct capture;

struct capture_setup {
	struct loop *loop;
	const char *pins_dir; /* a runtime folder, whose pins it adopts or prepares; or NULL */
	struct programs_source programs;
};

/*
 * Starts recording, and keeps itself up to date from the loop. Borrows the config. What the machine
 * does not allow is a notice, and the rest goes on; only what the user asked for wrongly fails.
 */
int capture_start(const struct capture_config *config, const struct capture_setup *setup,
		  struct capture **ret, struct error *err);
void capture_free(struct capture *capture);
DEFINE_AUTO(struct capture *, capture_free)

/* Whether this machine has what the config names. Starts nothing. */
int capture_check(const struct capture_config *config, struct error *err);
/* Call when the config's rules, `on_crash` or cooldown have changed. */
void capture_apply_rules(struct capture *capture);
/* Steps through the warnings about the present rules, from a `position` of 0 until NULL. */
const char *capture_rule_notice(const struct capture *capture, size_t *position);
/* Whether the capabilities that we have now allow all that it may yet have to do. */
bool capture_can_go_on(const struct capture *capture);

/* One moment of the recording. It borrows from the capture, until the loop's next step. */
struct capture_view {
	/* Lacks the reason, and the figures that come from reading the rings. */
	struct summary summary;
	ring_views rings; /* RINGS_FILLED_AT_ONCE */
	struct ring_identity state_identity;
	struct tracker_figures state;
	uint64_t overhead_bytes; /* held in the kernel, beside the rings */
	struct symbol_sources symbols;
	const struct capture *capture;
	struct state_pages state_pages;
	uint32_t cpu_count; /* that there can be */
};

/* Marks the rings, then brings the state up to date, so that it covers every marked event. */
int capture_view(struct capture *capture, struct capture_view *view, struct error *err);
void capture_view_clear(struct capture_view *view);
/* Accounts for every ring as it stands. Returns the time of the oldest event. */
uint64_t capture_view_measure(struct capture_view *view);

enum ring_choice {
	RINGS_FILLED_AT_ONCE = 1,
	RINGS_FILLED_LATE = 2,	/* only as far as capture_await() has been answered */
	RINGS_FOR_RECOVERY = 4, /* that no snapshot of a live recorder needs */
};

/* Appends a view of each chosen ring. A worker may call it, for the rings that it has inherited. */
bool capture_rings(const struct capture *capture, unsigned choice, ring_views *views,
		   struct summary *summary);
/* The daemon asks for the late rings to be filled up to a time, and a worker waits for that. */
void capture_ask(const struct capture *capture, uint64_t until_ns);
int capture_await(const struct capture *capture, uint64_t until_ns, struct error *err);

/* A snapshot on its way from the daemon to a worker. */
struct capture_snapshot {
	const struct capture *capture;
	bool with_history; /* else it has only the profiles */
	ring_views marked;
	struct contents contents;
	struct error missing;
};

/* In the daemon: fixes its moment, and copies the state. Clear it also after a failure. */
int capture_snapshot_begin(struct capture *capture, bool with_history,
			   struct capture_snapshot *snapshot, struct error *err);
/* In a worker that has kept capture_fds(): fills in the rest of the contents. */
int capture_snapshot_gather(struct capture_snapshot *snapshot, struct error *err);
void capture_snapshot_clear(struct capture_snapshot *snapshot);

#define CAPTURE_FDS_MAX (HELD_FILES_MAX + 128)
/* Returns their count. Some may be negative. */
size_t capture_fds(const struct capture *capture, int fds[CAPTURE_FDS_MAX]);

void capture_reset_profiles(struct capture *capture);
/* The plan, the pins, and what the open sources offer. The caller commits the pins, if any. */
const struct source_setup *capture_sources(const struct capture *capture);
/* NULL unless the boot's buffer is being taken over. */
const struct boot_buffer *capture_boot(const struct capture *capture);
/* Changes whenever a CPU comes online, which may bring new rings. */
uint64_t capture_ring_changes(const struct capture *capture);
bool capture_is_in_scope(const struct capture *capture, uint32_t pid);

/* Appends the profiles' starting points, and what each source says of its pages. */
void capture_describe(const struct capture *capture, struct bytes *records);
/* Stores one of the daemon's own facts, as fact_store_put() does. */
void capture_put_fact(struct capture *capture, enum fact_kind kind, const void *data, size_t size,
		      size_t item_bytes);
const struct fact_store *capture_facts(const struct capture *capture);
