/* The rules of --slow, which make an occurrence a stall. */
#pragma once

#include "kinds.h"
#include "rule_match.h"

/* Replaces an earlier rule for the same kind and name. "none" removes all earlier ones. */
int slow_rules_add(struct slow_rules *rules, const char *text, struct error *err);

/* What is known of an occurrence. Any name may be NULL. */
struct slow_query {
	enum latency_kind kind;
	const char *name; /* its own, or that of the function at its address */
	const char *thread, *process;
	uint64_t address;
};

/* The rule that holds for it, or NULL. */
const struct slow_rule *slow_rule_for(const struct slow_rules *rules,
				      const struct slow_query *query);
/* That of the rule that holds for it, or UINT64_MAX. */
uint64_t slow_threshold_of(const struct slow_rules *rules, const struct slow_query *query);

static inline uint64_t slow_threshold(const struct slow_rules *rules, enum latency_kind kind,
				      const char *name)
{
	return slow_threshold_of(rules, &(struct slow_query){.kind = kind, .name = name});
}

/* The least threshold among these kinds, or UINT64_MAX. */
uint64_t slow_least(const struct slow_rules *rules, unsigned kinds_wanted);
