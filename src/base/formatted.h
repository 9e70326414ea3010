/* printf() for a path or a message that is needed only as an argument. */
#pragma once

#include <limits.h>

struct formatted {
	char text[PATH_MAX];
};

/* Longer text is cut. `formatted(...).text` lasts until the end of its statement. */
struct formatted formatted(const char *format, ...) __attribute__((format(printf, 1, 2)));
