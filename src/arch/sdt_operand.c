#include "sdt_operand.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool sdt_operand_split(const char *operand, struct sdt_operand *ret)
{
	char *text = (char *)operand;
	/* The oldest markers give no size. A float's is followed by an f. */
	long size = strchr(operand, '@') ? strtol(operand, &text, 10) : (long)sizeof(uint64_t);
	if ((text != operand && *text++ != '@') || size < -8 || size > 8 ||
	    __builtin_popcountl((unsigned long)labs(size)) != 1)
		return false;
	*ret = (struct sdt_operand){
		.text = text, .bytes = (unsigned)labs(size), .is_signed = size < 0};
	return true;
}

bool sdt_operand_take_constant(struct sdt_operand *operand, const char *text)
{
	char *end;
	uint64_t value = strtoull(text, &end, 0);
	snprintf(operand->place, sizeof(operand->place), "\\%" PRId64, (int64_t)value);
	return end != text && !*end;
}

struct sdt_fetch sdt_operand_fetch(const struct sdt_operand *operand)
{
	struct sdt_fetch fetch;
	snprintf(fetch.text, sizeof(fetch.text), "%s:%c%u", operand->place,
		 operand->is_signed ? 's' : 'u', 8 * operand->bytes);
	return fetch;
}
