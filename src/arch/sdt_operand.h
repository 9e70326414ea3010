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
