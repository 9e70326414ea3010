/* The names of BPF programs, which come and go without any module. */
#pragma once

#include "state_record.h"

/* A program's code begins to have this name. With an empty one, it is freed. */
void bpf_symbol_append(struct bytes *records, uint64_t time_ns, uint64_t start, uint64_t bytes,
		       const char *name);
/* The same for all that are loaded now. It takes CAP_SYS_ADMIN, and else adds none. */
void bpf_symbols_seed(struct bytes *records);
