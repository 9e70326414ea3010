#include "kinds.h"

#include "cleanup.h"
#include "units.h"

static const struct kind_facts kinds[LATENCY_KIND_END + 1] = {
#define KIND(constant, number, own_name, traits, ...)            \
	[constant] = {.name = (own_name),                        \
		      .event = LABEL("latency:" own_name),       \
		      .has_profile = (traits)&KIND_HAS_PROFILE,  \
		      .of_machine = (traits)&KIND_OF_MACHINE,    \
		      .has_processes = (traits)&KIND_BY_PROCESS, \
		      __VA_ARGS__},
#include "kind_rows.h"
	[LATENCY_KIND_END] = {.name = "unknown"},
};

const struct kind_facts *kind_facts(unsigned kind)
{
	return &kinds[LESSER(kind, LATENCY_KIND_END)];
}

unsigned kinds_with(enum kind_trait trait)
{
	unsigned found = 0;
	for (unsigned kind = 0; kind < LATENCY_KIND_END; kind++)
		found |= kind_is(kind, trait) ? KIND_BIT(kind) : 0;
	return found;
}

int kind_parse(const char *text, size_t length, enum latency_kind *ret, struct error *err)
{
	text_trim(&text, &length);
	struct error known = {""};
	each_profiled_kind(kind) {
		if (strlen(kinds[kind].name) == length &&
		    strncasecmp(text, kinds[kind].name, length) == 0) {
			*ret = kind;
			return 0;
		}
		error_set(&known, "%s%s%s", known.message, kind ? ", " : "", kinds[kind].name);
	}
	return fail(err, -EINVAL, "no kind is called '%.*s'; there are %s", (int)LESSER(length, 64),
		    text, known.message);
}
