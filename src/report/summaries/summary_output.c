#include "summary_output.h"

#include "clocks.h"
#include "console.h"
#include "stall_rows.h"
#include "verdict.h"

#include <stdio.h>

#define HOSTS_NAMED_MAX 6
#define SERVICE_COLUMN_MAX 28

static struct error span_text(uint64_t first_wall_ns, uint64_t last_wall_ns)
{
	struct error text = {"at unknown times"};
	struct short_text first = date_text(first_wall_ns, false),
			  last = date_text(last_wall_ns, false);
	if (first_wall_ns && strcmp(first.text, last.text) == 0)
		error_set(&text, "at %s", first.text);
	else if (first_wall_ns)
		error_set(&text, "from %s to %s", first.text, last.text);
	return text;
}

struct error summary_headline(const struct stall_groups *groups)
{
	struct error text, hosts = {""};
	if (groups->hosts.names.count > 1)
		error_set(&hosts, " on %s", counted_text(groups->hosts.names.count, "host").text);
	error_set(&text, "%s with %s took %s%s, %s.", counted_text(groups->count, "stall").text,
		  counted_text(groups->all.count, "cause").text,
		  duration_text(groups->total_ns).text, hosts.message,
		  span_text(groups->first_wall_ns, groups->last_wall_ns).message);
	return groups->count ? text : (struct error){"No stall."};
}

/* "60 s" and "5 min", as whoever set up the timer would say. */
static struct short_text period_text(uint64_t ns)
{
	static const struct {
		uint64_t seconds, from;
		const char *unit;
	} units[] = {{3600, 2, "h"}, {60, 2, "min"}, {1, 2, "s"}};
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		uint64_t unit_ns = units[i].seconds * NS_PER_S,
			 count = (ns + unit_ns / 2) / unit_ns;
		uint64_t off_ns = GREATER(ns, count * unit_ns) - LESSER(ns, count * unit_ns);
		struct short_text text;
		snprintf(text.text, sizeof(text.text), "%s %s", count_text(count).text,
			 units[i].unit);
		if (count >= units[i].from && off_ns <= ns / 50)
			return text;
	}
	return duration_text(ns);
}

struct error group_rhythm_text(const struct stall_group *group)
{
	struct error text;
	const char *trend =
		group->period_ns && group->trend == TREND_STEADY ? NULL : trend_name(group->trend);
	error_set(&text, "%s%s%s%s", group->period_ns ? "every " : "",
		  group->period_ns ? period_text(group->period_ns).text : "",
		  group->period_ns && trend ? ", " : "", trend ?: "");
	return text;
}

struct error group_hosts_text(const struct stall_group *group)
{
	struct error text = {""};
	for (size_t i = 0; i < LESSER(group->hosts.count, HOSTS_NAMED_MAX); i++)
		error_set(&text, "%s%s%.100s", text.message, i ? ", " : "", group->hosts.items[i]);
	if (group->hosts.count > HOSTS_NAMED_MAX)
		error_set(&text, "%s and %s more", text.message,
			  count_text(group->hosts.count - HOSTS_NAMED_MAX).text);
	return text;
}

struct error group_services_text(const struct stall_groups *groups, const struct stall_group *group)
{
	struct error text = {""};
	for (size_t i = 0; i < group->service_count; i++)
		error_set(&text, "%s%s%.100s", text.message, i ? ", " : "",
			  name_table_at(&groups->services, group->services[i]));
	if (group->service_count == GROUP_SERVICES_MAX)
		error_set(&text, "%s and perhaps more", text.message);
	return text;
}

struct error group_seen_text(const struct stall_group *group)
{
	struct error text, rhythm = group_rhythm_text(group);
	error_set(&text, "%s %s%s%s", counted_text(group->stalls.count, "time").text,
		  span_text(group->first_wall_ns, group->last_wall_ns).message,
		  *rhythm.message ? "; " : "", rhythm.message);
	return text;
}

static void show_ranking(const struct stall_groups *groups, size_t most)
{
	int service_width = (int)strlen("SERVICE"), rhythm_width = (int)strlen("PATTERN");
	for (size_t i = 0; i < most; i++) {
		const struct stall_group *group = &groups->all.items[i];
		int length = (int)strnlen(stall_group_worst(group).service, SERVICE_COLUMN_MAX);
		service_width = GREATER(service_width, length);
		rhythm_width = GREATER(rhythm_width, (int)strlen(group_rhythm_text(group).message));
	}
	output_line(&results, "%3s %9s %5s %8s %9s  %-*s  %-*s  %s", "#", "TIME", "", "STALLS",
		    "WORST", rhythm_width, "PATTERN", service_width, "SERVICE", "CAUSE");
	for (size_t i = 0; i < most; i++) {
		const struct stall_group *group = &groups->all.items[i];
		struct stall_row worst = stall_group_worst(group);
		output_line(&results, "%3zu %9s %4u%% %8s %9s  %-*s  %-*s  %s", i + 1,
			    duration_text(group->total_ns).text,
			    percent_of(group->total_ns, groups->total_ns),
			    count_text(group->stalls.count).text, duration_text(group->max_ns).text,
			    rhythm_width, group_rhythm_text(group).message, service_width,
			    worst.service, stall_row_title(&worst).message);
	}
	if (most < groups->all.count)
		output_line(&results, "    and %s more; see --rows",
			    count_text(groups->all.count - most).text);
}

static void show_group(const struct stall_groups *groups, size_t index)
{
	const struct stall_group *group = &groups->all.items[index];
	struct stall_row worst = stall_group_worst(group);
	output_raw(&results, "\n");
	output_line(&results, "%zu. %s", index + 1, worst.verdict);
	output_line(&results, "Next: %s", worst.advice);
	row("  Seen", "%s", group_seen_text(group).message);
	if (groups->hosts.names.count > 1)
		row("  Hosts", "%s", group_hosts_text(group).message);
	if (group->service_count > 1)
		row("  Services", "%s", group_services_text(groups, group).message);
	if (*worst.container_id)
		row("  Container", "%s, for the worst",
		    container_text(row_place(&worst), true).text);
	row("  Snapshot", "%s", group->path ?: "none is left here");
}

void show_summary_text(const struct stall_groups *groups, size_t most, size_t in_full)
{
	output_line(&results, "%s", summary_headline(groups).message);
	if (!groups->count)
		return;
	most = LESSER(most, groups->all.count);
	output_raw(&results, "\n");
	show_ranking(groups, most);
	for (size_t i = 0; i < LESSER(most, in_full); i++)
		show_group(groups, i);
}

static void json_group(struct json *json, const struct stall_groups *groups,
		       const struct stall_group *group)
{
	struct stall_row worst = stall_group_worst(group);
	json_open(json, NULL, "{");
	json_string(json, "fingerprint", hex_text(group->fingerprint).text);
	json_number(json, "count", group->stalls.count);
	json_number(json, "total_ns", group->total_ns);
	json_number(json, "max_ns", group->max_ns);
	json_number_if(json, "first_wall_ns", group->first_wall_ns, group->first_wall_ns);
	json_number_if(json, "last_wall_ns", group->last_wall_ns, group->last_wall_ns);
	json_string(json, "trend", trend_name(group->trend));
	json_number_if(json, "period_ns", group->period_ns, group->period_ns);
	json_open(json, "hosts", "[");
	vec_each(host, &group->hosts)
		json_string(json, NULL, *host);
	json_close(json, "]");
	json_open(json, "services", "[");
	for (size_t i = 0; i < group->service_count; i++)
		json_string(json, NULL, name_table_at(&groups->services, group->services[i]));
	json_close(json, "]");
	json_text(json, "container", container_text(row_place(&worst), true).text);
	json_text(json, "cause", worst.cause);
	json_text(json, "function", worst.cause_function);
	json_text(json, "lock", worst.lock);
	json_string(json, "id", hex_text(worst.id).text);
	json_text(json, "verdict", worst.verdict);
	json_text(json, "advice", worst.advice);
	json_string(json, "path", group->path);
	json_close(json, "}");
}

void show_summary_json(const struct stall_groups *groups, const struct stall_reading *reading,
		       size_t most)
{
	struct json json = json_result();
	json_number(&json, "count", groups->count);
	json_number(&json, "total_ns", groups->total_ns);
	json_number_if(&json, "first_wall_ns", groups->first_wall_ns, groups->first_wall_ns);
	json_number_if(&json, "last_wall_ns", groups->last_wall_ns, groups->last_wall_ns);
	json_string(&json, "problem",
		    reading->damage.places ? reading->damage.first.message : NULL);
	json_open(&json, "groups", "[");
	for (size_t i = 0; i < LESSER(most, groups->all.count); i++)
		json_group(&json, groups, &groups->all.items[i]);
	json_close(&json, "]");
	json_close(&json, "}");
}
