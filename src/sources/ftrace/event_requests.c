#include "event_requests.h"

#include "cleanup.h"
#include "formatted.h"
#include "suggestion.h"
#include "trace_layout.h"
#include "units.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#define SPACES " \t\r\n"
/* The kernel takes less than a page. */
#define FILTER_MAX_BYTES 4000

enum setting { SET_MODE, SET_STACK, SET_RATE, SET_PERIOD };

static const struct {
	const char *name;
	enum setting setting;
	bool value;
} terms[] = {
	{.name = "snapshot", .setting = SET_MODE},
	{.name = "overwrite", .setting = SET_MODE},
	{.name = "stream", .setting = SET_MODE, .value = true},
	{.name = "no-overwrite", .setting = SET_MODE, .value = true},
	{.name = "stack", .setting = SET_STACK, .value = true},
	{.name = "stacks", .setting = SET_STACK, .value = true},
	{.name = "call-graph=fp", .setting = SET_STACK, .value = true},
	{.name = "call-graph=no", .setting = SET_STACK},
	{.name = "freq=", .setting = SET_RATE},
	{.name = "period=", .setting = SET_PERIOD},
};

/* Copies up to one of the stops, without spaces. Returns where it stopped, or NULL if too long. */
static const char *take_word(const char *text, const char *stops, char *word, size_t size)
{
	size_t length = 0;
	for (text += strspn(text, SPACES); *text && !strchr(stops, *text); text++) {
		if (length + 1 == size)
			return NULL;
		word[length++] = *text;
	}
	while (length && strchr(SPACES, word[length - 1]))
		length--;
	word[length] = '\0';
	return text;
}

static int set_number(struct event_request *request, enum setting setting, const char *value,
		      struct error *err)
{
	uint64_t *number = setting == SET_RATE ? &request->hz : &request->period;
	int r = (setting == SET_RATE ? parse_rate : parse_count)(value, number, err);
	if (r == 0 && (!*number || *number > INT64_MAX))
		return fail(err, -ERANGE, "%s is out of range for %s", value, request->pattern);
	return r == 0 && request->hz && request->period
		       ? fail(err, -EINVAL, "freq= contradicts period=")
		       : r;
}

static int apply_term(struct event_request *request, const char *term, bool *has_mode,
		      struct error *err)
{
	struct suggestion suggestion = {term};
	for (size_t i = 0; i < ARRAY_SIZE(terms); i++) {
		size_t length = strlen(terms[i].name);
		suggestion_consider(&suggestion, terms[i].name);
		if (strncasecmp(term, terms[i].name, length) != 0 ||
		    (terms[i].setting < SET_RATE && term[length]))
			continue;
		if (terms[i].setting >= SET_RATE)
			return set_number(request, terms[i].setting, term + length, err);
		if (terms[i].setting == SET_MODE && *has_mode && request->streams != terms[i].value)
			return fail(err, -EINVAL,
				    "%s cannot have both modes; /stream/ keeps it in snapshots too",
				    request->pattern);
		*has_mode |= terms[i].setting == SET_MODE;
		*(terms[i].setting == SET_MODE ? &request->streams : &request->with_stack) =
			terms[i].value;
		return 0;
	}
	if (suggestion.best)
		return fail(err, -EINVAL, "unknown term /%s/; did you mean /%s/?", term,
			    suggestion.best);
	return fail(
		err, -EINVAL,
		"unknown term /%s/; write SYSTEM:NAME, and then /snapshot/, /stream/ or /stack/",
		term);
}

/* From the first slash on. The last one may be left out, or stand between terms. */
static int take_terms(const char **text, struct event_request *request, struct error *err)
{
	bool has_mode = false;
	for (const char *at = *text;;) {
		char term[64];
		at = take_word(at + 1, ",/", term, sizeof(term));
		if (!at)
			return fail(err, -EINVAL, "a term of %s is too long", request->pattern);
		int r = *term ? apply_term(request, term, &has_mode, err) : 0;
		*text = *at == '/' ? at + 1 + strspn(at + 1, SPACES) : at;
		if (r < 0 || !*at || (*at == '/' && (!**text || **text == ',')))
			return r;
	}
}

/* A slash may begin the terms and a name may hold a comma, so existing files decide the end. */
static size_t path_length(const char *text)
{
	for (size_t length = 0; text[length] && length < PATH_MAX;) {
		length += 1 + strcspn(text + length + 1, ",/");
		struct stat status;
		bool exists = stat(formatted("%.*s", (int)length, text).text, &status) == 0;
		if (exists && !S_ISDIR(status.st_mode))
			return length;
		if (!exists && text[length] == '/')
			break;
	}
	/* A bare name is searched for. */
	size_t length = strcspn(text, ",/");
	if (!length || access(formatted("%.*s", (int)length, text).text, F_OK) == 0)
		length = strcspn(text, ",");
	while (length && strchr(SPACES, text[length - 1]))
		length--;
	return length;
}

static int take_binary(const char **text, struct event_request *request, struct error *err)
{
	request->binary = *text + 1;
	request->binary_bytes = path_length(request->binary);
	*text = request->binary + request->binary_bytes;
	if (!request->binary_bytes ||
	    strncasecmp(request->pattern, PROBE_PREFIX, strlen(PROBE_PREFIX)) != 0)
		return fail(err, -EINVAL, "write a program's probe as probe:NAME@BINARY");
	return 0;
}

int event_requests_add(struct event_requests *requests, const char *text, bool triggers,
		       struct error *err)
{
	requests->latest = requests->all.count;
	do {
		struct event_request request = {.triggers = triggers};
		text = take_word(text, ",/@" SPACES, request.pattern, sizeof(request.pattern));
		if (!text)
			return fail(err, -EINVAL, "an event's name has more than %zu bytes",
				    sizeof(request.pattern) - 1);
		if (!*request.pattern)
			return fail(err, -EINVAL, "an event's name is empty");
		int r = *text == '@' ? take_binary(&text, &request, err) : 0;
		text += strspn(text, SPACES);
		if (r == 0 && *text == '/')
			r = take_terms(&text, &request, err);
		if (r < 0)
			return r;
		if (requests->all.count == EVENT_REQUESTS_MAX)
			return fail(err, -E2BIG, "at most %d events can be named; use wildcards",
				    EVENT_REQUESTS_MAX);
		if (!vec_push(&requests->all, request))
			return fail_memory(err);
		text += strspn(text, "," SPACES);
	} while (*text);
	return 0;
}

int event_requests_filter(struct event_requests *requests, const char *filter, struct error *err)
{
	if (requests->latest == requests->all.count)
		return fail(err, -EINVAL, "it binds to the -e before it, and there is none");
	if (requests->all.items[requests->latest].filter)
		return fail(err, -EINVAL, "%s has one already; join the two with &&",
			    requests->all.items[requests->latest].pattern);
	if (!filter[strspn(filter, SPACES)] || strlen(filter) > FILTER_MAX_BYTES)
		return fail(err, -EINVAL, "it must have 1 to %d bytes", FILTER_MAX_BYTES);
	for (size_t i = requests->latest; i < requests->all.count; i++)
		requests->all.items[i].filter = filter;
	return 0;
}
