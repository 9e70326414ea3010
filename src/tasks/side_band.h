/* One CPU's reports of forks, exits, names and mappings, from a perf dummy event. */
#pragma once

#include "state_record.h"

struct side_band {
	int fd;
	void *mapping; /* NULL while closed */
	size_t data_bytes;
	uint64_t lost;
	uint64_t whole_until_ns; /* nothing was lost before this time */
};

/* `data_bytes` is a power of two. The descriptor becomes readable when a quarter is filled. With
 * `tasks_only` there are no mappings, and it is readable from the first report on. */
int side_band_open(struct side_band *band, uint32_t cpu, size_t data_bytes, bool tasks_only);
/* Accepts one that is all zeros. */
void side_band_close(struct side_band *band);

/*
 * Translates what has arrived, and appends it to a record string. If the buffer ran over, that
 * ends in a gap record. `secret` is for code_mapping_records().
 */
void side_band_drain(struct side_band *band, uint64_t secret, struct bytes *records);
