#include "return_sites.h"

#include "call_places.h"
#include "debug_files.h"
#include "function_spans.h"
#include "scheduler.skel.h"
#include "seed.h"

#include <bpf/bpf.h>
#include <inttypes.h>

/* Each costs every thread of the scope a perf event. */
#define NEW_EVENTS_MAX 64

_Static_assert(PROBE_DISTANCE_MAX <= RETURN_SITE_BYTES, "the program must accept every place");

static int plan_site(struct return_sites *sites, const struct return_site *site)
{
	struct code_mapping mapping;
	char path[96];
	if (!seed_find_mapping(site->pid, site->address, &mapping, path, sizeof(path)))
		return -ENOENT;
	snprintf(path, sizeof(path), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, site->pid,
		 mapping.start, mapping.start + mapping.bytes);
	AUTO_VALUE(elf_file_close) struct elf_file file = {0};
	AUTO_VALUE(elf_file_close) struct elf_file debug = {0};
	uint64_t address;
	if (elf_file_open(path, &file) < 0 ||
	    !elf_address_of(&file, site->address - mapping.start + mapping.offset, &address))
		return -ENOEXEC;
	elf_file_open_debug(&file, site->pid, &debug);
	uint64_t place = return_site_place(&file, &debug, address);
	return place ? function_spans_add_place(sites->latency, sites->breakpoints, &file, place,
						(struct call_place){.is_return_site = true})
		     : -ENOEXEC;
}

static int on_request(void *context, void *data, size_t size)
{
	struct return_sites *sites = context;
	const struct return_site *site = data;
	size_t events = sites->breakpoints->events.count;
	if (size == sizeof(*site) && sites->events_left && plan_site(sites, site) >= 0)
		(void)vec_push(&sites->planned, *site);
	sites->events_left -= (unsigned)(sites->breakpoints->events.count - events);
	return 0;
}

int return_sites_start(struct return_sites *sites)
{
	const struct scheduler_bpf *bpf = sites->latency->bpf;
	bpf_hash_empty(bpf->maps.lb_seen_sites);
	sites->events_left = NEW_EVENTS_MAX;
	sites->requests =
		ring_buffer__new(bpf_map__fd(bpf->maps.lb_site_asks), on_request, sites, NULL);
	return sites->requests ? 0 : negative_errno();
}

int return_sites_fd(const struct return_sites *sites)
{
	return sites->requests ? ring_buffer__epoll_fd(sites->requests) : -1;
}

void return_sites_plan(struct return_sites *sites)
{
	if (sites->requests)
		ring_buffer__consume(sites->requests);
}

void return_sites_settle(struct return_sites *sites, bool are_set)
{
	for (size_t i = 0; are_set && i < sites->planned.count; i++)
		bpf_map_update_elem(bpf_map__fd(sites->latency->bpf->maps.lb_seen_sites),
				    &sites->planned.items[i], &(uint32_t){SITE_PROBED}, BPF_ANY);
	sites->planned.count = 0;
}
