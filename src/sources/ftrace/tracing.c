#include "tracing.h"

#include "event_format.h"
#include "probe_events.h"
#include "trace_scope.h"
#include "units.h"

#include <sys/eventfd.h>

#define TRIGGER_PAGES 16
#define HIT_QUEUE_MIN_BYTES (256 * KIB)
#define HIT_QUEUE_MAX_BYTES (8 * MIB)

_Static_assert(HIT_MODES == GROUP_PROGRAMS, "a hit's mode is its group's other bits");

static unsigned group_of(const struct traced *traced)
{
	return (traced->streams ? GROUP_STREAMS : 0) | (traced->with_stack ? GROUP_STACKS : 0) |
	       (traced_is_in_program(traced) ? GROUP_PROGRAMS : 0);
}

static unsigned groups_of(const struct traced *traced)
{
	if (traced_is_in_program(traced))
		return 1U << group_of(traced);
	return (unsigned)traced->is_recorded << group_of(traced) | (unsigned)traced->triggers
									   << GROUP_TRIGGERS;
}

const struct trace_definition *tracing_definition(const struct tracing *tracing, const char *name)
{
	return trace_definition_named(state_trace_catalog(tracing->defined), name);
}

void tracing_define_some(const struct tracing *tracing, const struct event_plan *plan, bool of_boot,
			 struct bytes *records)
{
	struct cursor all = cursor_over(tracing->definitions.data, tracing->definitions.size);
	bool is_wanted = false;
	for (struct state_record record; state_record_next(&all, &record) > 0;) {
		if (record.type == STATE_TRACE_EVENT) {
			is_wanted = false;
			vec_each(traced, &plan->traced)
				is_wanted |= (of_boot ? traced->is_from_boot : traced->streams) &&
					     (traced->probe ? traced->probe->event_id ==
								      record.trace_event.id
							    : strcmp(traced_event(traced),
								     record.text[0]) == 0);
		}
		if (is_wanted || record.type == STATE_LABEL)
			state_record_append(records, &record);
	}
}

static int learn_stacks(struct tracing *tracing, struct error *err)
{
	AUTO(state_free) struct state *state = NULL;
	const struct trace_definition *kernel, *user;
	int r = event_format_load(tracing->root_fd, "ftrace:kernel_stack", &state, &kernel, err);
	if (r < 0)
		return r;
	const struct trace_field *count = trace_field_named(kernel, "size"),
				 *frames = trace_field_named(kernel, "caller");
	if (count && frames)
		tracing->stacks = (struct stack_layout){.kernel_id = (uint16_t)kernel->id,
							.count_offset = count->facts.offset,
							.kernel_offset = frames->facts.offset};
	state_free(TAKE(state));
	r = event_format_load(tracing->root_fd, "ftrace:user_stack", &state, &user, err);
	if (r < 0)
		return r;
	frames = trace_field_named(user, "caller");
	if (!frames || !tracing->stacks.kernel_id)
		return fail(err, -EPROTO, "this kernel's ftrace writes stacks in an unknown way");
	tracing->stacks.user_id = (uint16_t)user->id;
	tracing->stacks.user_offset = frames->facts.offset;
	return 0;
}

static int open_groups(struct tracing *tracing, const struct event_plan *plan,
		       const struct source_setup *setup, struct error *err)
{
	unsigned used = 0;
	vec_each(traced, &plan->traced)
		used |= groups_of(traced);
	uint32_t recorded = (uint32_t)__builtin_popcount(used & ~(1U << GROUP_TRIGGERS));
	int r = 0;
	for (unsigned kind = 0; r == 0 && kind < GROUP_COUNT; kind++) {
		if (!(used & 1U << kind))
			continue;
		uint32_t pages =
			kind == GROUP_TRIGGERS
				? TRIGGER_PAGES
				: setup->budget->pages_per_cpu[STREAM_TRACE] / GREATER(recorded, 1);
		r = group_open(&tracing->groups[kind], kind, tracing->root_fd, pages, setup, err);
		if (r == 0 && (kind & GROUP_STACKS) && !(kind & GROUP_PROGRAMS) &&
		    !tracing->stacks.user_id)
			r = learn_stacks(tracing, err);
	}
	return r;
}

static int set_probe(struct tracing *tracing, struct planned_probe *probe,
		     const struct source_setup *setup, struct error *err)
{
	const struct trace_group *group = tracing->groups;
	while (!group_is_used(group))
		group++;
	struct error refusal = {""};
	tracing->has_probes = true;
	int r = probe_add_for(tracing->root_fd, &group->instance, probe, &refusal, err);
	if (*refusal.message)
		setup->notice(setup->context, 0, "some copies of a function are left out",
			      &refusal);
	return r;
}

static int enable(struct tracing *tracing, const struct traced *traced,
		  struct event_formats *formats, struct error *err)
{
	int r = 0;
	for (unsigned kind = 0; r == 0 && kind < GROUP_COUNT; kind++)
		if (groups_of(traced) & 1U << kind)
			r = group_enable(&tracing->groups[kind], tracing->root_fd, traced, err);
	return r < 0 ? r : event_formats_add(formats, traced, traced->filter, err);
}

/* A quarter of what ftrace's events get, which lasts for tens of milliseconds in a storm. */
static uint32_t hit_queue_bytes(const struct source_setup *setup)
{
	uint64_t share = (uint64_t)setup->budget->pages_per_cpu[STREAM_TRACE] *
			 setup->cpus->online * PAGE_BYTES / 4;
	uint32_t bytes = HIT_QUEUE_MIN_BYTES;
	while (bytes < HIT_QUEUE_MAX_BYTES && 2ULL * bytes <= share)
		bytes *= 2;
	return bytes;
}

static int add_user_probes(struct tracing *tracing, const struct event_plan *plan,
			   const struct source_setup *setup, struct error *err)
{
	int r = user_probes_load(&tracing->user_probes, plan, tracing->cpu_count,
				 hit_queue_bytes(setup), err);
	struct error refusal = {""};
	vec_each(traced, &plan->traced) {
		const struct trace_definition *definition =
			r == 0 && traced_is_in_program(traced) && traced->probe->event_id
				? trace_catalog_find(state_trace_catalog(tracing->defined),
						     traced->probe->event_id)
				: NULL;
		if (definition)
			r = user_probes_add(
				&tracing->user_probes,
				(struct user_event){.traced = traced,
						    .definition = definition,
						    .mode = group_of(traced) % HIT_MODES},
				setup->breakpoints, &refusal, err);
		if (r == -EOPNOTSUPP && !traced->is_required) {
			refusal = *err;
			r = 0;
		}
	}
	if (r == 0 && *refusal.message)
		setup->notice(setup->context, 0, "some places of probes are left out, such as this",
			      &refusal);
	return r < 0 ? r : user_probes_commit(&tracing->user_probes, err);
}

static int enable_all(struct tracing *tracing, const struct event_plan *plan,
		      const struct source_setup *setup, struct error *err)
{
	AUTO_VALUE(event_formats_clear)
	struct event_formats formats = {.root_fd = tracing->root_fd};
	struct error first = {""};
	size_t failed = 0;
	vec_each(resolved, &plan->probes.builds)
		if (*(*resolved)->warning.message)
			setup->notice(setup->context, 0, FORCED_TEXT, &(*resolved)->warning);
	vec_each(traced, &plan->traced) {
		int r = traced->probe ? set_probe(tracing, traced->probe, setup, err) : 0;
		r = r < 0 ? r : enable(tracing, traced, &formats, err);
		/* A filter that does not fit one of a wildcard's events is the user's to mend. */
		if (r < 0 && (traced->is_required || traced->filter || traced->trigger_filter ||
			      failed + 1 == plan->traced.count))
			return r;
		if (r < 0 && !failed++)
			first = *err;
	}
	if (failed)
		setup->notice(
			setup->context, 0,
			formatted("%zu of the events are left out, such as this", failed).text,
			&first);

	bytes_append(&tracing->definitions, formats.records.data, formats.records.size);
	if (tracing->definitions.failed)
		return fail_memory(err);
	int r = state_load(&formats.records, UINT64_MAX, &tracing->defined, err);
	if (r < 0)
		return r;
	vec_each(traced, &plan->traced) {
		const struct trace_definition *definition = tracing_definition(
			tracing, traced->is_call ? FUNCTION_EVENT : traced->name);
		if (definition && (definition->has_code || traced->with_stack))
			tracing->has_code |= 1U << group_of(traced);
	}
	return add_user_probes(tracing, plan, setup, err);
}

int tracing_start(const struct event_plan *plan, const struct source_setup *setup,
		  struct tracing **ret, struct error *err)
{
	AUTO(tracing_free) struct tracing *tracing = calloc(1, sizeof(*tracing));
	if (!tracing)
		return fail_memory(err);
	tracing->cpu_count = setup->cpus->possible;
	tracing->scope = setup->scope;
	tracing->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	tracing->root_fd = tracefs_open(err);
	if (tracing->root_fd < 0)
		return tracing->root_fd;
	if (tracing->wake_fd < 0 ||
	    shared_array_plain(sizeof(struct drain_control), &tracing->control) < 0)
		return fail_errno(err, "cannot start ftrace");
	int r = open_groups(tracing, plan, setup, err);
	if (r == 0)
		r = enable_all(tracing, plan, setup, err);
	/* The triggers' group starts last, so that the event that fires one is recorded. */
	for (struct trace_group *group = tracing->groups;
	     r == 0 && group < tracing->groups + GROUP_COUNT; group++) {
		r = group_is_used(group) ? trace_scope_apply(group, setup->scope, err) : 0;
		if (r == 0 && group_is_used(group))
			r = group_switch(group, true, err);
	}
	if (r == 0)
		*ret = TAKE(tracing);
	return r;
}

void tracing_free(struct tracing *tracing)
{
	if (!tracing)
		return;
	for (size_t kind = 0; kind < GROUP_COUNT; kind++)
		group_close(&tracing->groups[kind], tracing->root_fd);
	user_probes_clear(&tracing->user_probes);
	if (tracing->has_probes)
		probes_sweep(tracing->root_fd);
	close_fd(&tracing->root_fd);
	close_fd(&tracing->wake_fd);
	shared_array_free(&tracing->control);
	bytes_clear(&tracing->definitions);
	state_free(tracing->defined);
	free(tracing);
}

bool tracing_sweep(void)
{
	AUTO_CLOSE int root_fd = tracefs_open(NULL);
	size_t instances = root_fd < 0 ? 0 : instances_sweep(root_fd);
	return root_fd >= 0 && probes_sweep(root_fd) + instances;
}

void tracing_stop(struct tracing *tracing)
{
	for (size_t kind = 0; kind < GROUP_COUNT; kind++)
		if (group_is_used(&tracing->groups[kind]))
			group_switch(&tracing->groups[kind], false, NULL);
}

void tracing_fds(const struct tracing *tracing, int fds[TRACING_FDS])
{
	*fds++ = tracing ? tracing->root_fd : -1;
	*fds++ = tracing ? tracing->wake_fd : -1;
	*fds++ = tracing ? user_probes_fd(&tracing->user_probes) : -1;
	for (size_t kind = 0; kind < GROUP_COUNT; kind++) {
		bool is_used = tracing && group_is_used(&tracing->groups[kind]);
		*fds++ = is_used ? tracing->groups[kind].instance.fd : -1;
		*fds++ = is_used ? tracing->groups[kind].instance.hold_fd : -1;
	}
}
