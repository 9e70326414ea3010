#include "run_verdicts.h"

#include "advice.h"
#include "console.h"
#include "explain_folder.h"
#include "suggestion.h"
#include "verdict.h"

#define VERDICTS_MAX 10
/* Fewer are shown of the stalls that breached no threshold. */
#define UNASKED_MAX 3

void verdict_files_add(struct verdict_files *files, const char *path, const char *trigger)
{
	bool is_triggered = strcmp(trigger, "slow") == 0 || strcmp(trigger, "crash") == 0 ||
			    strcmp(trigger, "program") == 0 || strcmp(trigger, "event") == 0;
	char **place = &files->paths[is_triggered && files->triggered < VERDICT_FILES_MAX
					     ? files->triggered++
					     : VERDICT_FILES_MAX];
	free(*place);
	*place = strdup(path);
}

/* Notes why a threshold for spans may never have fired, such as a misspelt name. */
static void note_idle_span_rules(const struct state *state, const struct slow_rules *rules)
{
	const struct profile_facts *profile = state_profile(state, LATENCY_SPAN);
	if (!profile || slow_least(rules, KIND_BIT(LATENCY_SPAN)) == UINT64_MAX)
		return;
	if (profile->missed)
		say("note: %s spans were not timed, since too many were open at once",
		    count_text(profile->missed).text);
	vec_each(rule, rules) {
		struct suggestion suggestion = {.typed = rule->name};
		const struct offender *row;
		for (size_t i = 0; (row = state_offender_at(state, i)); i++)
			if (row->facts.kind == LATENCY_SPAN && !row->facts.by_process &&
			    (!suggestion.best || strcmp(suggestion.best, rule->name) != 0)) {
				suggestion_consider(&suggestion, row->name);
				suggestion.best = strcmp(row->name, rule->name) == 0
							  ? row->name
							  : suggestion.best;
			}
		if (rule->kind != LATENCY_SPAN || !*rule->name)
			continue;
		if (!suggestion.best)
			say("note: no span called %s was seen to end", rule->name);
		else if (strcmp(suggestion.best, rule->name) != 0)
			say("note: no span called %s was seen to end; did you mean %s?", rule->name,
			    suggestion.best);
	}
}

static void add_findings(const char *path, bool is_last, struct folder_findings *all)
{
	AUTO(reader_free) struct reader *reader = NULL;
	struct findings *merged = &all->merged;
	/* No error is shown, since rotation or a hook may have removed the file. */
	if (reader_open(path, &reader, NULL) < 0)
		return;
	const struct slow_rules *rules = &reader_summary(reader)->rules;
	/* If the user has set thresholds, only what breached one is worth a verdict. */
	all->wants_breaches |= rules->count > 0;
	if (is_last && !merged->stalls.count && !merged->crashes.count)
		note_idle_span_rules(reader_state(reader), rules);
	folder_findings_add(all, reader, NULL);
}

static int best_known_first(const void *left, const void *right)
{
	return COMPARE(known_ns(right), known_ns(left));
}

void verdict_files_say(const struct verdict_files *files)
{
	AUTO_VALUE(folder_findings_clear) struct folder_findings all = {0};
	for (size_t i = 0; i < ARRAY_SIZE(files->paths); i++)
		if (files->paths[i])
			add_findings(files->paths[i], i == VERDICT_FILES_MAX, &all);
	struct findings *found = &all.merged;
	vec_sort(&found->stalls, best_known_first);
	size_t asked = 0, unasked = 0;
	vec_each(crash, &found->crashes)
		if (asked++ < VERDICTS_MAX)
			say("%s", crash_verdict(crash).text);
	vec_each(each, &found->stalls)
		if (each->found.is_breach ? asked++ < VERDICTS_MAX
					  : asked + unasked++ < UNASKED_MAX)
			say("%s", stall_verdict(each).text);
	if (asked > VERDICTS_MAX)
		say("and %zu shorter stalls", asked - VERDICTS_MAX);
	if (found->stalls.count && !found->crashes.count)
		say("next: %s", stall_advice(found->stalls.items).text);
	if (asked || unasked)
		say("for the evidence: %slookback explain %s", getenv("SUDO_USER") ? "sudo " : "",
		    found->crashes.count ? found->crashes.items->path : found->stalls.items->path);
}

void verdict_files_clear(struct verdict_files *files)
{
	for (size_t i = 0; i < ARRAY_SIZE(files->paths); i++)
		free(TAKE(files->paths[i]));
}
