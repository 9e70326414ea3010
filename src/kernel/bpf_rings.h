/* The loader's half of ring.bpf.h: a ring of pages for each CPU that has been online. */
#pragma once

#include "bpf_shared.h"
#include "cpus.h"
#include "pins.h"
#include "summary.h"

struct bpf_rings {
	struct bpf_map *page_map, *late_map, *control_map;
	struct ring_identity identity;
	struct pins *pins;
	uint32_t cpu_count, pages_per_cpu;
	struct shared_array controls, pages;
	struct shared_array *late; /* by CPU */
};

/* Before the object loads: sizes the maps of DEFINE_RING(name). Fill in the identity, the pins and
 * `pages_per_cpu` first. */
int bpf_rings_size(struct bpf_rings *rings, struct bpf_object *object, const char *name,
		   const struct cpus *cpus);
/* Once it has loaded: gives each online CPU its ring. */
int bpf_rings_map(struct bpf_rings *rings, const struct cpus *cpus);
/* Accepts one that is all zeros. */
void bpf_rings_clear(struct bpf_rings *rings);

/* Gives a ring to a CPU that has none yet. */
int bpf_rings_add_cpu(struct bpf_rings *rings, uint32_t cpu, struct error *err);
/* Appends a view of each ring. If there is a summary, adds the lost events of its streams. */
bool bpf_rings_view(const struct bpf_rings *rings, ring_views *views, struct summary *summary);
/* False in a worker that was started before some CPU got its ring. */
bool bpf_rings_are_mapped(const struct bpf_rings *rings);
/* NULL for a CPU that has none. */
struct page *bpf_rings_pages(const struct bpf_rings *rings, uint32_t cpu);
