#include "reports.h"

#include "clocks.h"

#include <stdio.h>

const char *or_unknown(const char *text)
{
	return text ? text : "unknown";
}

struct short_text end_date(const struct summary *summary)
{
	return summary->end_wall_ns ? date_text(summary->end_wall_ns, false)
				    : (struct short_text){"unknown"};
}

struct short_text reach_text(const char *reach)
{
	struct short_text text;
	const char *what = reach ? strchr(reach, '_') : NULL;
	snprintf(text.text, sizeof(text.text), what ? "to the last %s" : "not at all",
		 what ? what + 1 : "");
	for (char *at; (at = strchr(text.text, '_'));)
		*at = ' ';
	return text;
}

static void json_skipped_runs(struct json *json, const struct skipped_runs *skipped)
{
	if (!skipped->is_known) {
		json_null(json, "skipped_runs");
		return;
	}
	json_open(json, "skipped_runs", "{");
	json_number(json, "total", skipped->total);
	json_open(json, "programs", "[");
	for (size_t i = 0; i < skipped->program_count; i++) {
		json_open(json, NULL, "{");
		json_string(json, "name", skipped->programs[i].name);
		json_number(json, "runs", skipped->programs[i].runs);
		json_close(json, "}");
	}
	json_close(json, "]");
	json_close(json, "}");
}

void row_of_skipped_runs(const struct skipped_runs *skipped)
{
	if (!skipped->total)
		return;
	row("Skipped", "%s of BPF programs, which began while another was under way on that CPU",
	    counted_text(skipped->total, "run").text);
	for (size_t i = 0; i < skipped->program_count; i++)
		row("", "%s of %s", count_text(skipped->programs[i].runs).text,
		    skipped->programs[i].name);
}

void json_recorder(struct json *json, const struct summary *summary)
{
	json_string(json, "hostname", summary->hostname);
	json_string(json, "boot_id", summary->boot_id);
	json_string(json, "kernel", summary->kernel);
	json_string(json, "machine", summary->machine);
	json_string(json, "version", summary->version);
	json_string(json, "scope", summary->scope);
	json_number_if(json, "sample_hz", summary->end_ns, summary->sample_hz);
	json_open(json, "rules", "[");
	vec_each(rule, &summary->rules) {
		json_open(json, NULL, "{");
		json_string(json, "kind", kind_facts(rule->kind)->name);
		json_text(json, "name", rule->name);
		json_number(json, "threshold_ns", rule->ns);
		json_close(json, "}");
	}
	json_close(json, "]");
	json_skipped_runs(json, &summary->skipped);
	json_notices(json, summary);
}

void json_notices(struct json *json, const struct summary *summary)
{
	json_open(json, "notices", "[");
	for (size_t i = 0; i < summary->notice_count; i++)
		json_string(json, NULL, summary->notices[i]);
	json_close(json, "]");
}

void row_of_rules(const struct slow_rules *rules)
{
	char text[RULES_MAX * (APP_NAME_MAX_BYTES + 2 * sizeof(struct short_text))];
	size_t used = 0;
	vec_each(rule, rules)
		used += (size_t)snprintf(text + used, sizeof(text) - used, "%s%s%s%s %s",
					 used ? ", " : "", kind_facts(rule->kind)->name,
					 *rule->name ? ":" : "", rule->name,
					 rule->is_auto ? "auto" : duration_text(rule->ns).text);
	if (used)
		row("Slow is", "%s", text);
}

void say_notices(const struct summary *summary)
{
	output_flush(&results);
	for (size_t i = 0; i < summary->notice_count; i++)
		say("note: %s", summary->notices[i]);
}

void say_unread_of(const struct unread *unread)
{
	output_flush(&results);
	if (unread->unknown_records)
		say("warning: %s events are of kinds that this version does not know, or have lost their definitions",
		    count_text(unread->unknown_records).text);
	if (!unread->damage.places)
		return;
	struct error text = unread->damage.first;
	if (unread->damage.places > 1)
		error_set(&text, "%s (and in %zu more places)", text.message,
			  unread->damage.places - 1);
	if (unread->unreadable_events)
		error_set(&text, "%s; %s events are unreadable", text.message,
			  count_text(unread->unreadable_events).text);
	say("warning: %s; only what is intact is shown", text.message);
}

void say_unread(const struct reader *reader)
{
	output_flush(&results);
	if (reader_ends_abruptly(reader))
		say("note: the last segment is unfinished, so later events are missing: its writer is at work, was killed, or ran out of space");
	struct unread unread = reader_unread(reader);
	say_unread_of(&unread);
}
