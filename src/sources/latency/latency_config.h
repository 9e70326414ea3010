/* Which latencies a recorder measures, and which of them trigger. */
#pragma once

#include "latency_shared.h"
#include "resolve.h"
#include "rules.h"

/* "NAME=FUNCTION@BINARY" */
struct function_span {
	char name[APP_NAME_MAX_BYTES + 1], function[1024];
	const char *binary;
};

struct function_spans {
	struct function_span items[FUNCTION_SPANS_MAX];
	size_t count;
	const struct probe_options *cache;
};

/* Borrows from the text. */
int function_spans_add(struct function_spans *spans, const char *text, struct error *err);

struct latency_config {
	unsigned kinds;	      /* to measure, where the machine allows it */
	unsigned kinds_asked; /* by name, so that the lack of one is worth a notice */
	struct slow_rules rules;
	struct function_spans spans;
	bool on_crash;
	uint64_t cooldown_ns;
};
