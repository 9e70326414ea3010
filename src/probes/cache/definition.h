/* What to cache, as a user writes it: "[[GROUP:]EVENT=]PATTERN[%return] [ARGUMENT...]". */
#pragma once

#include "fail.h"
#include "probe_names.h"

#define DEFINITION_DEFAULT "* $params"
#define NAMED_ARGUMENTS_MAX 32
/* The kernel's limit. */
#define ARGUMENT_NAME_BYTES 33

/* "[NAME=]PARAMETER[->MEMBER|.MEMBER|[INDEX]]...[:TYPE]" */
struct named_argument {
	char name[ARGUMENT_NAME_BYTES], expression[256], type[8];
};

struct probe_definition {
	struct probe_name group, event; /* empty unless they are given */
	char pattern[1024];
	bool has_entry, has_return;
	bool wants_parameters, wants_result;
	struct named_argument arguments[NAMED_ARGUMENTS_MAX];
	size_t argument_count;
};

int probe_definition_parse(const char *text, struct probe_definition *ret, struct error *err);
