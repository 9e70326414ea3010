/* Reads SDT markers' operands, which are in AT&T syntax. */
#include "cleanup.h"
#include "x86_64.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define SYMBOL_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."

struct named_register {
	const char *name; /* ftrace's; NULL if it is none of those */
	unsigned bytes;
	bool is_second_byte;
};

static struct named_register find_register(const char *text, size_t length)
{
	for (size_t i = 0; i < arch_x86_64.register_count; i++) {
		const char *name = arch_x86_64.register_names[i];
		bool is_numbered = *name == 'r', has_halves = name[1] == 'x';
		char spellings[5][8] = {""};
		snprintf(spellings[0], sizeof(*spellings),
			 has_halves    ? "%%%.1sl"
			 : is_numbered ? "%%%sb"
				       : "%%%sl",
			 name);
		snprintf(spellings[1], sizeof(*spellings), is_numbered ? "%%%sw" : "%%%s", name);
		snprintf(spellings[2], sizeof(*spellings), is_numbered ? "%%%sd" : "%%e%s", name);
		snprintf(spellings[3], sizeof(*spellings), is_numbered ? "%%%s" : "%%r%s", name);
		if (has_halves)
			snprintf(spellings[4], sizeof(*spellings), "%%%.1sh", name);
		for (unsigned way = 0; length && way < ARRAY_SIZE(spellings); way++)
			if (strlen(spellings[way]) == length &&
			    strncmp(text, spellings[way], length) == 0)
				return (struct named_register){.name = name,
							       .bytes = 1U << way % 4,
							       .is_second_byte = way == 4};
	}
	return (struct named_register){0};
}

/* Numbers and at most one symbol, added up. Returns where it ends, or NULL. */
static const char *read_displacement(const char *text, const struct sdt_symbols *symbols,
				     uint64_t *sum, bool *has_symbol)
{
	while (*text && *text != '(') {
		bool is_negative = *text == '-';
		text += is_negative || *text == '+';
		size_t length = strspn(text, SYMBOL_LETTERS);
		char *end = (char *)text + length;
		uint64_t term = 0;
		if (isdigit((unsigned char)*text))
			term = strtoull(text, &end, 0);
		else if (is_negative || *has_symbol || !length ||
			 !(*has_symbol = symbols->find(symbols->context, text, length, &term)))
			return NULL;
		if (end != text + length)
			return NULL;
		*sum += is_negative ? -term : term;
		text = end;
	}
	return text;
}

static bool translate_memory(const char *text, const struct sdt_symbols *symbols, char *place,
			     size_t size)
{
	uint64_t sum = 0;
	bool has_symbol = false;
	text = read_displacement(text, symbols, &sum, &has_symbol);
	if (text && has_symbol && (!*text || strcmp(text, "(%rip)") == 0))
		return snprintf(place, size, "@+%#" PRIx64, sum) > 0;
	if (!text || has_symbol || *text != '(' || text[strlen(text) - 1] != ')')
		return false;
	/* An operand with an index matches no register here, rightly: ftrace cannot add two. */
	struct named_register base = find_register(text + 1, strlen(text) - 2);
	return base.bytes == sizeof(uint64_t) &&
	       snprintf(place, size, "%+" PRId64 "(%%%s)", (int64_t)sum, base.name) > 0;
}

bool x86_64_translate_operand(const char *operand, const struct sdt_symbols *symbols,
			      struct sdt_fetch *ret)
{
	struct sdt_operand parts;
	if (!sdt_operand_split(operand, &parts))
		return false;
	struct named_register whole = find_register(parts.text, strlen(parts.text));
	if (whole.is_second_byte)
		return parts.bytes == 1 && !parts.is_signed &&
		       snprintf(ret->text, sizeof(ret->text), "%%%s:b8@8/16", whole.name) > 0;
	if (whole.name) {
		snprintf(parts.place, sizeof(parts.place), "%%%s", whole.name);
		parts.bytes = LESSER(parts.bytes, whole.bytes);
	} else if (*parts.text == '$' ? !sdt_operand_take_constant(&parts, parts.text + 1)
				      : !translate_memory(parts.text, symbols, parts.place,
							  sizeof(parts.place))) {
		return false;
	}
	*ret = sdt_operand_fetch(&parts);
	return true;
}
