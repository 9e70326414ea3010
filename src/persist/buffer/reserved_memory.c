#include "reserved_memory.h"

#include "fileio.h"
#include "host_kernel.h"
#include "persistent_buffer.h"
#include "units.h"

#include <inttypes.h>
#include <string.h>

#define INSTANCE_PARAMETER "trace_instance=" PERSISTENT_INSTANCE "^traceoff@"
/* Boot loaders put the kernel near the start of memory, and the initramfs at the end of its low
 * part. */
#define FIRST_ADDRESS (512 * MIB)
#define END_MARGIN_BYTES (256 * MIB)
#define ADDRESS_STEP (64 * MIB)
#define ADDRESS_END (64 * GIB)

static bool is_free(const char *map, uint64_t start, uint64_t bytes)
{
	bool is_memory = false;
	for (const char *line = map; *line; line = strchrnul(line, '\n'), line += *line != '\0') {
		char *rest;
		uint64_t first = strtoull(line, &rest, 16),
			 last = *rest == '-' ? strtoull(rest + 1, &rest, 16) : 0;
		bool is_ram = strncmp(rest, " : System RAM", 13) == 0;
		/* The next kernel will lie elsewhere, and keep out of our way. */
		if (!is_ram && strncmp(rest, " : Kernel ", 10) != 0 && first < start + bytes &&
		    last >= start)
			return false;
		is_memory |= is_ram && first <= start && last >= start + bytes + END_MARGIN_BYTES;
	}
	return is_memory;
}

/* 0 if there is none. */
static uint64_t find_address(uint64_t bytes)
{
	AUTO_VALUE(bytes_clear) struct bytes line = {0};
	AUTO_VALUE(bytes_clear) struct bytes map = {0};
	char *ours = read_file(AT_FDCWD, "/proc/cmdline", MIB, &line) == 0
			     ? strstr((char *)line.data, INSTANCE_PARAMETER "0x")
			     : NULL;
	uint64_t address = ours ? strtoull(ours + strlen(INSTANCE_PARAMETER), &ours, 16) : 0;
	if (address && *ours == ':' && strtoull(ours + 1, NULL, 10) * MIB >= bytes)
		return address;
	if (read_file(AT_FDCWD, "/proc/iomem", MIB, &map) < 0)
		return 0;
	for (address = FIRST_ADDRESS; address < ADDRESS_END; address += ADDRESS_STEP)
		if (is_free((const char *)map.data, address, bytes))
			return address;
	return 0;
}

struct reservation reservation_choose(uint64_t bytes, bool for_this_machine)
{
	uint64_t address = for_this_machine && *RESERVING_PARAMETER ? find_address(bytes) : 0,
		 megabytes = bytes / MIB;
	struct reservation chosen = {.is_fixed = address};
	if (address)
		snprintf(chosen.parameters, sizeof(chosen.parameters),
			 "%s=%" PRIu64 "M$%#" PRIx64 " " INSTANCE_PARAMETER "%#" PRIx64 ":%" PRIu64
			 "M",
			 RESERVING_PARAMETER, megabytes, address, address, megabytes);
	else
		snprintf(chosen.parameters, sizeof(chosen.parameters),
			 "reserve_mem=%" PRIu64 "M:2M:" PERSISTENT_INSTANCE
			 " " INSTANCE_PARAMETER PERSISTENT_INSTANCE,
			 megabytes);
	return chosen;
}
