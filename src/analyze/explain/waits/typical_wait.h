/* Adds a share's many waits up by where they were, to find one that can stand for them all. */
#pragma once

#include "attribution.h"
#include "code_site.h"

struct code_site site_of_wait(const struct evidence *evidence, uint32_t tid,
			      const struct segment *wait);
/*
 * One in the function in which most of the share's time is known to have gone, or else NULL. It may
 * lie in `room`.
 */
const struct segment *typical_wait(const struct evidence *evidence, uint32_t tid,
				   const struct share *share, struct segment *room);
