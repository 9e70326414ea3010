/* Keeps the workers of watch.h running, and turns all that breaches a rule into triggers. */
#pragma once

#include "recorder_parts.h"

struct watchers;

/* They go by the rules as they are now, so start them anew after a reload. */
int watchers_start(const struct recorder_parts *parts, struct watchers **ret, struct error *err);
void watchers_free(struct watchers *watchers);
DEFINE_AUTO(struct watchers *, watchers_free)

void watchers_add_ring(struct watchers *watchers, const struct greeting *greeting);
/* Fires what the kernel has reported, without waiting for the loop. */
void watchers_catch_up(struct watchers *watchers);
