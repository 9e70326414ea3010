/*
 * The bytes of a page and of its records, as docs/format.md describes them. BPF programs include
 * this too, so it holds only types, constants and arithmetic.
 */
#pragma once

#include <linux/types.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "pages are little-endian"
#endif

#define FORMAT_VERSION 2
/* Only the scheduler's pages have changed, so programs' rings suit recorders of either version. */
#define page_version_of(stream) ((stream) == STREAM_SCHED ? FORMAT_VERSION : 1)
#define PAGE_BYTES 4096
#define PAGE_MAGIC 0x454741504b424c89ULL /* "\x89LBKPAGE" */

enum stream_trait {
	/* A snapshot is complete only from where this stream is. The others may wrap sooner. */
	STREAM_IS_HISTORY = 1 << 0,
	/* Its records are those that event_rows.h and kind_rows.h describe, and may have stacks. */
	STREAM_HAS_EVENT_ROWS = 1 << 1,
	/* It holds programs' memory, so it never reaches a disk, and is not shown. */
	STREAM_IS_PRIVATE = 1 << 2,
};

enum stream {
#define STREAM(constant, number, ...) constant = (number),
#include "stream_rows.h"
	STREAM_END,
	/* The other pages of a program's ring file; see app_layout.h. */
	STREAM_APP_CONTROL = 128,
	STREAM_APP_DEFINITIONS = 129,
	/* What a recorder keeps beside its rings, so that they can be read without it. */
	STREAM_TABLES = 130,
	STREAM_HISTOGRAMS = 131,
	STREAM_FACTS = 132,
	STREAM_NAMES = 133,
	/* What ftrace's persistent buffer held, in the records of STREAM_TRACE. */
	STREAM_BUFFER = 134,
};

_Static_assert(STREAM_END < 32, "a set of streams is one word");

static inline unsigned streams_with(enum stream_trait trait)
{
	unsigned streams = 0;
#define STREAM(constant, number, name, traits) streams |= (traits)&trait ? 1U << (number) : 0;
#include "stream_rows.h"
	return streams;
}

static inline int stream_is(unsigned stream, enum stream_trait trait)
{
	return stream < STREAM_END && (streams_with(trait) >> stream & 1);
}

/* Whether its records can hold the frames of a stack. */
static inline int stream_has_stacks(unsigned stream)
{
	return stream == STREAM_TRACE || stream_is(stream, STREAM_HAS_EVENT_ROWS);
}

/* The ids of one recorder's rings differ only below this bit. The rest is random, and secret. */
#define RECORDING_SHIFT 16

/* A pid, tid or CPU that is not known. */
#define ID_UNKNOWN 0xffffffffU

#define PAGE_CLOCK_MONOTONIC 0

struct page_header {
	__u64 magic;
	__u16 version;
	__u8 stream;
	__u8 clock;
	__u32 writer; /* a CPU, or a program's thread */
	__u8 boot_id[16];
	__u64 ring_id;
	__u64 sequence; /* from 1; 0 while the page is unused or being reused */
	__u64 base_time;
	char name[16];	     /* of a program's thread, as it last looked */
	__u64 events_before; /* committed by this writer to earlier pages */
	__u64 lost;	     /* dropped by this writer since it began */
	__u32 committed_bytes;
	/* Tells a program's writers apart, since tids come round again. Else see docs/format.md. */
	__u32 chain;
};

#define PAGE_DATA_BYTES (PAGE_BYTES - sizeof(struct page_header))

struct page {
	struct page_header header;
	__u8 data[PAGE_DATA_BYTES];
};

_Static_assert(sizeof(struct page_header) == 96, "the header is part of the format");

/* A record begins with a word: its tag, and above that the time since the record before it. */
#define RECORD_TAG_BITS 4
#define RECORD_TAG_MASK ((1U << RECORD_TAG_BITS) - 1)
#define RECORD_DELTA_MAX ((1U << (32 - RECORD_TAG_BITS)) - 1)

enum record_tag {
	TAG_TIME = 1,
	TAG_SWITCH = 2,
	TAG_WAKING = 3, /* plus an enum wake_context */
	TAG_WAKEUP_NEW = 7,
	TAG_MIGRATION = 8,
	TAG_WAKING_BY_TIMER = 9,
	TAG_WAKING_BY_SOFT_TIMER = 10,
	TAG_REPEAT = 11,
	/* Tags from 12 to 14 are unassigned, and have a struct short_record. */
	TAG_SIZED = 15,
};

enum wake_context {
	WAKE_UNKNOWN,
	WAKE_TASK,
	WAKE_SOFTIRQ,
	WAKE_HARDIRQ,
	WAKE_TIMER = TAG_WAKING_BY_TIMER - TAG_WAKING,		 /* a hard interrupt too */
	WAKE_SOFT_TIMER = TAG_WAKING_BY_SOFT_TIMER - TAG_WAKING, /* a soft one, under PREEMPT_RT */
};

/* In the order of the kernel's own state letters. */
enum task_state {
	TASK_STATE_RUNNING,
	TASK_STATE_SLEEPING,
	TASK_STATE_BLOCKED,
	TASK_STATE_STOPPED,
	TASK_STATE_TRACED,
	TASK_STATE_DEAD,
	TASK_STATE_ZOMBIE,
	TASK_STATE_PARKED,
	TASK_STATE_IDLE,
	TASK_STATE_PREEMPTED,
	TASK_STATE_IO_WAIT, /* blocked, and for a block device */
};

struct short_record {
	__u32 head;
	__u64 value;
} __attribute__((packed, aligned(4)));

struct sized_record {
	__u32 head;
	__u16 type;  /* each stream numbers its own types */
	__u16 bytes; /* of the whole record; a multiple of 4 */
};

static inline __u32 record_head(__u32 tag, __u64 delta)
{
	return tag | (__u32)delta << RECORD_TAG_BITS;
}

/* Linux never gives out a larger id. */
#define TID_BITS 22
#define TID_LIMIT (1U << TID_BITS)
#define TARGET_CPU_UNKNOWN 0xfffU

/* Switches and wake-ups share a shape: the running task, the other task, its priority, the rest. */
static inline __u64 pack_tasks(__u32 tid, __u32 other_tid, int other_prio, __u32 rest)
{
	return tid | (__u64)other_tid << TID_BITS | (__u64)(__u8)(other_prio + 1) << 44 |
	       (__u64)rest << 52;
}

static inline __u64 pack_switch(__u32 prev_tid, int prev_prio, __u32 prev_state, __u32 next_tid,
				int next_prio)
{
	return pack_tasks(prev_tid, next_tid, next_prio, (__u8)(prev_prio + 1) | prev_state << 8);
}

static inline __u64 pack_wake(__u32 waker_tid, __u32 tid, int prio, __u32 cpu)
{
	return pack_tasks(waker_tid, tid, prio,
			  cpu < TARGET_CPU_UNKNOWN ? cpu : TARGET_CPU_UNKNOWN);
}

/*
 * A repeat is one word. It takes its tag and value from an earlier short record of its page, but
 * for the running task, which the record just before it gives.
 */
#define REPEAT_PLACE_BITS 10
#define REPEAT_DELTA_MAX (RECORD_DELTA_MAX >> REPEAT_PLACE_BITS)

static inline __u32 repeat_record(__u64 earlier_offset, __u64 delta)
{
	return record_head(TAG_REPEAT, delta << REPEAT_PLACE_BITS | earlier_offset / sizeof(__u32));
}

static inline __u32 tid_running_after(__u32 tag, __u64 value)
{
	return (tag == TAG_SWITCH ? value >> TID_BITS : value) & (TID_LIMIT - 1);
}

#define SAMPLE_RECORD 1

#define STACK_MAX_FRAMES 127

/* Followed by the kernel's frames, then the user's: 8 bytes each, innermost first. */
struct sample_body {
	__u64 period;
	__u32 pid, tid;
	__u16 source; /* see sample_source.h */
	__u8 kernel_frames, user_frames;
	__u32 reserved;
};

/* The one record of STREAM_NAMES. */
#define NAME_RECORD 1
#define NAME_IS_NEW 1U
#define NAME_IS_OF_EXEC 2U

struct name_report {
	__u32 pid, tid, parent_pid, flags;
	char name[16];
};
