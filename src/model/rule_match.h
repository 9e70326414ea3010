/* What a rule of --slow covers. BPF programs, the watchers and `explain` all ask rule_applies(). */
#pragma once

#include "kind_traits.h"

#define RULES_MAX 32
#define COMM_BYTES 16
#define RULE_NAME_BYTES 136
/* Under `auto`, nothing shorter is a stall. */
#define AUTO_LEAST_NS 100000000ULL

/* "span:request=50ms" */
struct slow_rule {
	enum latency_kind kind;
	__u32 is_auto; /* then `ns` is the least, and what is usual for a service may raise it */
	__u64 ns;
	/* The kernel function of that name, for those who know an address and not its name. */
	__u64 function_start, function_end;
	char name[RULE_NAME_BYTES]; /* padded with zeros, and empty for any */
};

struct slow_rules {
	struct slow_rule items[RULES_MAX];
	__u64 count;
};

/* An occurrence, as rules see it. Each name is aligned to 8 bytes, and padded with zeros. */
struct rule_subject {
	enum latency_kind kind;
	const char *name; /* its own, or that of the function at its address */
	__u32 name_bytes;
	const char *thread, *process; /* of COMM_BYTES */
	__u64 address;
};

/* The kernel cuts a name to one byte less than its room, so no more than that is compared. */
static inline int names_agree(const char *typed, const char *known, unsigned room_bytes)
{
	typedef __u64 __attribute__((may_alias)) word;
	unsigned last = room_bytes / 8 - 1;
	__u64 difference = (((const word *)typed)[last] ^ ((const word *)known)[last]) << 8;
	for (unsigned i = 0; i < last; i++)
		difference |= ((const word *)typed)[i] ^ ((const word *)known)[i];
	return !difference;
}

/* Of several that apply, the first with a name holds, and else the one without. */
static inline __attribute__((always_inline)) int rule_applies(const struct slow_rule *rule,
							      const struct rule_subject *subject)
{
	if (rule->kind != subject->kind || !rule->name[0])
		return rule->kind == subject->kind;
	if (kind_is(rule->kind, KIND_NAMES_TASK) &&
	    (names_agree(rule->name, subject->thread, COMM_BYTES) ||
	     names_agree(rule->name, subject->process, COMM_BYTES)))
		return 1;
	if (subject->address - rule->function_start < rule->function_end - rule->function_start)
		return 1;
	return kind_is(rule->kind, KIND_NAMES_ITSELF | KIND_NAMES_FUNCTION) &&
	       names_agree(rule->name, subject->name, subject->name_bytes);
}
