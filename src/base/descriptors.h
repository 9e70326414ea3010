/*
 * The limit on open files. Libraries and searches often take a failed open() for a thing that is
 * missing, so a shortage has to be found before they run.
 */
#pragma once

#include "fail.h"

#include <stdbool.h>

/*
 * Raises the soft limit to the hard one, which programs that we start later inherit. Fails unless
 * that leaves enough for any command; one that records kernel events checks again, for more.
 */
int descriptors_prepare(struct error *err);
/* Fails with -EMFILE or -ENFILE unless so many more can be opened now. */
int descriptors_require(unsigned count, struct error *err);

static inline bool is_descriptor_shortage(int negative_code)
{
	return negative_code == -EMFILE || negative_code == -ENFILE;
}
