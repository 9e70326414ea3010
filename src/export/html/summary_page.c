/* `summary` as one page that needs nothing else. It has no script. */
#include "clocks.h"
#include "export.h"
#include "formatted.h"
#include "stall_rows.h"
#include "summary_output.h"
#include "verdict.h"

#include <inttypes.h>

#define BARS 60
#define GROUPS_MAX 200

static const unsigned char summary_css[] = {
#include "summary_css.inc"
	0};

/* Foreign text, for an element or for an attribute in double quotes. */
static void output_html(struct output *out, const char *text)
{
	while (*text) {
		size_t length = LESSER(strcspn(text, "<>&\""), PATH_MAX - 1);
		output_text(out, formatted("%.*s", (int)length, text).text);
		if (!length)
			output_raw(out, formatted("&#%d;", *text).text);
		text += GREATER(length, 1);
	}
}

static void element(struct output *out, const char *tag, const char *text)
{
	output_raw(out, formatted("<%s>", tag).text);
	output_html(out, text);
	output_raw(out, formatted("</%.*s>\n", (int)strcspn(tag, " "), tag).text);
}

/* How many began in each part of the time that all the stalls span. */
static void write_bars(struct output *out, const struct stall_groups *groups,
		       const struct stall_group *group)
{
	uint64_t counts[BARS] = {0}, most = 1;
	uint64_t step_ns = (groups->last_wall_ns - groups->first_wall_ns) / BARS + 1;
	vec_each(stall, &group->stalls) {
		if (!stall->wall_ns)
			continue;
		uint64_t count = ++counts[(stall->wall_ns - groups->first_wall_ns) / step_ns];
		most = GREATER(most, count);
	}
	output_raw(out, "<div class=\"bars\">");
	for (size_t i = 0; i < BARS; i++)
		output_raw(out,
			   formatted("<i title=\"%s from %s\"><b style=\"height:%" PRIu64
				     "%%\"></b></i>",
				     counted_text(counts[i], "stall").text,
				     date_text(groups->first_wall_ns + i * step_ns, false).text,
				     counts[i] ? GREATER(100 * counts[i] / most, 8) : 0)
				   .text);
	output_raw(out, "</div>\n");
}

static void write_ranking(struct output *out, const struct stall_groups *groups, size_t count)
{
	output_raw(out, "<table><tr><th class=\"n\">#<th>Cause<th>Service<th class=\"n\">Time<th>"
			"<th class=\"n\">Stalls<th class=\"n\">Worst<th>Pattern<th>Over time\n");
	for (size_t i = 0; i < count; i++) {
		const struct stall_group *group = &groups->all.items[i];
		struct stall_row worst = stall_group_worst(group);
		output_raw(out, formatted("<tr><td class=\"n\">%zu<td>", i + 1).text);
		element(out, formatted("a href=\"#%s\"", hex_text(group->fingerprint).text).text,
			stall_row_title(&worst).message);
		element(out, "td", group_services_text(groups, group).message);
		element(out, "td class=\"n\"", duration_text(group->total_ns).text);
		element(out, "td class=\"n\"",
			formatted("%u%%", percent_of(group->total_ns, groups->total_ns)).text);
		element(out, "td class=\"n\"", count_text(group->stalls.count).text);
		element(out, "td class=\"n\"", duration_text(group->max_ns).text);
		element(out, "td", group_rhythm_text(group).message);
		output_raw(out, "<td>");
		write_bars(out, groups, group);
	}
	output_raw(out, "</table>\n");
}

static void write_fact(struct output *out, const char *label, const char *text)
{
	element(out, "dt", label);
	element(out, "dd", text);
}

static void write_group(struct output *out, const struct stall_groups *groups, size_t index)
{
	const struct stall_group *group = &groups->all.items[index];
	struct stall_row worst = stall_group_worst(group);
	output_raw(out, formatted("<section id=\"%s\">\n", hex_text(group->fingerprint).text).text);
	element(out, "h2", formatted("%zu. %s", index + 1, stall_row_title(&worst).message).text);
	element(out, "p", worst.verdict);
	output_raw(out, "<dl>\n");
	write_fact(out, "Next", worst.advice);
	write_fact(out, "Seen", group_seen_text(group).message);
	write_fact(out, "Hosts", group_hosts_text(group).message);
	write_fact(out, "Snapshot", group->path ?: "none is left here");
	write_fact(out, "Fingerprint", hex_text(group->fingerprint).text);
	output_raw(out, "</dl></section>\n");
}

static int write_page(struct export *export, struct error *err)
{
	(void)err;
	struct output *out = export->out;
	const struct stall_groups *groups = export->groups;
	size_t count = LESSER(groups->all.count, GROUPS_MAX);
	output_raw(out,
		   "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
		   "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
		   "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
		   "style-src 'unsafe-inline'; img-src data:\">\n"
		   "<link rel=\"icon\" href=\"data:,\"><title>lookback summary</title>\n<style>");
	output_raw(out, (const char *)summary_css);
	output_raw(out, "</style>\n<header><b>lookback</b> summary</header>\n");
	element(out, "h1", summary_headline(groups).message);
	if (*export->remark.message)
		element(out, "p", export->remark.message);
	if (count)
		write_ranking(out, groups, count);
	if (count < groups->all.count)
		element(out, "p",
			formatted("%s smaller causes are left out.",
				  count_text(groups->all.count - count).text)
				.text);
	for (size_t i = 0; i < count; i++)
		write_group(out, groups, i);
	return 0;
}

const struct exporter export_summary_page = {.name = "html", .write = write_page};
