/* Gets snapshots written, hooks run and old files rotated, all in workers. */
#pragma once

#include "recorder_parts.h"
#include "review_plan.h"

#define REASON_MAX_BYTES 1024

/* Checks the folder at once, so that no later snapshot is lost to a typo. */
int saver_new(const struct recorder_parts *parts, struct saver **ret, struct error *err);
/* Drops what waits. Workers that are under way finish on their own. */
void saver_free(struct saver *saver);
/* Call when the config's rotation has changed. */
int saver_apply_rotation(struct saver *saver, struct error *err);

struct save_request {
	const char *trigger;
	char reason[REASON_MAX_BYTES + 1];
	bool is_last;
	bool is_trial;	    /* see review_plan.h */
	bool by_other_user; /* then it counts towards that user's share of the store */
	uint32_t uid;
	bool has_stall, has_inner_tid;
	struct stall stall;
	uint64_t triggers_suppressed;
	struct boot_copy *boot; /* if set, the boot's events are saved instead of the rings */
};

/* Takes over `client_fd`, which may be negative, and answers it when the file is complete. */
void saver_save(struct saver *saver, const struct save_request *wanted, int client_fd);
/* Announces a snapshot that a recovery has written, runs the hook for it, and rotates. */
void saver_adopt(struct saver *saver, const struct bytes *result);

/* Triggers add to it, and the next snapshot that begins takes their stalls out. */
struct review_plan *saver_review_plan(struct saver *saver);
/* Appends the totals of the stalls, as new_verdicts_describe() does. */
void saver_describe_stalls(const struct saver *saver, struct bytes *pairs);

/* It is called when a snapshot shows that this user's trigger was no stall. */
typedef void (*false_alarm_callback)(struct triggers *triggers, uint32_t uid);
void saver_on_false_alarm(struct saver *saver, false_alarm_callback callback);

struct saver_figures {
	uint64_t saved, failed, pending;
	uint64_t triggers_suppressed; /* as of the latest request */
	enum boot_progress { BOOT_UNSAVED, BOOT_PENDING, BOOT_SAVED } boot;
	uint64_t hooks_failed, hooks_pending, rotations_pending;
	const struct bytes *final_result; /* of the last snapshot; empty until then */
	const char *dir;
	const char *last_path, *last_error; /* borrowed; NULL if there has been none */
};
struct saver_figures saver_figures(const struct saver *saver);
