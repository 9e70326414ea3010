/* What the program that records probes in programs and its loader both lay out in memory. */
#pragma once

#include <linux/types.h>

#define FETCH_DEPTH_MAX 8
#define PLACE_FETCHES_MAX 128
#define HIT_FRAMES 8
#define HIT_DATA_BYTES 4096
#define HIT_STRING_MAX_BYTES 3968
/* As many as there are groups of recorded events for programs; see trace_group.h. */
#define HIT_MODES 4
#define FETCH_NO_REGISTER 0xff

/* How to get one value: a register plus a constant, then each offset added and followed. */
struct fetch {
	__u64 constant;
	__s64 offsets[FETCH_DEPTH_MAX];
	__u8 register_index; /* among the saved registers */
	__u8 depth;
	__u8 bytes; /* that the last step reads; 0 for a string */
	__u8 reserved[5];
};

struct probed_place {
	__u32 index, first_fetch, fetch_count;
	__u8 mode, with_stack, reserved[2];
};

/*
 * Followed by a word for each fetch, and then by the strings. A string's word holds its offset from
 * the first word in the low half, and its size with the NUL in the high one.
 */
struct probe_hit {
	__u64 time_ns, address;
	__u32 place, tid;
	__u32 cpu, frame_count;
	char comm[16];
	__u64 failed[PLACE_FETCHES_MAX / 64]; /* a bit for each fetch */
	__u64 frames[HIT_FRAMES];
};
