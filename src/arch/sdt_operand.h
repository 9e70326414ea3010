/* For translating an SDT marker's operand, which is assembler text, into ftrace's syntax. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct sdt_symbols {
	/* Gives the number that follows ftrace's "@+" for a symbol: its address, less the
	 * difference between the marker's address and its file offset. */
	bool (*find)(void *context, const char *name, size_t length, uint64_t *ret);
	void *context;
};

struct sdt_fetch {
	char text[80];
};

/* What operands have in common on every architecture. */
struct sdt_operand {
	const char *text; /* after its size */
	unsigned bytes;
	bool is_signed;
	char place[48]; /* in ftrace's syntax; the architecture fills it in */
};

/* False unless it is an integer of a size that ftrace can fetch. */
bool sdt_operand_split(const char *operand, struct sdt_operand *ret);
/* False unless all of the text is a number. */
bool sdt_operand_take_constant(struct sdt_operand *operand, const char *text);
struct sdt_fetch sdt_operand_fetch(const struct sdt_operand *operand);
