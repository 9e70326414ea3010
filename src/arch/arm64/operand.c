/* Reads SDT markers' operands: "x0", "5", "[x1]" or "[sp,12]". */
#include "arm64.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Advances past a register, and returns ftrace's name for it. Else NULL. */
static const char *take_register(const char **text)
{
	if (strncmp(*text, "sp", 2) == 0) {
		*text += 2;
		return arch_arm64.register_names[ARM64_STACK];
	}
	if ((**text != 'x' && **text != 'w') || !isdigit((unsigned char)(*text)[1]))
		return NULL;
	unsigned long number = strtoul(*text + 1, (char **)text, 10);
	return number < ARM64_STACK ? arch_arm64.register_names[number] : NULL;
}

/* An index in a register, or a part of a symbol's address, is refused: ftrace cannot add those. */
static bool translate_memory(const char *text, char *place, size_t size)
{
	const char *base = *text == 'w' ? NULL : take_register(&text);
	int64_t offset = 0;
	if (base && *text == ',') {
		const char *number = text + 1 + (text[1] == '#');
		offset = strtoll(number, (char **)&text, 0);
		if (text == number)
			return false;
	}
	return base && strcmp(text, "]") == 0 &&
	       snprintf(place, size, "%+" PRId64 "(%%%s)", offset, base) > 0;
}

bool arm64_translate_operand(const char *operand, const struct sdt_symbols *symbols,
			     struct sdt_fetch *ret)
{
	(void)symbols;
	struct sdt_operand parts;
	if (!sdt_operand_split(operand, &parts))
		return false;
	const char *text = parts.text, *name = take_register(&text);
	if (name && !*text) {
		snprintf(parts.place, sizeof(parts.place), "%%%s", name);
		if (*parts.text == 'w' && parts.bytes > sizeof(uint32_t))
			parts.bytes = sizeof(uint32_t);
	} else if (*parts.text == '['
			   ? !translate_memory(parts.text + 1, parts.place, sizeof(parts.place))
			   : !sdt_operand_take_constant(&parts,
							parts.text + (*parts.text == '#'))) {
		return false;
	}
	*ret = sdt_operand_fetch(&parts);
	return true;
}
