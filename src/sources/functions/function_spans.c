#include "function_spans.h"

#include "formatted.h"
#include "function_search.h"
#include "scheduler.skel.h"

#include <bpf/bpf.h>

/* The others are found when they are first returned to. */
#define FILE_SITES_MAX 256

int function_spans_add(struct function_spans *spans, const char *text, struct error *err)
{
	const char *equals = strchr(text, '='), *at = equals ? strchr(equals, '@') : NULL;
	if (!at || equals == text || at == equals + 1 || !at[1])
		return fail(
			err, -EINVAL,
			"write '%.64s' as NAME=FUNCTION@BINARY, like command=processCommand@redis-server",
			text);
	if (spans->count == FUNCTION_SPANS_MAX)
		return fail(err, -E2BIG, "at most %d can be given", FUNCTION_SPANS_MAX);
	struct function_span *span = &spans->items[spans->count];
	if ((size_t)(equals - text) >= sizeof(span->name) ||
	    (size_t)(at - equals) > sizeof(span->function))
		return fail(err, -E2BIG, "the name may have %zu bytes, and the function %zu",
			    sizeof(span->name) - 1, sizeof(span->function) - 1);
	*span = (struct function_span){.binary = at + 1};
	memcpy(span->name, text, (size_t)(equals - text));
	memcpy(span->function, equals + 1, (size_t)(at - equals - 1));
	spans->count++;
	return 0;
}

/* What one span comes to. */
struct timed {
	struct found_functions found;
	struct call_places places[FOUND_FUNCTIONS_MAX];
};

static void timed_clear(struct timed *timed)
{
	found_functions_clear(&timed->found);
	for (size_t i = 0; i < ARRAY_SIZE(timed->places); i++)
		call_places_clear(&timed->places[i]);
}

static int find_timed(const struct function_spans *spans, const struct function_span *span,
		      struct timed *timed, struct error *err)
{
	struct found_functions *found = &timed->found;
	int r = functions_search(span->binary, span->function, spans->cache, found, err);
	if (r < 0)
		return fail(err, r, "--span: %s", err->message);
	for (size_t i = 0; r == 0 && i < found->starts.count; i++)
		r = call_places_find(&(struct callee){.file = &found->binary.file,
						      .debug = &found->debug,
						      .address = found->starts.items[i],
						      .cold_parts = &found->cold_parts,
						      .copies = &found->starts,
						      .is_go = found->go_unwinders.count},
				     &timed->places[i]);
	if (r == -EOPNOTSUPP)
		return fail(
			err, r,
			"--span: %s in %s begins with instructions that kernels cannot probe safely; time its caller",
			span->function, span->binary);
	return r < 0 ? fail_memory(err) : 0;
}

int function_spans_check(const struct function_spans *spans, struct error *err)
{
	int r = 0;
	for (size_t i = 0; r == 0 && i < spans->count; i++) {
		AUTO_VALUE(timed_clear) struct timed timed = {0};
		r = find_timed(spans, &spans->items[i], &timed, err);
	}
	return r;
}

int function_spans_add_place(const struct latency *latency, struct breakpoints *breakpoints,
			     const struct elf_file *file, uint64_t address, struct call_place what)
{
	struct breakpoint wanted = {.program_fd = bpf_program__fd(latency->bpf->progs.lb_call),
				    .file_fd = file->fd};
	uint64_t key;
	if (!elf_offset_of(file, address, true, &wanted.offset))
		return -ENOEXEC;
	int is_new = breakpoints_add(breakpoints, &wanted, &key);
	if (is_new < 0)
		return is_new;
	int map_fd = bpf_map__fd(latency->bpf->maps.lb_call_places);
	struct call_place place = {0};
	if (!is_new)
		bpf_map_lookup_elem(map_fd, &key, &place);
	place.begins |= what.begins;
	place.ends |= what.ends;
	place.restarts |= what.restarts;
	place.may_end_elsewhere |= what.may_end_elsewhere;
	place.is_return_site |= what.is_return_site;
	place.unwinds_goroutine |= what.unwinds_goroutine;
	return bpf_map_update_elem(map_fd, &key, &place, BPF_ANY);
}

struct planner {
	const struct latency *latency;
	struct breakpoints *breakpoints;
	const struct found_functions *found;
	uint32_t span;
	int failure;
};

static void plan_place(struct planner *planner, uint64_t address, struct call_place what)
{
	if (!planner->failure)
		planner->failure =
			function_spans_add_place(planner->latency, planner->breakpoints,
						 &planner->found->binary.file, address, what);
}

static void plan_sites(struct planner *planner, uint64_t function, uint64_t entry)
{
	const struct found_functions *found = planner->found;
	const struct scheduler_bpf *bpf = planner->latency->bpf;
	addresses sites = {0};
	bpf->bss->spans_with_sites |= 1U << planner->span;
	if (!return_sites_find(&found->binary.file, function, FILE_SITES_MAX, &sites))
		planner->failure = -ENOMEM;
	vec_each(address, &sites) {
		uint64_t place = return_site_place(&found->binary.file, &found->debug, *address);
		if (!place)
			continue;
		plan_place(planner, place, (struct call_place){.is_return_site = true});
		bpf_map_update_elem(
			bpf_map__fd(bpf->maps.lb_file_sites),
			&(struct return_site){.span = planner->span, .address = *address - entry},
			&(uint32_t){SITE_PROBED}, BPF_ANY);
	}
	vec_clear(&sites);
}

/* The kernel sets them in this order, and no call may be seen to begin without its end. */
static void plan_function(struct planner *planner, uint64_t function,
			  const struct call_places *places)
{
	uint16_t bit = (uint16_t)(1U << planner->span);
	vec_each(address, &places->returns)
		plan_place(planner, *address, (struct call_place){.ends = bit});
	vec_each(address, &places->restarts)
		plan_place(planner, *address, (struct call_place){.restarts = bit});
	if (places->ends_elsewhere)
		plan_sites(planner, function, places->entry);
	plan_place(planner, places->entry,
		   (struct call_place){.begins = bit,
				       .may_end_elsewhere = places->ends_elsewhere ? bit : 0});
}

int function_spans_plan(const struct latency *latency, const struct source_setup *setup,
			struct error *err)
{
	const struct function_spans *spans = &latency->config->spans;
	/* The map may be adopted, and the files have changed since. */
	if (spans->count)
		bpf_hash_empty(latency->bpf->maps.lb_file_sites);
	for (uint32_t span = 0; span < spans->count; span++) {
		AUTO_VALUE(timed_clear) struct timed timed = {0};
		int r = find_timed(spans, &spans->items[span], &timed, err);
		if (r < 0)
			return r;
		const struct found_functions *found = &timed.found;
		if (*found->warning.message)
			setup->notice(setup->context, 0, FORCED_TEXT, &found->warning);
		struct planner planner = {.latency = latency,
					  .breakpoints = setup->breakpoints,
					  .found = found,
					  .span = span};
		latency->bpf->bss->go_spans |= (uint32_t)(found->go_unwinders.count > 0) << span;
		vec_each(address, &found->go_unwinders)
			plan_place(&planner, *address,
				   (struct call_place){.unwinds_goroutine = true});
		for (size_t i = 0; i < found->starts.count; i++)
			plan_function(&planner, found->starts.items[i], &timed.places[i]);
		if (planner.failure)
			return fail_code(err, planner.failure,
					 "cannot plan the probes of the span %s",
					 spans->items[span].name);
	}
	return 0;
}

void function_spans_define(const struct function_spans *spans, uint64_t ring_id,
			   struct bytes *records)
{
	static const struct {
		enum app_kind kind;
		enum app_type types[2];
		const char *fields;
	} shapes[CALL_RECORDS] = {
		[CALL_BEGIN] = {APP_BEGIN},
		[CALL_END] = {.kind = APP_END, .types = {APP_UINT}, .fields = "duration_ns\n"},
		[CALL_END_MOVED] = {.kind = APP_END,
				    .types = {APP_UINT, APP_UINT},
				    .fields = "duration_ns\nbegin_tid\n"},
		[CALL_ABANDONED] = {.kind = APP_END,
				    .types = {APP_BOOL, APP_UINT},
				    .fields = "abandoned\nbegin_ns\n"},
		[CALL_MISSED] = {.kind = APP_END,
				 .types = {APP_BOOL, APP_UINT},
				 .fields = "missed\nbegin_ns\n"},
	};
	for (uint32_t span = 0; span < spans->count; span++) {
		struct formatted name = formatted("app:%s", spans->items[span].name);
		for (uint32_t record = CALL_BEGIN; record < CALL_RECORDS; record++) {
			uint32_t shape = shapes[record].kind << SHAPE_KIND_SHIFT |
					 shapes[record].types[1] << 3 | shapes[record].types[0];
			state_record_append(
				records,
				&(struct state_record){
					.type = STATE_DEFINITION,
					.definition = {.ring_id = ring_id,
						       .id = call_record_type(span, record),
						       .shape = shape},
					.text = {name.text, shapes[record].fields}});
		}
	}
}
