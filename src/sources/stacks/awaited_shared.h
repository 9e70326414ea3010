/* What lb_find_awaited() is asked about a thread that waits, and what it answers. */
#pragma once

#include "request_layout.h"

struct awaited_query {
	__u64 task_address, registers_address; /* from a look at it */
	__u32 tid;
	__s32 fd; /* on which it waits; negative if none */
	__u8 is_on_kernel_lock, is_on_file_lock, has_faulted;

	__u8 is_memory_locked; /* so whoever reads its memory would wait too */
	__u32 lock_owner;
	__u64 mapping_start, mapping_end; /* of the file on which it has faulted */
	struct socket_facts socket;
};
