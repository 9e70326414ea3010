/* Keeps the workers of watch.h running, and turns all that breaches a rule into triggers. */
#pragma once

#include "capture.h"
#include "programs.h"
#include "triggers.h"

struct watchers_setup {
	struct loop *loop;
	const struct slow_rules *rules;
	struct capture *capture;
	const struct programs *programs;
	struct triggers *triggers;
	uint64_t quiet_ns; /* as in struct watch */
};

struct watchers;

/* Borrows all that the setup names. */
int watchers_start(const struct watchers_setup *setup, struct watchers **ret, struct error *err);
void watchers_free(struct watchers *watchers);
DEFINE_AUTO(struct watchers *, watchers_free)

void watchers_add_ring(struct watchers *watchers, const struct greeting *greeting);
/* Fires what the kernel has reported, without waiting for the loop. */
void watchers_catch_up(struct watchers *watchers);
