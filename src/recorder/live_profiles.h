/* Answers `lookback top`, from workers. The answer carries a snapshot without history, in memory.
 */
#pragma once

#include "capture.h"
#include "job_queue.h"
#include "programs.h"

struct live_profiles {
	struct capture *capture;
	const struct programs *programs;
	struct job_queue jobs;
};

/* Borrows its arguments until job_queue_clear() has been called on the jobs. */
void live_profiles_init(struct live_profiles *live, struct loop *loop, struct capture *capture,
			const struct programs *programs);
/* Both take over `client_fd`. */
void live_profiles_send(struct live_profiles *live, int client_fd);
void live_profiles_reset(struct live_profiles *live, int client_fd);
