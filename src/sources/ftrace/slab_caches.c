#include "slab_caches.h"

#include "clocks.h"
#include "fileio.h"
#include "state_record.h"

#include <string.h>

/* "name <active_objs> <num_objs> <objsize> ...", after two lines of headings. */
uint64_t slab_caches_read(struct bytes *records)
{
	AUTO(fclose) FILE *file = fopen("/proc/slabinfo", "re");
	uint64_t total = 0, now_ns = monotonic_ns();
	for (char line[512]; file && fgets(line, sizeof(line), file);) {
		char *at = strchr(line, ' ');
		if (!at)
			continue;
		*at++ = '\0';
		uint64_t objects = strtoull(at, &at, 10);
		(void)strtoull(at, &at, 10);
		uint64_t object_bytes = strtoull(at, &at, 10);
		if (object_bytes)
			state_record_append(records, &(struct state_record){
							     .type = STATE_SLAB_CACHE,
							     .time_ns = now_ns,
							     .slab_cache = {objects, object_bytes},
							     .text = {line}});
		total += objects;
	}
	return total;
}
