#include "profile_output.h"

#include "cgroup_output.h"
#include "profiles.h"
#include "service_output.h"
#include "stack_output.h"

static const struct profile_facts *chosen_profile(const struct state *state,
						  const struct profile_choice *choice,
						  enum latency_kind kind)
{
	return !choice->kinds || (choice->kinds & KIND_BIT(kind)) ? state_profile(state, kind)
								  : NULL;
}

static struct error task_text(const char *comm, uint32_t id)
{
	struct error text = {"?"};
	if (id != ID_UNKNOWN)
		error_set(&text, "%s (%u)", *comm ? comm : "?", id);
	return text;
}

static void show_row(const struct offender *row, const struct reader *reader,
		     const struct profile_choice *choice)
{
	const struct offender_facts *facts = &row->facts;
	uint64_t end_ns = reader_extent(reader).end_ns;
	struct error key = facts->by_process ? task_text(row->name, facts->pid)
					     : offender_key_text(row, reader_state(reader));
	struct container_text container = cgroup_container_text(
		state_cgroup(reader_state(reader), facts->pid, row->stack.time_ns), true);
	output_line(&results, "  %9s %9s %11s %9s  %-24s %s%s%s", duration_text(facts->max_ns).text,
		    duration_text(facts->total_ns).text, count_text(facts->count).text,
		    duration_text(end_ns - LESSER(row->stack.time_ns, end_ns)).text,
		    task_text(row->comm, facts->tid).message, *key.message ? key.message : "?",
		    *container.text ? ", container " : "", container.text);
	if (!choice->with_stacks)
		return;
	struct frame_list list = stack_resolve(&row->stack, reader_state(reader));
	output_frames_brief(&results, list, "      ");
	free(list.frames);
}

static void show_remarks(const struct profile_facts *profile, bool has_rows)
{
	if (profile->resolution_ns)
		output_line(
			&results,
			"  Found by late timer ticks: each may have been up to %s longer, and shorter ones can go unseen.",
			duration_text(profile->resolution_ns).text);
	else if (profile->floor_ns)
		output_line(&results,
			    has_rows ? "  The rows count those of %s or more."
				     : "  None took %s or more.",
			    duration_text(profile->floor_ns).text);
	if (profile->dropped)
		output_line(
			&results,
			"  %s gave way to worse offenders, so the rows' counts and totals may be too low.",
			count_text(profile->dropped).text);
	if (profile->missed)
		output_line(&results, "  %s could not be measured.",
			    count_text(profile->missed).text);
}

static void show_heading(const struct profile_facts *profile)
{
	const struct kind_facts *facts = kind_facts(profile->kind);
	uint64_t count = buckets_count(profile->buckets);
	if (count)
		output_line(&results, "%s (%s): %s, taking %s; half under %s, 99%% under %s",
			    facts->name, facts->measures, count_text(count).text,
			    duration_text(profile->total_ns).text,
			    duration_text(buckets_quantile_ns(profile->buckets, 0.5)).text,
			    duration_text(buckets_quantile_ns(profile->buckets, 0.99)).text);
	else if (profile->resolution_ns)
		output_line(&results, "%s (%s): none, by timer ticks every %s", facts->name,
			    facts->measures, duration_text(profile->resolution_ns).text);
	else
		output_line(&results, "%s (%s): none", facts->name, facts->measures);
}

static bool show_profile(const struct profile_facts *profile, const struct reader *reader,
			 const struct profile_choice *choice)
{
	AUTO_VEC offender_list rows = {0};
	if (!profile_rows(reader_state(reader), profile->kind, choice->by_process, &rows))
		return false;
	output_raw(&results, "\n");
	show_heading(profile);
	if (!buckets_count(profile->buckets) && !profile->missed)
		return true;
	/* One histogram of all services together would say little of any. */
	bool has_services = kind_is(profile->kind, KIND_HAS_SERVICES) &&
			    state_service_at(reader_state(reader), 0);
	if (choice->with_bars && !has_services)
		show_histogram(profile->buckets);
	if (rows.count)
		output_line(&results, "  %9s %9s %11s %9s  %-24s %s", "MAX", "TOTAL", "COUNT",
			    "MAX AGO", "MAX TASK",
			    rows.items->facts.by_process ? "PROCESS"
							 : kind_facts(profile->kind)->key_title);
	for (size_t i = 0; i < LESSER(rows.count, choice->rows); i++)
		show_row(&rows.items[i], reader, choice);
	if (choice->with_bars || profile->resolution_ns)
		show_remarks(profile, rows.count);
	return !choice->with_bars || !has_services ||
	       show_services_text(reader_state(reader), profile->kind, choice->rows);
}

bool show_profiles_text(const struct reader *reader, const struct profile_choice *choice)
{
	const struct summary *summary = reader_summary(reader);
	struct error absent = {""};
	bool is_first = true;
	if (choice->initcalls) {
		show_initcalls_text(choice->initcalls, choice->rows);
		if (summary_is_boot(summary))
			return true;
		output_raw(&results, "\n");
	}
	each_profiled_kind(kind) {
		const struct profile_facts *profile =
			chosen_profile(reader_state(reader), choice, kind);
		if (!profile && (!choice->kinds || (choice->kinds & KIND_BIT(kind))))
			error_set(&absent, "%s%s%s", absent.message, *absent.message ? ", " : "",
				  kind_facts(kind)->name);
		if (profile && is_first)
			output_line(&results, "%s on %s, up to %s; scope: %s",
				    duration_text(summary->end_ns -
						  LESSER(profile->since_ns, summary->end_ns))
					    .text,
				    or_unknown(summary->hostname), end_date(summary).text,
				    or_unknown(summary->scope));
		is_first &= !profile;
		if (profile && !show_profile(profile, reader, choice))
			return false;
	}
	output_raw(&results, *absent.message && !is_first ? "\n" : "");
	if (*absent.message)
		output_line(&results, "Not measured: %s; see the recorder's --profile.",
			    absent.message);
	return true;
}

static void json_row(struct json *json, const struct offender *row, const struct state *state)
{
	const struct offender_facts *facts = &row->facts;
	struct error key = offender_key_text(row, state);
	const struct symbol *symbol =
		offender_has_address(row)
			? kernel_frame(state, facts->key, row->stack.time_ns).symbol
			: NULL;
	uint64_t start_ns = row->stack.time_ns - LESSER(facts->max_ns, row->stack.time_ns),
		 wall_ns = state_wall_ns(state, start_ns);
	json_open(json, NULL, "{");
	json_text(json, "key", key.message);
	json_string(json, "function", symbol ? symbol->name : NULL);
	json_number(json, "count", facts->count);
	json_number(json, "total_ns", facts->total_ns);
	json_number(json, "max_ns", facts->max_ns);
	json_number(json, "start_ns", start_ns);
	json_number_if(json, "wall_ns", wall_ns, wall_ns);
	json_number_if(json, "pid", facts->pid != ID_UNKNOWN, facts->pid);
	json_number_if(json, "tid", facts->tid != ID_UNKNOWN, facts->tid);
	json_text(json, "comm", row->comm);
	json_cgroup(json, state_cgroup(state, facts->pid, row->stack.time_ns));
	if (stack_is_empty(&row->stack))
		json_null(json, "stack");
	else
		output_stack_json(json, &row->stack, state);
	json_close(json, "}");
}

static bool json_profile(struct json *json, const struct profile_facts *profile,
			 const struct state *state, const struct profile_choice *choice)
{
	AUTO_VEC offender_list rows = {0};
	if (!profile_rows(state, profile->kind, choice->by_process, &rows))
		return false;
	json_open(json, NULL, "{");
	json_string(json, "kind", kind_facts(profile->kind)->name);
	json_number(json, "since_ns", profile->since_ns);
	json_number(json, "count", buckets_count(profile->buckets));
	json_number(json, "total_ns", profile->total_ns);
	json_number(json, "floor_ns", profile->floor_ns);
	json_number(json, "resolution_ns", profile->resolution_ns);
	json_number(json, "missed", profile->missed);
	json_number(json, "dropped", profile->dropped);
	json_histogram(json, profile->buckets);
	if (kind_is(profile->kind, KIND_HAS_SERVICES) &&
	    !json_services(json, state, profile->kind, choice->rows))
		return false;
	json_open(json, "rows", "[");
	for (size_t i = 0; i < LESSER(rows.count, choice->rows); i++)
		json_row(json, &rows.items[i], state);
	json_close(json, "]");
	json_close(json, "}");
	return true;
}

bool show_profiles_json(const struct reader *reader, const struct profile_choice *choice)
{
	const struct summary *summary = reader_summary(reader);
	struct json json = json_result();
	json_number_if(&json, "time_ns", summary->end_ns, summary->end_ns);
	json_string(&json, "by", choice->by_process ? "process" : "key");
	json_open(&json, "profiles", "[");
	each_profiled_kind(kind) {
		const struct profile_facts *profile =
			chosen_profile(reader_state(reader), choice, kind);
		if (profile && !json_profile(&json, profile, reader_state(reader), choice))
			return false;
	}
	json_close(&json, "]");
	show_initcalls_json(&json, choice->initcalls, choice->rows);
	json_recorder(&json, summary);
	json_close(&json, "}");
	return true;
}
