#include "fetch_plan.h"

#include "cleanup.h"
#include "host_kernel.h"

#include <stdio.h>

#define TEXT_MAX_BYTES 256

static bool skip(const char **at, const char *prefix)
{
	bool has_it = strncmp(*at, prefix, strlen(prefix)) == 0;
	*at += has_it ? strlen(prefix) : 0;
	return has_it;
}

static bool take_number(const char **at, uint64_t *ret)
{
	char *end;
	*ret = strtoull(*at, &end, 0);
	bool has_any = end != *at;
	*at = end;
	return has_any;
}

static bool add_step(struct fetch *fetch, uint64_t offset)
{
	if (fetch->depth == FETCH_DEPTH_MAX)
		return false;
	fetch->offsets[fetch->depth++] = (int64_t)offset;
	return true;
}

static bool take_register(const char **at, struct fetch *fetch)
{
	static const char *const names[] = SAVED_REGISTER_NAMES;
	size_t length = strcspn(*at, ")");
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (strlen(names[i]) == length && skip(at, names[i])) {
			fetch->register_index = (uint8_t)i;
			return true;
		}
	}
	return false;
}

/* What stands innermost: a register, a constant, or a word on the stack or at an address. */
static bool take_base(const char **at, uint64_t offset, struct fetch *fetch)
{
	uint64_t number;
	if (skip(at, "%"))
		return take_register(at, fetch);
	if (skip(at, "\\")) {
		bool is_number = take_number(at, &number);
		fetch->constant = number;
		return is_number;
	}
	if (skip(at, "$retval")) {
		fetch->register_index = REGISTER_RESULT;
		return true;
	}
	if (skip(at, "$stack")) {
		fetch->register_index = REGISTER_SP;
		return !take_number(at, &number) || add_step(fetch, number * sizeof(uint64_t));
	}
	if (skip(at, "@+")) {
		fetch->register_index = REGISTER_IP;
		fetch->constant = -offset;
	} else if (!skip(at, "@")) {
		return false;
	}
	return take_number(at, &number) && add_step(fetch, number);
}

/* "+8(-16(%sp))" */
static bool parse_fetch(const char *at, uint64_t offset, struct fetch *fetch)
{
	uint64_t offsets[FETCH_DEPTH_MAX];
	size_t count = 0;
	for (; *at == '+' || *at == '-'; count++) {
		bool is_negative = *at++ == '-';
		skip(&at, "u");
		if (count == ARRAY_SIZE(offsets) || !take_number(&at, &offsets[count]) ||
		    !skip(&at, "("))
			return false;
		offsets[count] = is_negative ? -offsets[count] : offsets[count];
	}
	if (!take_base(&at, offset, fetch))
		return false;
	while (count)
		if (!skip(&at, ")") || !add_step(fetch, offsets[--count]))
			return false;
	return !*at;
}

/* "s32", "string", or a bit field like "b3@5/32" */
static bool parse_type(const char *at, struct fetch_plan *plan)
{
	uint64_t width = 64, bits = 0, first_bit = 0;
	if (skip(&at, "string") || skip(&at, "ustring"))
		return !*at && plan->fetch.depth;
	if (skip(&at, "char"))
		width = 8;
	else if (skip(&at, "b") ? !take_number(&at, &bits) || !bits || !skip(&at, "@") ||
					  !take_number(&at, &first_bit) || !skip(&at, "/") ||
					  !take_number(&at, &width)
				: *at && (!strchr("sux", *at++) || !take_number(&at, &width)))
		return false;
	plan->fetch.bytes = (uint8_t)(width / 8);
	plan->bits = (uint8_t)bits;
	plan->first_bit = (uint8_t)first_bit;
	return !*at && width >= 8 && width <= 64 && __builtin_popcountll(width) == 1 &&
	       bits <= width && first_bit <= width - bits;
}

bool fetch_plan_make(const struct fetched *argument, uint64_t offset, struct fetch_plan *ret)
{
	char fetch[TEXT_MAX_BYTES], type[TEXT_MAX_BYTES];
	if (argument->fetch.length >= sizeof(fetch) || argument->type.length >= sizeof(type))
		return false;
	snprintf(fetch, sizeof(fetch), "%.*s", (int)argument->fetch.length, argument->fetch.text);
	snprintf(type, sizeof(type), "%.*s", (int)argument->type.length, argument->type.text);
	struct fetch_plan plan = {.fetch.register_index = FETCH_NO_REGISTER,
				  .is_comm = strcasecmp(fetch, "$comm") == 0};
	if (!plan.is_comm && (!parse_fetch(fetch, offset, &plan.fetch) || !parse_type(type, &plan)))
		return false;
	*ret = plan;
	return true;
}

uint64_t fetch_plan_value(const struct fetch_plan *plan, uint64_t word)
{
	return plan->bits ? word >> plan->first_bit & (UINT64_MAX >> (64 - plan->bits)) : word;
}
