#include "probe_names.h"

#include <ctype.h>
#include <stdio.h>
#include <zlib.h>

#define CHECKSUM_BYTES 9

bool is_identifier(const char *text, size_t length)
{
	return length && !isdigit((unsigned char)*text) &&
	       strspn(text, IDENTIFIER_LETTERS) >= length;
}

static struct probe_name spell(const char *name, const char *suffix, const char *kept)
{
	char whole[2 * PROBE_NAME_BYTES];
	size_t length = 0, room = PROBE_NAME_BYTES - 1 - strlen(suffix);
	if (isdigit((unsigned char)*name))
		whole[length++] = '_';
	for (const char *at = name; *at && length <= room; at++) {
		if (isalnum((unsigned char)*at) || strchr(kept, *at))
			whole[length++] = *at;
		else
			length += (size_t)snprintf(whole + length, 4, *at == ':' ? "_" : "_%02x",
						   (unsigned char)*at);
	}
	struct probe_name spelled;
	if (length > room)
		snprintf(spelled.text, sizeof(spelled.text), "%.*s_%08lx%s",
			 (int)(room - CHECKSUM_BYTES), whole,
			 crc32_z(0, (const uint8_t *)name, strlen(name)), suffix);
	else
		stpcpy(mempcpy(spelled.text, whole, length), suffix);
	return spelled;
}

struct probe_name probe_name_of(const char *name, const char *suffix)
{
	return spell(name, suffix, "_");
}

struct probe_name probe_pattern_of(const char *pattern, const char *suffix)
{
	return spell(pattern, suffix, strchr(pattern, '[') ? "_*?[]!-" : "_*?");
}

struct probe_name probe_group_of(const struct build *build)
{
	struct probe_name group = {KERNEL_GROUP};
	const char *base = basename(build->path);
	if (build_kind(build) == BUILD_USER)
		snprintf(group.text, sizeof(group.text), KERNEL_GROUP "_%.*s",
			 (int)strspn(base, IDENTIFIER_LETTERS), base);
	return group;
}
