/*
 * The records of the state channel. A "record string" is such records laid end to end, as the
 * data of state pages is; they need not be in time order.
 */
#pragma once

#include "page.h"
#include "request_layout.h"
#include "trace_layout.h"
#include "vec.h"

enum state_type {
	STATE_THREAD = 1,      /* a task is created, renamed or first seen; text: its name */
	STATE_EXIT = 2,	       /* a task exits */
	STATE_SPACE = 3,       /* a process gets a new address space, by fork or exec */
	STATE_MAPPING = 4,     /* code is mapped */
	STATE_FILE = 5,	       /* defines a file id; text: its path */
	STATE_GAP = 6,	       /* records were lost, so all that was known is void */
	STATE_CLOCK = 7,       /* pairs the time base with wall time */
	STATE_HORIZON = 8,     /* older state was dropped to stay within the budget */
	STATE_SYMBOL = 9,      /* text: the function's name, and its kernel module */
	STATE_NO_SYMBOLS = 10, /* text: why a file's symbols could not be read */
	STATE_INNER_TID = 11,  /* a thread's id within its pid namespace */
	STATE_PROGRAM = 12,    /* whose a program's ring is; text: what was wrong with it */
	STATE_DEFINITION = 13, /* text: an event's name, and its fields' names, each ended by \n */
	STATE_STACK = 14,      /* a thread's unwound stack; frames */
	STATE_PROFILE = 15,    /* one kind's histogram */
	STATE_OFFENDER =
		16, /* a row of a profile's table; text: its name, and its worst task's; frames */
	STATE_TRACE_EVENT = 17, /* text: its name, and its filter */
	STATE_TRACE_FIELD = 18, /* of the event before it; text: its name */
	STATE_LABEL = 19,	/* text: what one value of a field is called */
	STATE_MODULE = 20,	/* a kernel module is loaded or unloaded; text: its name */
	STATE_PAST_SYMBOL =
		21, /* a module's function whose code has been freed; text as STATE_SYMBOL */
	STATE_SLAB_CACHE = 22, /* text: its name */
	STATE_PROBE = 23, /* of the event before it; text: its binary, and the cache's build-id */
	STATE_LOCATION = 24,	  /* a place in the source; text: its function, and its file */
	STATE_CODE_LOCATION = 25, /* the location of the instruction at one offset of a file */
	STATE_SERVICE = 26, /* one service's histogram; text: its process, path and container */
	STATE_SEGMENT = 27, /* what a thread or CPU did before the scheduler's rings begin */
	STATE_AWAITED = 28, /* what the stack just before it waits on; text: a file's path */
	STATE_NOTE = 29, /* what a runtime says of a thread or process; text: see enum note_kind */
	STATE_UNNAMED = 30, /* an instruction in a stack, for which its file had no symbol */
	STATE_CGROUP = 31,  /* defines a cgroup's id; text: as in struct recorded_cgroup */
	STATE_MEMBER = 32,  /* a process is in a cgroup from now on, and so are its new children */
	STATE_TYPE_END,
};

enum program_fate { PROGRAM_RUNNING, PROGRAM_EXITED, PROGRAM_VANISHED, PROGRAM_FATE_UNKNOWN };

struct program_facts {
	uint64_t ring_id, events, overwritten, lost;
	uint32_t pid, uid, fate, flags;
};

/* Its pages were found in memory that any program could have filled. */
#define PROGRAM_UNVERIFIED 1U

struct stack_facts {
	uint64_t since_ns; /* when the thread began to wait; 0 if it was running */
	uint32_t pid, tid;
	uint32_t lock_owner; /* the thread that holds the lock for which it waits, or 0 */
	uint16_t cpu, flags;
};

#define STACK_BLOCKED 1U
#define STACK_THROTTLED 2U
#define STACK_ON_LOCK 4U /* of the kernel's */
#define STACK_RUNNABLE 8U
/* Without one of these or STACK_ON_LOCK, a lock that has an owner is a mutex of the program's. */
#define STACK_ON_RWLOCK 16U
#define STACK_ON_FILE_LOCK 32U
#define STACK_ON_GIL 64U
#define STACK_ON_MONITOR 128U
#define STACK_ON_REENTRANT_LOCK 256U
#define STACK_ON_JAVA_LOCK 512U /* any other of java.util.concurrent */

enum note_kind {
	NOTE_THREAD_NAME = 1, /* the whole one, of which the kernel has at most the start */
	NOTE_COLLECTION = 2,  /* why the process is collecting garbage */
	NOTE_NO_NAMES = 3,    /* why the process's own code has no names */
};

struct unnamed_facts {
	uint64_t file_id, offset;
	uint64_t address; /* as the linker gave it; 0 if the file could not be read */
};

#define NOTE_OF_UNKNOWN_CAUSE "?"

struct note_facts {
	uint32_t kind;
	uint32_t id; /* of the thread or process */
};

/* As in struct segment. Its record's time is its start. */
struct segment_facts {
	uint64_t duration_ns;
	uint32_t id; /* of its thread or CPU */
	uint32_t tid, cpu;
	int16_t prio;
	uint8_t activity, context;
	uint32_t flags, reserved;
};

#define SEGMENT_IS_OF_CPU 1U
#define SEGMENT_IS_MERGED 2U

struct profile_facts {
	uint32_t kind, reserved;
	uint64_t since_ns;
	uint64_t floor_ns;	/* shorter ones are in the histogram alone */
	uint64_t resolution_ns; /* by which durations may be too short; 0 if they are exact */
	uint64_t total_ns;
	uint64_t missed;  /* in neither the histogram nor the tables */
	uint64_t dropped; /* in the histogram, but pushed out of a table by worse ones */
	uint64_t buckets[HISTOGRAM_BUCKETS];
};

/* Its record's time is when the worst one ended. */
struct offender_facts {
	uint32_t kind, by_process;
	uint64_t key, count, total_ns, max_ns;
	uint32_t pid, tid;
};

struct service_facts {
	uint32_t kind, port;
	uint64_t usual_ns, threshold_ns; /* 0 if it has none */
	uint64_t total_ns;
	uint64_t held; /* how many of those in the buckets were replies that it held back */
	uint64_t buckets[HISTOGRAM_BUCKETS];
};

#define LANGUAGE_BYTES 12

struct location_facts {
	uint64_t id;
	uint64_t caller_id; /* the earlier location at which this function was inlined, or 0 */
	uint32_t line;
	char language[LANGUAGE_BYTES];
};

/*
 * A frame that no address can name. A stack's addresses may be followed by a byte that counts
 * these, and then by them, in the order of their positions.
 */
struct located_frame {
	uint64_t location_id;
	uint8_t position;    /* among the user addresses */
	uint8_t has_address; /* it is that address's frame; else it comes just before that frame */
} __attribute__((packed));

static inline size_t frames_bytes(size_t addresses, size_t located)
{
	return addresses * sizeof(uint64_t) + (located > 0) +
	       located * sizeof(struct located_frame);
}

/* Passes over those that follow a stack's addresses, and returns their number. */
static inline uint8_t located_frames_take(struct cursor *rest)
{
	uint8_t count;
	return cursor_copy(rest, &count, 1) &&
			       cursor_take(rest, count * sizeof(struct located_frame))
		       ? count
		       : 0;
}

#define THREAD_NEW 1U	   /* the task begins here */
#define THREAD_INHERITS 2U /* its name is that of parent_tid, if that is known */

#define ANONYMOUS_FILE_ID 0
#define KERNEL_FILE_ID 1
#define BUILD_ID_MAX_BYTES 20
/* A pid from here up names a set of inherited mappings, not a process. */
#define TEMPLATE_PID_BASE TID_LIMIT
/* Longer text is cut, so that every record fits a page. */
#define STATE_TEXT_MAX_BYTES 1900

struct file_identity {
	uint64_t id;
	uint64_t device, inode; /* 0 when there is a build-id */
	uint32_t build_id_bytes;
	uint8_t build_id[BUILD_ID_MAX_BYTES];
};

struct build_id_text {
	char text[2 * BUILD_ID_MAX_BYTES + 1];
};
struct build_id_text build_id_text(const struct file_identity *identity);

struct state_record {
	enum state_type type;
	uint64_t time_ns;
	union {
		struct {
			uint32_t pid, tid, parent_pid, parent_tid, flags, inner_tid;
		} thread;
		struct {
			uint32_t tid;
		} exit;
		struct {
			uint32_t pid, source_pid;
		} space;
		struct {
			uint64_t start, bytes, offset, file_id;
			uint32_t pid, reserved;
		} mapping;
		struct file_identity file;
		struct {
			uint64_t until_ns, lost;
		} gap;
		struct {
			uint64_t wall_ns, unsure_from_ns;
		} clock;
		struct {
			uint64_t dropped;
		} horizon;
		struct {
			uint64_t file_id, start, bytes;
		} symbol;
		struct {
			uint64_t file_id;
		} no_symbols;
		struct {
			uint32_t tid, inner_tid;
		} inner;
		struct {
			uint64_t id;
		} cgroup;
		struct {
			uint64_t cgroup_id;
			uint32_t pid;
			uint32_t was_seen; /* there, as opposed to moving there */
		} member;
		struct program_facts program;
		struct {
			uint64_t ring_id;
			uint32_t id, shape;
		} definition;
		struct stack_facts stack;
		struct segment_facts segment;
		struct note_facts note;
		struct unnamed_facts unnamed;
		struct {
			uint32_t pid, tid;
			struct socket_facts socket;
		} awaited;
		struct profile_facts profile;
		struct offender_facts offender;
		struct service_facts service;
		struct {
			uint32_t id;
		} trace_event;
		struct {
			uint32_t event_id, check;
		} probe;
		struct trace_field_facts trace_field;
		struct {
			uint64_t table_id, value;
		} label;
		struct {
			uint32_t is_loaded;
		} module;
		struct {
			uint64_t start, bytes, until_ns;
		} past_symbol;
		struct {
			uint64_t objects, object_bytes;
		} slab_cache;
		struct location_facts location;
		struct {
			uint64_t file_id, offset, location_id;
		} code_location;
	};
	const char *text[3]; /* NULL is written as "" */
	uint8_t kernel_frames, user_frames, located_frames;
	const void *frames; /* 8 bytes each, of any alignment; then any located ones, with their
			       count */
};

size_t state_record_bytes(const struct state_record *record);
void state_record_append(struct bytes *records, const struct state_record *record);

/*
 * Steps through a record string, passing over types that this version does not know. Text points
 * into the string. Returns 1, 0 at the end, or -1 at bytes that are no record.
 */
int state_record_next(struct cursor *records, struct state_record *ret);

/* The length of the longest run of whole records, from the start, that fits one page. */
size_t state_records_fitting(const uint8_t *records, size_t size);
/* Appends those of one type. */
void state_records_select(const struct bytes *records, enum state_type type,
			  struct bytes *selected);
