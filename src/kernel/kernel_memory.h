/* Asks the kernel how much memory it holds for this process. */
#pragma once

#include <stdint.h>

/* BPF maps and programs, perf's buffers, and memory that is shared with workers. */
uint64_t kernel_memory_bytes(void);
