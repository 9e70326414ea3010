/* The records of the stream `ftrace`, and the definitions of their fields. */
#pragma once

#include "page_layout.h"

/*
 * Begins a record's body; the record's type is the event's id. The fields follow, at the offsets
 * that the kernel gave them, and last come the frames, as a sample has them.
 */
struct trace_head {
	__u8 kernel_frames, user_frames;
	__u8 flags, preempt_count;
	__u32 tid;
};

#define TRACE_FLAG_IN_HARDIRQ 0x08U
#define TRACE_FLAG_IN_SOFTIRQ 0x10U
#define TRACE_FLAG_IN_NMI 0x40U

/* A longer body is cut, and what lay beyond is unknown. */
#define TRACE_BODY_MAX_BYTES \
	(PAGE_DATA_BYTES - sizeof(struct short_record) - sizeof(struct sized_record))

/* The event that a function call is recorded as. Readers name it after the function. */
#define FUNCTION_EVENT "ftrace:function"
#define FUNCTION_PREFIX "function:"

/* It does not name its cache, so a snapshot that has it lists the kernel's caches. */
#define CACHE_ALLOC_EVENT "kmem:kmem_cache_alloc"
/* kmalloc() gives this for a size of 0. */
#define ZERO_SIZE_POINTER 16

#define PROBE_PREFIX "probe:"
/* Of an argument that the compiler has not kept. */
#define ABSENT_OFFSET 0xffff

/* How a probe's build compared with the one that is here, from the best. Only force records the
 * others. */
enum probe_check { CHECK_MATCHED, CHECK_NO_ID, CHECK_MISMATCHED, CHECK_ABSENT, CHECK_NOT_MADE };

enum trace_type {
	TRACE_INT = 1,
	TRACE_UINT,
	TRACE_BOOL,
	TRACE_HEX, /* a number that people read in hexadecimal */
	TRACE_ADDRESS,
	TRACE_CODE, /* an address in the kernel's code */
	TRACE_STRING,
	TRACE_TYPE_END,
};

enum trace_place {
	PLACE_ONE,
	PLACE_ARRAY,
	/* The field holds the array's offset in 16 bits, and then its bytes in 16 more. */
	PLACE_POINTED,
	PLACE_RELATIVE, /* the same, with the offset counted from the field's end */
	PLACE_REST,	/* an array that runs to the end of the fields */
	PLACE_END,
};

struct trace_field_facts {
	__u64 labels_id; /* the table that names its values, or 0 */
	__u16 event_id, offset, bytes;
	__u8 type, place;
	__u8 item_bytes; /* 1, 2, 4 or 8 */
	__u8 labels_are_flags;
	/* A probe followed these pointers of 8 bytes to the value, which is void if one is null. */
	__u16 pointers_offset;
	__u8 pointer_count;
	__u8 is_fetched; /* by a probe, so a string without even its NUL could not be read */
	__u8 reserved[2];
};

/* Events that are recorded in different ways go to different rings. */
#define TRACE_RINGS_PER_CPU_MAX 9
