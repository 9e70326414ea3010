/* Keeps the name that is nearest to what was typed, if any is near. */
#pragma once

#include <stddef.h>

struct suggestion {
	const char *typed, *best;
	size_t distance;
};

/* Borrows the name, if it is the best so far. */
void suggestion_consider(struct suggestion *suggestion, const char *name);
