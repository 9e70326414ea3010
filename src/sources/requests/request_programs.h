/* Chooses and attaches the programs that time requests, and maps their tables. */
#pragma once

#include "irq_context.h"
#include "kernel_access.h"
#include "latency_shared.h"
#include "request_shared.h"

struct scheduler_bpf;

/* All zeros unless requests are measured. */
struct request_tables {
	struct shared_array services, figures, open, threads;
	uint32_t stripe_count; /* of the figures */
};

/* Before the object loads. It takes the kinds that this machine cannot have out of `settings`. */
void request_programs_choose(struct scheduler_bpf *bpf, const struct kernel_layout *layout,
			     struct latency_settings *settings, uint32_t cpu_count,
			     uint32_t ring_pages);
/* Attaches those that the kernel may refuse without harm to the rest. False if it refused any. */
bool request_programs_attach_optional(struct scheduler_bpf *bpf);

int request_tables_map(struct scheduler_bpf *bpf, struct request_tables *tables);
uint64_t request_tables_bytes(const struct request_tables *tables);
void request_tables_clear(struct request_tables *tables);
