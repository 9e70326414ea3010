/* Which lock each waiting thread last asked for, so that a look at it can tell who holds that. */
#pragma once

#include "latency.bpf.h"

#define LOCK_WAITS 1024

/* The flags of the kernel's lock tracepoints. */
#define LOCK_SPINS 0x1
#define LOCK_FOR_READING 0x2
#define LOCK_FOR_WRITING 0x4
#define LOCK_IS_REAL_TIME 0x8
#define LOCK_IS_MUTEX 0x20

/* The last of the threads that share an entry has it. */
struct lock_wait {
	__u32 tid, flags;
	__u64 address;	   /* of a lock of the kernel's, or else of a locked file's inode */
	__u64 file_holder; /* as in the key of a `retry`; 0 for a lock of the kernel's */
	__u64 refused_ns;  /* since when its refusals of that file lock have not been recorded */
};

DEFINE_MAP(lb_lock_waits, ARRAY, __u32, struct lock_wait, LOCK_WAITS, 0);

static __always_inline struct lock_wait *lock_wait_entry(__u32 tid)
{
	__u32 index = tid % LOCK_WAITS;
	return bpf_map_lookup_elem(&lb_lock_waits, &index);
}
