#include "rules.h"

#include "units.h"
#include "vec.h"

#include <ctype.h>

#define THRESHOLD_MIN_NS NS_PER_US
#define THRESHOLD_MAX_NS (86400 * NS_PER_S)

_Static_assert(APP_NAME_MAX_BYTES < RULE_NAME_BYTES, "a rule can name any span");

static bool is_word(const char *text, const char *word)
{
	size_t length = strlen(text);
	text_trim(&text, &length);
	return length == strlen(word) && strncasecmp(text, word, length) == 0;
}

static int parse_rule(const char *text, struct slow_rule *rule, struct error *err)
{
	/* A name may hold both : and =. */
	const char *equals = strrchr(text, '=');
	if (!equals)
		return fail(
			err, -EINVAL,
			"'%.64s' has no time; write it like runq=20ms, span:request=50ms or request=auto",
			text);
	const char *colon = memchr(text, ':', (size_t)(equals - text));
	int r = kind_parse(text, (size_t)((colon ? colon : equals) - text), &rule->kind, err);
	uint64_t ns = AUTO_LEAST_NS;
	rule->is_auto = is_word(equals + 1, "auto");
	if (r == 0 && rule->is_auto && !kind_is(rule->kind, KIND_HAS_SERVICES))
		return fail(err, -EINVAL,
			    "only request and loop can be auto; give %s a time, like 100ms",
			    kind_facts(rule->kind)->name);
	if (r == 0 && !rule->is_auto)
		r = parse_duration(equals + 1, &ns, err);
	if (r < 0)
		return r;
	rule->ns = ns;
	if (rule->ns < THRESHOLD_MIN_NS || rule->ns > THRESHOLD_MAX_NS)
		return fail(err, -ERANGE, "the time must be between 1us and a day");
	if (!colon)
		return 0;
	const char *name = colon + 1;
	size_t length = (size_t)(equals - name);
	text_trim(&name, &length);
	if (!length || length > APP_NAME_MAX_BYTES)
		return fail(err, -EINVAL, "the name must have 1 to %d bytes", APP_NAME_MAX_BYTES);
	/* The rule keeps the name as the kernel spells it. */
	const struct kind_facts *facts = kind_facts(rule->kind);
	size_t skipped = facts->optional_prefix ? strlen(facts->optional_prefix) : 0;
	if (skipped && length > skipped && strncmp(name, facts->optional_prefix, skipped) == 0) {
		name += skipped;
		length -= skipped;
	}
	for (size_t i = 0; i < length; i++)
		rule->name[i] = (char)(facts->has_upper_case_names ? toupper((unsigned char)name[i])
								   : name[i]);
	return 0;
}

int slow_rules_add(struct slow_rules *rules, const char *text, struct error *err)
{
	if (is_word(text, "none")) {
		*rules = (struct slow_rules){0};
		return 0;
	}
	struct slow_rule rule = {0};
	int r = parse_rule(text, &rule, err);
	if (r < 0)
		return r;
	size_t at = 0;
	while (at < rules->count && (rules->items[at].kind != rule.kind ||
				     strcmp(rules->items[at].name, rule.name) != 0))
		at++;
	if (at == RULES_MAX)
		return fail(err, -E2BIG, "at most %d can be given", RULES_MAX);
	rules->items[at] = rule;
	rules->count += at == rules->count;
	return 0;
}

const struct slow_rule *slow_rule_for(const struct slow_rules *rules,
				      const struct slow_query *query)
{
	_Alignas(8) char name[RULE_NAME_BYTES] = "", thread[COMM_BYTES] = "",
			 process[COMM_BYTES] = "";
	strncpy(name, query->name ?: "", sizeof(name) - 1);
	strncpy(thread, query->thread ?: "", sizeof(thread) - 1);
	strncpy(process, query->process ?: "", sizeof(process) - 1);
	bool is_long = kind_is(query->kind, KIND_HAS_LONG_NAMES | KIND_NAMES_FUNCTION);
	struct rule_subject subject = {.kind = query->kind,
				       .name = name,
				       .name_bytes = is_long ? sizeof(name) : OCCURRENCE_NAME_BYTES,
				       .thread = thread,
				       .process = process,
				       .address = query->address};
	const struct slow_rule *for_any = NULL;
	vec_each(rule, rules) {
		if (!rule_applies(rule, &subject))
			continue;
		if (*rule->name)
			return rule;
		for_any = rule;
	}
	return for_any;
}

uint64_t slow_threshold_of(const struct slow_rules *rules, const struct slow_query *query)
{
	const struct slow_rule *rule = slow_rule_for(rules, query);
	return rule ? rule->ns : UINT64_MAX;
}

uint64_t slow_least(const struct slow_rules *rules, unsigned kinds_wanted)
{
	uint64_t least_ns = UINT64_MAX;
	for (size_t i = 0; i < rules->count; i++)
		if (kinds_wanted & KIND_BIT(rules->items[i].kind))
			least_ns = LESSER(least_ns, rules->items[i].ns);
	return least_ns;
}
