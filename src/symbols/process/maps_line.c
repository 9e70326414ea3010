#include "maps_line.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

bool maps_line_parse(char *line, struct maps_line *ret)
{
	struct maps_line parsed = {.start = strtoull(line, &line, 16)};
	if (*line != '-')
		return false;
	parsed.bytes = strtoull(line + 1, &line, 16) - parsed.start;
	if (strnlen(line, 6) < 6)
		return false;
	parsed.is_code = line[3] == 'x';
	parsed.offset = strtoull(line + 5, &line, 16);
	unsigned long major = strtoul(line, &line, 16);
	if (*line != ':')
		return false;
	parsed.device = makedev(major, strtoul(line + 1, &line, 16));
	parsed.inode = strtoull(line, &line, 10);
	line[strcspn(line, "\n")] = '\0';
	parsed.path = line + strspn(line, " ");
	*ret = parsed;
	return true;
}

bool is_anonymous_path(const char *path)
{
	return strcmp(path, "[vdso]") != 0 && (path[0] != '/' || strcmp(path, "//anon") == 0);
}
