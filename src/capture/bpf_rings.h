/* The loader's half of ring.bpf.h: a ring of pages for each CPU that has been online. */
#pragma once

#include "kernel_access.h"
#include "source.h"

struct bpf_rings {
	const struct bpf_object *object;
	struct ring_identity identity;
	uint32_t cpu_count, pages_per_cpu;
	struct shared_array controls, pages;
	struct shared_array *late; /* by CPU */
};

/* Sizes the object's maps, loads it, and gives each online CPU its ring. Borrows the object. */
int bpf_rings_load(struct bpf_rings *rings, struct bpf_object *object, enum stream stream,
		   const struct source_setup *setup);
/* Accepts one that is all zeros. */
void bpf_rings_clear(struct bpf_rings *rings);

/* Gives a ring to a CPU that has none yet. */
int bpf_rings_add_cpu(struct bpf_rings *rings, uint32_t cpu, struct error *err);
/* As source_type's view(). */
bool bpf_rings_view(const struct bpf_rings *rings, ring_views *views, uint64_t *lost);
