/* The records of STREAM_RAW_STACKS. BPF programs include this too. */
#pragma once

#include "host_kernel.h"
#include "request_layout.h"

/* The stream of raw stacks has a head, and then the pieces of that thread's stack, lowest first. */
#define RAW_HEAD_RECORD 1
#define RAW_PIECE_RECORD 2
/* These may come between the head and its pieces. */
#define RAW_AWAITED_RECORD 3
#define RAW_SCRIPT_RECORD 4
#define RAW_GOROUTINE_RECORD 5
#define RAW_PIECE_BYTES 512
#define RAW_PIECES_MAX 32
#define RAW_KERNEL_FRAMES 24

/* All zeros for a task without user memory. */
struct task_memory {
	__u64 space_id;	  /* an exec changes it, and a fork does not */
	__u64 code_pages; /* how many are executable, which tells when the mappings have changed */
	__u64 stack_end;  /* of the main thread */
	__u64 thread_pointer;
};

struct raw_head {
	__u64 since_ns;
	__u64 sample_ns; /* the time of the CPU sample for which it was copied, or 0 */
	__u32 pid, tid, lock_owner;
	__u16 cpu, flags; /* as in struct stack_facts */
	__u32 kernel_frames;
	__u32 piece_count; /* at least one follows. Any but the first that is unreadable is the last
			    */
	struct task_memory memory;
	struct saved_registers registers; /* all zeros for a thread without user memory */
	__u64 frames[RAW_KERNEL_FRAMES];
};

struct raw_awaited {
	struct socket_facts socket;
	char path[256]; /* of the file on which it has faulted, or empty */
	char pause[48]; /* why its runtime is collecting garbage, or empty */
};

/* A call that an interpreter keeps on its heap. */
struct script_frame {
	__u64 code; /* 0 if this entry has only a stack address */
	/* Unless 0, it and the entries before it are run by the native frame around this address.
	 */
	__u64 stack_address;
	__u32 offset; /* of the instruction */
	__u32 check;  /* tells the code from whatever has its address later */
};

#define SCRIPT_RECORD_FRAMES 16
#define SCRIPT_RECORDS_MAX 8

/* Innermost first. The last record of a stack has the flags that count. */
struct raw_script {
	__u64 thread; /* the interpreter's own object for it */
	__u32 count;
	__u16 is_collecting, has_more;
	struct script_frame frames[SCRIPT_RECORD_FRAMES];
};

#define GOROUTINE_CALLERS_MAX 48

/* The goroutine for which a thread is running on its own stack. */
struct raw_goroutine {
	__u64 frame_pointer; /* as it was when the thread changed stacks; 0 if there is none */
	__u64 has_more;
	__u64 callers[GOROUTINE_CALLERS_MAX]; /* return addresses, up to a 0 */
};

struct raw_piece {
	__u64 address; /* 0 if it could not be read */
	__u8 bytes[RAW_PIECE_BYTES];
};

/* How many pieces from this address hold frames. Above those lie the environment, or variables. */
static inline __u32 raw_piece_count(const struct task_memory *memory, __u64 address)
{
	__u64 bytes = RAW_PIECES_MAX * RAW_PIECE_BYTES;
	if (memory->stack_end - address < bytes)
		bytes = memory->stack_end - address;
	if (memory->thread_pointer - address < bytes)
		bytes = memory->thread_pointer - address;
	return (__u32)((bytes + RAW_PIECE_BYTES - 1) / RAW_PIECE_BYTES) ?: 1;
}
