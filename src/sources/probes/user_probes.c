#include "user_probes.h"

#include "function_code.h"
#include "skipped_runs.h"
#include "user_probes.skel.h"

#include <bpf/bpf.h>

static uint32_t count_arguments(const struct probe *probe)
{
	uint32_t count = 0;
	const char *rest = probe->arguments;
	for (struct fetched each; fetched_next(&rest, &each);)
		count++;
	return count;
}

int user_probes_load(struct user_probes *probes, const struct event_plan *plan, uint32_t cpu_count,
		     uint32_t buffer_bytes, struct error *err)
{
	uint32_t places = 0, fetches = 1;
	vec_each(traced, &plan->traced) {
		for (const struct probe *each = NULL;
		     traced_is_in_program(traced) && planned_place_next(traced->probe, &each);) {
			places++;
			fetches += count_arguments(each);
		}
	}
	if (!places)
		return 0;
	struct user_probes_bpf *bpf = probes->bpf = user_probes_bpf__open();
	if (!bpf)
		return fail_errno(err, "cannot open the probes' BPF programs");
	bpf_map__set_max_entries(bpf->maps.lb_probed, places);
	bpf_map__set_max_entries(bpf->maps.lb_fetches, fetches);
	bpf_map__set_max_entries(bpf->maps.lb_hits_lost, cpu_count * HIT_MODES);
	bpf_map__set_max_entries(bpf->maps.lb_hits, buffer_bytes);
	int r = user_probes_bpf__load(bpf);
	if (r == 0)
		r = shared_array_map(bpf->maps.lb_hits_lost, &probes->lost);
	return r < 0 ? bpf_failure(r, "probes in programs", err) : 0;
}

static struct user_place *place_of(struct user_probes *probes, uint64_t key)
{
	if (idmap_get(&probes->place_by_key, key) == NO_INDEX &&
	    (!idmap_put(&probes->place_by_key, key, (uint32_t)probes->places.count) ||
	     !vec_push(&probes->places, (struct user_place){.key = key})))
		return NULL;
	return vec_at(&probes->places, idmap_get(&probes->place_by_key, key));
}

static int add_place(struct user_probes *probes, const struct elf_file *file,
		     const struct probe *probe, struct breakpoints *breakpoints, struct error *err)
{
	char *rest;
	struct breakpoint wanted = {.program_fd = bpf_program__fd(probes->bpf->progs.lb_probe),
				    .file_fd = file->fd,
				    .offset = strtoull(probe->place, &rest, 0),
				    .is_return = probe->is_return};
	wanted.semaphore_offset = *rest == '(' ? strtoull(rest + 1, NULL, 0) : 0;
	uint64_t address, key;
	struct instruction first;
	if (!elf_address_of(file, wanted.offset, &address) ||
	    !instruction_at(file, address, &first) || !first.takes_probe)
		return fail(err, -EOPNOTSUPP,
			    "%s begins with an instruction that kernels cannot probe safely",
			    probe->name.text);
	struct fetch_plan plans[PLACE_FETCHES_MAX];
	size_t count = 0;
	const char *arguments = probe->arguments;
	for (struct fetched each; fetched_next(&arguments, &each); count++)
		if (count == ARRAY_SIZE(plans) ||
		    !fetch_plan_make(&each, wanted.offset, &plans[count]))
			return fail(
				err, -EOPNOTSUPP,
				"only ftrace can fetch the argument %.*s of %s; cache it without that one, or use `lookback probe add`",
				(int)each.name.length, each.name.text, probe->name.text);
	int r = breakpoints_add(breakpoints, &wanted, &key);
	if (r < 0)
		return fail_code(err, r, "cannot set %s", probe->name.text);
	struct user_place *place = place_of(probes, key);
	if (place && place->plans.count + count > PLACE_FETCHES_MAX)
		return fail(err, -E2BIG, "the probes at the place of %s have over %d arguments",
			    probe->name.text, PLACE_FETCHES_MAX);
	bool has_memory = place && vec_push(&place->events, (uint32_t)probes->events.count - 1);
	for (size_t i = 0; has_memory && i < count; i++)
		has_memory = vec_push(&place->plans, plans[i]);
	return has_memory ? 0 : fail_memory(err);
}

int user_probes_add(struct user_probes *probes, struct user_event event,
		    struct breakpoints *breakpoints, struct error *refusal, struct error *err)
{
	if (!vec_push(&probes->events, event))
		return fail_memory(err);
	struct user_event *added = &probes->events.items[probes->events.count - 1];
	const struct traced *traced = event.traced;
	int r = event_filter_parse(traced->filter, event.definition, &added->filter, err);
	if (r == 0)
		r = event_filter_parse(traced->trigger_filter, event.definition,
				       &added->trigger_filter, err);
	if (r < 0)
		return r;
	size_t set = 0;
	for (const struct probe *each = NULL; planned_place_next(traced->probe, &each);) {
		int placed = add_place(probes, &traced->probe->resolved->binary.file, each,
				       breakpoints, err);
		if (placed == -ENOMEM)
			return placed;
		set += placed == 0;
		r = placed < 0 ? placed : r;
	}
	if (set && r)
		*refusal = *err;
	return set ? 0 : r;
}

int user_probes_commit(const struct user_probes *probes, struct error *err)
{
	uint32_t next_fetch = 0;
	int r = 0;
	vec_each(place, &probes->places) {
		struct probed_place probed = {.index = (uint32_t)(place - probes->places.items),
					      .first_fetch = next_fetch,
					      .fetch_count = (uint32_t)place->plans.count};
		vec_each(index, &place->events) {
			probed.mode = probes->events.items[*index].mode;
			probed.with_stack |= probes->events.items[*index].traced->with_stack;
		}
		for (size_t i = 0; r == 0 && i < place->plans.count; i++, next_fetch++)
			r = bpf_map_update_elem(bpf_map__fd(probes->bpf->maps.lb_fetches),
						&next_fetch, &place->plans.items[i].fetch, BPF_ANY);
		if (r == 0)
			r = bpf_map_update_elem(bpf_map__fd(probes->bpf->maps.lb_probed),
						&place->key, &probed, BPF_ANY);
	}
	return r < 0 ? bpf_failure(r, "probes in programs", err) : 0;
}

void user_probes_clear(struct user_probes *probes)
{
	vec_each(event, &probes->events) {
		event_filter_clear(&event->filter);
		event_filter_clear(&event->trigger_filter);
	}
	vec_each(place, &probes->places) {
		vec_clear(&place->events);
		vec_clear(&place->plans);
	}
	vec_clear(&probes->events);
	vec_clear(&probes->places);
	idmap_clear(&probes->place_by_key);
	shared_array_free(&probes->lost);
	user_probes_bpf__destroy(TAKE(probes->bpf));
}

int user_probes_fd(const struct user_probes *probes)
{
	return probes && probes->bpf ? bpf_map__fd(probes->bpf->maps.lb_hits) : -1;
}

void user_probes_ignore(const struct user_probes *probes, uint32_t pid)
{
	if (probes->bpf)
		probes->bpf->bss->ignored_pid = pid;
}

void user_probes_count_skipped(const struct user_probes *probes, struct summary *summary)
{
	if (probes->bpf)
		skipped_runs_add(probes->bpf->obj, NULL, summary);
}
