/* The names that ftrace and perf allow. */
#pragma once

#include "build.h"

#define PROBE_NAME_BYTES 64
#define KERNEL_GROUP "probe"
#define SDT_GROUP_PREFIX "sdt_"
#define RETURN_SUFFIX "__return"
#define IDENTIFIER_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

struct probe_name {
	char text[PROBE_NAME_BYTES];
};

bool is_identifier(const char *text, size_t length);
/* Spells any name and its suffix as an identifier: "a::b" is "a__b", and a long one ends in its
 * checksum. */
struct probe_name probe_name_of(const char *name, const char *suffix);
/* The same for what a user has typed, in which wildcards stay. */
struct probe_name probe_pattern_of(const char *pattern, const char *suffix);
/* perf's: "probe" for the kernel and its modules, and like "probe_libc" for the rest. */
struct probe_name probe_group_of(const struct build *build);
