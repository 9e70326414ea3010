/* decoded MACHINE: says what each word on its input, in hexadecimal after its address, means to us.
 */
#include "arch.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments)
{
	const struct arch *arch = arch_named(count > 1 ? arguments[1] : NULL);
	for (char line[64], *rest; arch && fgets(line, sizeof(line), stdin);) {
		uint64_t address = strtoull(line, &rest, 16), code = strtoull(rest, NULL, 16);
		struct instruction found = {.kind = INSTRUCTION_TRAP};
		arch->decode((const uint8_t *)&code, sizeof(code), address, &found);
		printf("%d %" PRIu64 " %d %d %d %d %d\n", found.kind, found.target, found.effect,
		       found.amount, found.link_effect, found.link_offset, found.takes_probe);
	}
	return !arch;
}
