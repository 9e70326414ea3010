/* The records of STREAM_RAW_STACKS. BPF programs include this too. */
#pragma once

#include "host_kernel.h"
#include "request_layout.h"

/* The stream of raw stacks has a head, and then the pieces of that thread's stack, lowest first. */
#define RAW_HEAD_RECORD 1
#define RAW_PIECE_RECORD 2
#define RAW_AWAITED_RECORD 3 /* one may come between the head and its pieces */
#define RAW_PIECE_BYTES 512
#define RAW_PIECES_MAX 32
#define RAW_KERNEL_FRAMES 24

struct raw_head {
	__u64 since_ns;
	__u32 pid, tid, lock_owner;
	__u16 cpu;
	__u8 kernel_frames, flags;	  /* as in struct stack_facts */
	struct saved_registers registers; /* all zeros for a thread without user memory */
	__u64 frames[RAW_KERNEL_FRAMES];
};

struct raw_awaited {
	struct socket_facts socket;
	char path[256]; /* of the file on which it has faulted, or empty */
};

struct raw_piece {
	__u64 address; /* 0 if it could not be read */
	__u8 bytes[RAW_PIECE_BYTES];
};
