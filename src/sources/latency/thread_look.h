/* Asks the kernel what one thread is doing right now. It cannot block. */
#pragma once

#include "latency_programs.h"

struct thread_look {
	struct thread_report report;
	struct saved_registers registers; /* all zeros if it has none for us */
	__u64 frames[RAW_KERNEL_FRAMES];
	size_t frame_count;
};

/* False if the thread is gone. */
bool look_at_thread(const struct latency *latency, uint32_t tid, struct thread_look *ret);
