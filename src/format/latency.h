/* The kinds of latency, the rules that make one a stall, and a stall as a trigger names it. */
#pragma once

#include "app_layout.h"
#include "fail.h"
#include "latency_layout.h"
#include "output.h"

/* What the rows of a profile's own table stand for. */
enum key_type { KEY_PROCESS, KEY_NAME, KEY_ADDRESS };

struct kind_facts {
	const char *name;
	struct label event;
	const char *measures; /* for people */
	enum key_type key;
	const char *key_title;
	bool of_machine; /* it is no task's doing, or no task's alone, so the scope does not limit
			    it */
	bool has_processes;
};

const struct kind_facts *kind_facts(enum latency_kind kind);
/* Reads the name of a kind that has a profile. */
int kind_parse(const char *text, size_t length, enum latency_kind *ret, struct error *err);

#define RULES_MAX 32

/* "span:request=50ms" */
struct slow_rule {
	enum latency_kind kind;
	char name[APP_NAME_MAX_BYTES + 1]; /* empty for any */
	uint64_t ns;
};

struct slow_rules {
	struct slow_rule items[RULES_MAX];
	size_t count;
};

/* Replaces an earlier rule for the same kind and name. */
int slow_rules_add(struct slow_rules *rules, const char *text, struct error *err);
/* That of the rule for this name, else that of the rule for any name, else UINT64_MAX. */
uint64_t slow_threshold(const struct slow_rules *rules, enum latency_kind kind, const char *name);
/* The least threshold among these kinds, or UINT64_MAX. */
uint64_t slow_least(const struct slow_rules *rules, unsigned kinds_wanted);

/* One thing that took too long. Ids may be ID_UNKNOWN. */
struct stall {
	enum latency_kind kind;
	uint32_t pid, tid;
	uint64_t start_ns, duration_ns;
	bool is_open; /* it had not ended, so it lasted at least that long */
	char name[APP_NAME_MAX_BYTES + 1];
	bool is_async; /* a span of no one thread; the tid is that which ended it */
};
