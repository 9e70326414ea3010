/* One line of /proc/PID/maps. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct maps_line {
	uint64_t start, bytes, offset;
	uint64_t device, inode;
	const char *path; /* within the line */
	bool is_code;
};

/* Like "55d0-55e0 r-xp 00002000 fe:00 1234   /usr/bin/cat". It cuts the newline off. */
bool maps_line_parse(char *line, struct maps_line *ret);
/* Whether a mapping under this name has no file to be read, as a JIT's code has none. */
bool is_anonymous_path(const char *path);
