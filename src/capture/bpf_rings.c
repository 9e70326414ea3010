#include "bpf_rings.h"

#include "idmap.h"

#include <bpf/bpf.h>

static struct bpf_map *find_map(const struct bpf_rings *rings, const char *name)
{
	return bpf_object__find_map_by_name(rings->object, name);
}

static struct ring_control *control_of(const struct bpf_rings *rings, uint32_t cpu)
{
	return (struct ring_control *)rings->controls.data + cpu;
}

static struct page *pages_of(const struct bpf_rings *rings, uint32_t cpu)
{
	if (rings->late[cpu].data)
		return rings->late[cpu].data;
	return (struct page *)rings->pages.data + control_of(rings, cpu)->first_page;
}

static void hand_over(struct bpf_rings *rings, uint32_t cpu, uint32_t first_page)
{
	struct ring_control *control = control_of(rings, cpu);
	control->late = rings->late[cpu].data != NULL;
	control->first_page = first_page;
	rings->identity.writer = cpu;
	pages_label(pages_of(rings, cpu), rings->pages_per_cpu, &rings->identity);
	/* Pairs with the load of page_count in ring_turn_page(). */
	__atomic_store_n(&control->page_count, rings->pages_per_cpu, __ATOMIC_RELEASE);
}

int bpf_rings_load(struct bpf_rings *rings, struct bpf_object *object, enum stream stream,
		   const struct source_setup *setup)
{
	const struct cpus *cpus = setup->cpus;
	*rings = (struct bpf_rings){
		.object = object,
		.identity = {.ring_id = random_id(), .stream = stream},
		.cpu_count = cpus->possible,
		.pages_per_cpu = setup->pages_per_cpu,
		.late = calloc(cpus->possible, sizeof(*rings->late)),
	};
	if (!rings->late)
		return -ENOMEM;
	memcpy(rings->identity.boot_id, setup->boot_id, sizeof(rings->identity.boot_id));
	struct bpf_map *pages = find_map(rings, "lb_pages"),
		       *late = find_map(rings, "lb_late_pages");
	struct bpf_map *controls = find_map(rings, "lb_controls");
	bpf_map__set_max_entries(pages, cpus->online * rings->pages_per_cpu);
	bpf_map__set_max_entries(controls, cpus->possible);
	bpf_map__set_max_entries(late, cpus->possible);
	int r = bpf_object__load(object);
	if (r == 0)
		r = shared_array_map(pages, &rings->pages);
	if (r == 0)
		r = shared_array_map(controls, &rings->controls);
	if (r < 0)
		return r;
	for (uint32_t cpu = 0, given = 0; cpu < cpus->possible; cpu++) {
		control_of(rings, cpu)->used_bytes = PAGE_DATA_BYTES;
		if (cpus->generations[cpu])
			hand_over(rings, cpu, given++ * rings->pages_per_cpu);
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
	if (control_of(rings, cpu)->page_count)
		return 0;
	struct shared_array *own = &rings->late[cpu];
	int r = shared_array_new("lb_pages", PAGE_BYTES, rings->pages_per_cpu, BPF_F_INNER_MAP,
				 own);
	if (r == 0)
		r = bpf_map_update_elem(bpf_map__fd(find_map(rings, "lb_late_pages")), &cpu,
					&own->fd, BPF_ANY);
	if (r < 0) {
		shared_array_free(own);
		return fail_code(err, r, "cannot make its ring");
	}
	hand_over(rings, cpu, 0);
	return 0;
}

/* The kernel drops, and counts, an event that interrupts the same program. */
static uint64_t count_recursions(const struct bpf_object *object)
{
	uint64_t total = 0;
	struct bpf_program *program;
	bpf_object__for_each_program(program, object) {
		struct bpf_prog_info info = {0};
		uint32_t size = sizeof(info);
		if (bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) == 0)
			total += info.recursion_misses;
	}
	return total;
}

bool bpf_rings_view(const struct bpf_rings *rings, ring_views *views, uint64_t *lost)
{
	for (uint32_t cpu = 0; cpu < rings->cpu_count; cpu++) {
		const struct ring_control *control = control_of(rings, cpu);
		*lost += __atomic_load_n(&control->lost, __ATOMIC_RELAXED);
		if (!control->page_count)
			continue;
		struct ring_view view = {
			.pages = pages_of(rings, cpu),
			.page_count = rings->pages_per_cpu,
			.stream = rings->identity.stream,
			.writer = cpu,
		};
		/* Pairs with ring_commit(): the sequence read next is at least that of this event.
		 */
		view.events = __atomic_load_n(&control->events, __ATOMIC_ACQUIRE);
		view.sequence = __atomic_load_n(&control->sequence, __ATOMIC_ACQUIRE);
		if (!vec_push(views, view))
			return false;
	}
	*lost += count_recursions(rings->object);
	return true;
}
