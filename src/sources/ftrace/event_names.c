#include "event_names.h"

#include "cleanup.h"
#include "suggestion.h"
#include "tracefs.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#define SUGGESTIONS_MAX 4
#define PART_MAX_BYTES 192

int event_names_read(int root_fd, const char *path, struct event_names *names, struct error *err)
{
	int r = tracefs_read(root_fd, path, &names->text);
	if (r < 0)
		return fail_code(err, r, "cannot read ftrace's %s", path);
	for (char *rest = (char *)names->text.data, *line; (line = strsep(&rest, "\n"));) {
		line[strcspn(line, " \t")] = '\0';
		if (*line && *line != '#' && !vec_push(&names->all, line))
			return fail_memory(err);
	}
	return 0;
}

void event_names_clear(struct event_names *names)
{
	bytes_clear(&names->text);
	vec_clear(&names->all);
}

struct halves {
	char system[PART_MAX_BYTES];
	const char *rest;
	bool has_colon;
};

static struct halves split(const char *name)
{
	struct halves halves;
	size_t length = strcspn(name, ":");
	snprintf(halves.system, sizeof(halves.system), "%.*s", (int)length, name);
	halves.has_colon = name[length];
	halves.rest = halves.has_colon ? name + length + 1 : name;
	return halves;
}

static bool part_matches(const char *pattern, const char *part)
{
	return !*pattern || fnmatch(pattern, part, FNM_CASEFOLD) == 0;
}

bool event_pattern_matches(const char *pattern, const char *name)
{
	struct halves wanted = split(pattern), have = split(name);
	bool by_system = part_matches(wanted.system, have.system),
	     by_rest = part_matches(wanted.rest, have.rest);
	return wanted.has_colon ? by_system && by_rest : by_system || by_rest;
}

struct candidate {
	char name[PART_MAX_BYTES];
	size_t distance;
};

static struct candidate rate_name(const char *pattern, const char *name)
{
	struct halves wanted = split(pattern), have = split(name);
	struct suggestion system = {wanted.system}, rest = {wanted.rest};
	suggestion_consider(&system, have.system);
	suggestion_consider(&rest, have.rest);
	/* "sched_switch" is known as "switch". */
	size_t length = strlen(have.system);
	if (strncmp(have.rest, have.system, length) == 0 && have.rest[length] == '_')
		suggestion_consider(&rest, have.rest + length + 1);
	struct candidate candidate = {.distance = SIZE_MAX};
	bool is_whole_system = !wanted.has_colon || !*wanted.rest || strcmp(wanted.rest, "*") == 0;
	if (is_whole_system && have.has_colon && system.best &&
	    (!rest.best || system.distance <= rest.distance)) {
		snprintf(candidate.name, sizeof(candidate.name), "%s:*", have.system);
		candidate.distance = system.distance;
	} else if (rest.best) {
		snprintf(candidate.name, sizeof(candidate.name), "%s", name);
		candidate.distance = rest.distance + (!wanted.has_colon ? 0
						      : system.best	? system.distance
									: 3);
	}
	return candidate;
}

int event_names_suggest(const struct event_names *names, const char *noun, const char *pattern,
			struct error *err)
{
	struct candidate best[SUGGESTIONS_MAX + 1];
	size_t count = 0;
	vec_each(name, &names->all) {
		struct candidate candidate = rate_name(pattern, *name);
		bool is_new = candidate.distance != SIZE_MAX;
		for (size_t i = 0; i < count; i++)
			is_new &= strcmp(best[i].name, candidate.name) != 0;
		if (!is_new)
			continue;
		size_t at = count;
		for (; at && best[at - 1].distance > candidate.distance; at--)
			best[at] = best[at - 1];
		best[at] = candidate;
		count = LESSER(count + 1, SUGGESTIONS_MAX);
	}
	/* One that is far behind the nearest is only noise. */
	while (count && best[count - 1].distance > best->distance + 2)
		count--;
	struct error text;
	error_set(&text, "no %s %s '%s'", noun, has_wildcard(pattern) ? "matches" : "is called",
		  pattern);
	for (size_t i = 0; i < count; i++)
		error_set(&text, "%s%s%s", text.message,
			  !i		   ? "; did you mean "
			  : i + 1 == count ? " or "
					   : ", ",
			  best[i].name);
	return fail(err, -ENOENT, "%s%s", text.message, count ? "?" : "");
}
