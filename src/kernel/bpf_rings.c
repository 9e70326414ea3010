#include "bpf_rings.h"

#include "cleanup.h"
#include "formatted.h"

#include <bpf/bpf.h>

static struct ring_control *control_of(const struct bpf_rings *rings, uint32_t cpu)
{
	size_t offset = (size_t)cpu * bpf_map__value_size(rings->control_map);
	return (struct ring_control *)((char *)rings->controls.data + offset);
}

static struct page *pages_of(const struct bpf_rings *rings, uint32_t cpu)
{
	if (rings->late[cpu].data)
		return rings->late[cpu].data;
	return (struct page *)rings->pages.data + control_of(rings, cpu)->first_page;
}

static void give_ring(struct bpf_rings *rings, uint32_t cpu, uint32_t first_page)
{
	struct ring_control *control = control_of(rings, cpu);
	control->late = rings->late[cpu].data != NULL;
	control->first_page = first_page;
	rings->identity.writer = cpu;
	pages_label(pages_of(rings, cpu), rings->pages_per_cpu, &rings->identity);
	/* Pages of tables are written in no order, so each counts as full from the start. */
	for (uint32_t i = 0; rings->identity.stream == STREAM_TABLES && i < rings->pages_per_cpu;
	     i++) {
		pages_of(rings, cpu)[i].header.sequence = i + 1;
		pages_of(rings, cpu)[i].header.committed_bytes = PAGE_DATA_BYTES;
	}
	/* Pairs with the load of page_count in ring_turn_page(). */
	__atomic_store_n(&control->page_count, rings->pages_per_cpu, __ATOMIC_RELEASE);
}

struct page *bpf_rings_pages(const struct bpf_rings *rings, uint32_t cpu)
{
	return rings->controls.data && control_of(rings, cpu)->page_count ? pages_of(rings, cpu)
									  : NULL;
}

bool bpf_rings_are_mapped(const struct bpf_rings *rings)
{
	for (uint32_t cpu = 0; cpu < rings->cpu_count; cpu++)
		if (control_of(rings, cpu)->late && !rings->late[cpu].data)
			return false;
	return true;
}

int bpf_rings_size(struct bpf_rings *rings, struct bpf_object *object, const char *name,
		   const struct cpus *cpus)
{
	if (!rings->pages_per_cpu)
		return 0;
	rings->page_map = bpf_object__find_map_by_name(object, formatted("lb_%s", name).text);
	rings->late_map = bpf_object__find_map_by_name(object, formatted("lb_%s_late", name).text);
	rings->control_map =
		bpf_object__find_map_by_name(object, formatted("lb_%s_heads", name).text);
	rings->cpu_count = cpus->possible;
	rings->late = calloc(cpus->possible, sizeof(*rings->late));
	bpf_map__set_max_entries(rings->page_map, cpus->online * rings->pages_per_cpu);
	bpf_map__set_max_entries(rings->control_map, cpus->possible);
	bpf_map__set_max_entries(rings->late_map, cpus->possible);
	return rings->late ? 0 : -ENOMEM;
}

int bpf_rings_map(struct bpf_rings *rings, const struct cpus *cpus)
{
	if (!rings->pages_per_cpu)
		return 0;
	int r = shared_array_map(rings->page_map, &rings->pages);
	if (r == 0)
		r = shared_array_map(rings->control_map, &rings->controls);
	if (r < 0)
		return r;
	for (uint32_t cpu = 0, given = 0; cpu < cpus->possible && !pins_are_adopted(rings->pins);
	     cpu++) {
		control_of(rings, cpu)->used_bytes = PAGE_DATA_BYTES;
		if (cpus->generations[cpu])
			give_ring(rings, cpu, given++ * rings->pages_per_cpu);
	}
	return 0;
}

void bpf_rings_clear(struct bpf_rings *rings)
{
	for (uint32_t cpu = 0; rings->late && cpu < rings->cpu_count; cpu++)
		shared_array_free(&rings->late[cpu]);
	free(TAKE(rings->late));
	shared_array_free(&rings->pages);
	shared_array_free(&rings->controls);
}

int bpf_rings_add_cpu(struct bpf_rings *rings, uint32_t cpu, struct error *err)
{
	if (!rings->pages_per_cpu || control_of(rings, cpu)->page_count)
		return 0;
	struct shared_array *own = &rings->late[cpu];
	int r = shared_array_new("lb_pages", PAGE_BYTES, rings->pages_per_cpu, BPF_F_INNER_MAP,
				 own);
	if (r == 0)
		r = bpf_map_update_elem(bpf_map__fd(rings->late_map), &cpu, &own->fd, BPF_ANY);
	if (r < 0) {
		shared_array_free(own);
		return fail_code(err, r, "cannot make its ring");
	}
	pins_put(rings->pins, formatted("%s_%u", bpf_map__name(rings->page_map), cpu).text,
		 own->fd);
	pins_forbid_adoption(rings->pins);
	give_ring(rings, cpu, 0);
	return 0;
}

bool bpf_rings_view(const struct bpf_rings *rings, ring_views *views, struct summary *summary)
{
	for (uint32_t cpu = 0; cpu < rings->cpu_count; cpu++) {
		const struct ring_control *control = control_of(rings, cpu);
		if (summary && rings->identity.stream < STREAM_END)
			summary->streams[rings->identity.stream].lost +=
				__atomic_load_n(&control->lost, __ATOMIC_RELAXED);
		if (!control->page_count)
			continue;
		struct ring_view view = {
			.pages = pages_of(rings, cpu),
			.page_count = rings->pages_per_cpu,
			.stream = rings->identity.stream,
			.writer = cpu,
		};
		/* Pairs with ring_commit(): the sequence is at least that of this event. */
		view.events = __atomic_load_n(&control->events, __ATOMIC_ACQUIRE);
		view.sequence = __atomic_load_n(&control->sequence, __ATOMIC_ACQUIRE);
		if (!vec_push(views, view))
			return false;
	}

	return true;
}
