#include "diff_output.h"

#include "console.h"
#include "formatted.h"
#include "judging.h"

#include <stdio.h>

#define LEADING_MAX 5

static const struct {
	const char *key, *title;
} types[FIGURE_TYPE_END] = {
	[FIGURE_CAUSE] = {"cause", "STALLS, A SECOND"},
	[FIGURE_FUNCTION] = {"function", "FUNCTIONS, OF A CPU"},
	[FIGURE_WAIT] = {"wait", "WAITS, A SECOND"},
	[FIGURE_SERVICE] = {"service", "SERVICES, ON AVERAGE"},
	[FIGURE_PROCESS] = {"process", "PROCESSES, OF A CPU"},
	[FIGURE_KIND] = {"kind", "LATENCIES, ON AVERAGE"},
};

static bool has_buckets(const struct figure *figure)
{
	return figure->type == FIGURE_SERVICE || figure->type == FIGURE_KIND;
}

static uint64_t rate_ns(const struct comparison *comparison, const struct figure *figure,
			enum side side)
{
	return (uint64_t)LESSER(figure_rate(comparison, figure, side) * NS_PER_S, 1e18);
}

static struct short_text value_text(const struct comparison *comparison,
				    const struct figure *figure, enum side side)
{
	const struct tally *tally = &figure->sides[side];
	struct short_text text = {"none"};
	double percent = 100 * figure_rate(comparison, figure, side);
	if (!tally->count)
		return text;
	if (has_buckets(figure))
		return duration_text(tally->ns / tally->count);
	if (figure->type != FIGURE_FUNCTION && figure->type != FIGURE_PROCESS)
		return duration_text(rate_ns(comparison, figure, side));
	snprintf(text.text, sizeof(text.text), "%.*f%%", percent < 10, percent);
	return text;
}

/* "None" makes no sentence. */
static struct short_text bad_value_text(const struct comparison *comparison,
					const struct figure *figure)
{
	if (figure->sides[SIDE_BAD].count)
		return value_text(comparison, figure, SIDE_BAD);
	return figure->type == FIGURE_FUNCTION || figure->type == FIGURE_PROCESS
		       ? (struct short_text){"0%"}
		       : (struct short_text){"0 ms"};
}

static struct sentences subject_text(const struct figure *figure)
{
	struct sentences out = {""};
	if (figure->type == FIGURE_SERVICE || !figure->process)
		add_text(&out, "%s", figure->name);
	else if (!figure->name)
		add_text(&out, "%s", figure->process);
	else
		add_text(&out, "%s: %s", figure->process,
			 figure->type == FIGURE_FUNCTION ? function_text(figure->name).text
							 : figure->name);
	if (figure->type == FIGURE_WAIT && figure->detail)
		add_text(&out, ", in %s", function_text(figure->detail).text);
	return out;
}

struct sentences difference_text(const struct comparison *comparison, const struct figure *figure)
{
	static const char *const phrases[FIGURE_TYPE_END] = {
		[FIGURE_CAUSE] = "Stalls of {process} take {bad} a second, against {good}: {name}.",
		[FIGURE_FUNCTION] =
			"{process} spends {bad} of a CPU in {function}, against {good}.",
		[FIGURE_WAIT] = "{process} waits {bad} a second for {name}{where}, against {good}.",
		[FIGURE_SERVICE] = "A request to {name} takes {bad} on average, against {good}; "
				   "99% take about {bad_tail} at most, against {good_tail}.",
		[FIGURE_PROCESS] = "{process} uses {bad} of a CPU, against {good}.",
		[FIGURE_KIND] = "The latency {name} is {bad} on average, against {good}; "
				"99% are about {bad_tail} at most, against {good_tail}.",
	};
	struct sentences out = {""}, where = {""};
	struct short_text tails[SIDE_END] = {{""}, {""}};
	for (enum side side = 0; has_buckets(figure) && side < SIDE_END; side++)
		tails[side] = duration_text(tally_quantile_ns(&figure->sides[side], 0.99));
	if (figure->type == FIGURE_WAIT && figure->detail)
		add_text(&where, ", in %s", function_text(figure->detail).text);
	add_phrase(&out, phrases[figure->type],
		   (const char *[]){
			   "{process}", figure->process ?: "", "{name}", figure->name ?: "",
			   "{function}", function_text(figure->name ?: "").text, "{where}",
			   where.text, "{bad}", bad_value_text(comparison, figure).text, "{good}",
			   value_text(comparison, figure, SIDE_GOOD).text, "{bad_tail}",
			   tails[SIDE_BAD].text, "{good_tail}", tails[SIDE_GOOD].text, NULL});
	return out;
}

static void show_differences(const struct comparison *comparison)
{
	size_t count = 0;
	vec_each(figure, &comparison->figures)
		count += figure->is_beyond_noise;
	if (!count) {
		output_line(&results, "No difference is beyond noise.");
		return;
	}
	output_line(&results, "%s beyond noise. Each gives BAD against GOOD.",
		    count == 1 ? "1 difference is" : formatted("%zu differences are", count).text);
	output_raw(&results, "\n");
	for (size_t i = 0; i < LESSER(count, LEADING_MAX); i++) {
		const struct figure *figure = &comparison->figures.items[i];
		output_line(&results, "%zu. %s", i + 1, difference_text(comparison, figure).text);
		if (figure->type == FIGURE_CAUSE && figure->change > 0)
			output_line(&results, "   %s", figure->detail ?: "");
	}
	if (count > LEADING_MAX)
		output_line(&results, "The others have a * below.");
}

/* Counts it among those of its type. */
static bool is_listed(const struct figure *figure, size_t *listed, size_t most)
{
	return listed[figure->type]++ < most || figure->is_beyond_noise;
}

static void show_table(const struct comparison *comparison, enum figure_type type, size_t most)
{
	size_t listed[FIGURE_TYPE_END] = {0};
	vec_each(figure, &comparison->figures) {
		if (figure->type != type || !is_listed(figure, listed, most))
			continue;
		if (listed[type] == 1) {
			output_raw(&results, "\n");
			output_line(&results, "%10s %10s    %s, over %s and %s", "GOOD", "BAD",
				    types[type].title,
				    duration_text(comparison->over_ns[SIDE_GOOD][type]).text,
				    duration_text(comparison->over_ns[SIDE_BAD][type]).text);
		}
		output_line(&results, "%10s %10s  %s %s",
			    value_text(comparison, figure, SIDE_GOOD).text,
			    value_text(comparison, figure, SIDE_BAD).text,
			    figure->is_beyond_noise ? "*" : " ", subject_text(figure).text);
	}
}

static void show_unproven_causes(const struct comparison *comparison)
{
	size_t count = 0;
	vec_each(figure, &comparison->figures)
		count += figure->type == FIGURE_CAUSE && !figure->is_beyond_noise &&
			 !figure->sides[SIDE_GOOD].count && figure->sides[SIDE_BAD].count > 1;
	if (count)
		output_line(&results,
			    "Only BAD has %s of repeated stalls, but too few to rule out chance; "
			    "longer recordings would tell.",
			    counted_text(count, "other cause").text);
}

void show_diff_text(const struct comparison *comparison, size_t most)
{
	show_differences(comparison);
	show_unproven_causes(comparison);
	for (enum figure_type type = 0; type < FIGURE_TYPE_END; type++)
		show_table(comparison, type, most);
}

static void json_side(struct json *json, const char *key, const struct comparison *comparison,
		      const struct figure *figure, enum side side)
{
	const struct tally *tally = &figure->sides[side];
	bool is_known = has_buckets(figure) && tally->count;
	json_open(json, key, "{");
	json_number(json, "count", tally->count);
	json_number(json, "total_ns", tally->ns);
	json_number(json, "over_ns", comparison->over_ns[side][figure->type]);
	json_number(json, "ns_per_second", rate_ns(comparison, figure, side));
	json_number_if(json, "p50_ns", is_known, is_known ? tally_quantile_ns(tally, 0.5) : 0);
	json_number_if(json, "p99_ns", is_known, is_known ? tally_quantile_ns(tally, 0.99) : 0);
	json_close(json, "}");
}

static void json_figure(struct json *json, const struct comparison *comparison,
			const struct figure *figure)
{
	json_open(json, NULL, "{");
	json_string(json, "type", types[figure->type].key);
	json_string(json, "process", figure->process);
	json_string(json, "name", figure->name);
	json_string(json, "detail", figure->detail);
	json_bool(json, "worse", figure->change > 0);
	json_string(json, "text", difference_text(comparison, figure).text);
	json_side(json, "good", comparison, figure, SIDE_GOOD);
	json_side(json, "bad", comparison, figure, SIDE_BAD);
	json_close(json, "}");
}

void show_diff_json(const struct comparison *comparison, const char *const *paths, size_t most)
{
	size_t listed[FIGURE_TYPE_END] = {0};
	struct json json = json_result();
	json_string(&json, "good", paths[SIDE_GOOD]);
	json_string(&json, "bad", paths[SIDE_BAD]);
	json_open(&json, "differences", "[");
	vec_each(figure, &comparison->figures)
		if (figure->is_beyond_noise)
			json_figure(&json, comparison, figure);
	json_close(&json, "]");
	json_open(&json, "others", "[");
	vec_each(figure, &comparison->figures)
		if (is_listed(figure, listed, most) && !figure->is_beyond_noise)
			json_figure(&json, comparison, figure);
	json_close(&json, "]");
	json_close(&json, "}");
}
