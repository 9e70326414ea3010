#include "probe_plan.h"

#include <stdio.h>

bool planned_place_next(const struct planned_probe *planned, const struct probe **place)
{
	const struct probe *first = planned->first;
	const struct probe_set *set = &planned->resolved->set;
	for (const struct probe *each = *place ? *place + 1 : first;
	     each < set->all.items + set->all.count &&
	     strcmp(each->name.text, first->name.text) == 0;
	     each++) {
		if (strcmp(each->event.text, first->event.text) == 0 &&
		    strcmp(each->group.text, first->group.text) == 0) {
			*place = each;
			return true;
		}
	}
	return false;
}

static bool is_same(const struct planned_probe *known, const struct resolved *resolved,
		    const struct probe *probe)
{
	return strcmp(known->first->event.text, probe->event.text) == 0 &&
	       strcmp(known->first->group.text, probe->group.text) == 0 &&
	       strcmp(resolved_target(known->resolved).text, resolved_target(resolved).text) == 0;
}

static int add_event(struct probe_plan *plan, const struct resolved *resolved,
		     const struct probe *probe, struct error *err)
{
	vec_each(known, &plan->events)
		if (is_same(*known, resolved, probe))
			return vec_push(&plan->latest, *known) ? 0 : fail_memory(err);
	if (plan->events.count == PLANNED_PROBES_MAX)
		return fail(err, -E2BIG,
			    "at most %d probes can be recorded at once; narrow the wildcard",
			    PLANNED_PROBES_MAX);
	struct planned_probe *planned = calloc(1, sizeof(*planned));
	if (!planned || !vec_push(&plan->events, planned)) {
		free(planned);
		return fail_memory(err);
	}
	*planned = (struct planned_probe){.resolved = resolved, .first = probe};
	snprintf(planned->name, sizeof(planned->name), PROBE_PREFIX "%s", probe->name.text);
	return vec_push(&plan->latest, planned) ? 0 : fail_memory(err);
}

int probe_plan_add(struct probe_plan *plan, const struct event_request *request,
		   const struct probe_options *options, struct error *err)
{
	AUTO_VALUE(bytes_clear) struct bytes name = {0};
	bytes_printf(&name, "%s%s%.*s", request->pattern + strlen(PROBE_PREFIX),
		     request->binary ? "@" : "", (int)request->binary_bytes,
		     request->binary ? request->binary : "");
	struct resolved *resolved = calloc(1, sizeof(*resolved));
	if (name.failed || !resolved || !vec_push(&plan->builds, resolved)) {
		free(resolved);
		return fail_memory(err);
	}
	struct probe_request parsed;
	int r = probe_request_parse((char *)name.data, &parsed, err);
	r = r < 0 ? r : probe_resolve(&parsed, options, USE_RECORDING, resolved, err);
	plan->latest.count = 0;
	vec_each(probe, &resolved->set.all)
		if (r == 0 && probe->is_first)
			r = add_event(plan, resolved, probe, err);
	return r;
}

void probe_plan_clear(struct probe_plan *plan)
{
	vec_each(resolved, &plan->builds) {
		resolved_clear(*resolved);
		free(*resolved);
	}
	vec_each(planned, &plan->events)
		free(*planned);
	vec_clear(&plan->builds);
	vec_clear(&plan->events);
	vec_clear(&plan->latest);
}
