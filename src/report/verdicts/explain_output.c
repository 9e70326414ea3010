#include "explain_output.h"

#include "advice.h"
#include "cgroup_output.h"
#include "clocks.h"
#include "request_output.h"
#include "stack_output.h"
#include "stall_row.h"
#include "watched_output.h"

static const char *stall_kind(const struct stall *stall)
{
	return stall->kind == STALL_INTERVAL ? "interval" : kind_facts(stall->kind)->name;
}

static const struct {
	const char *word, *key;
} uses[USE_END] = {
	[USE_RUNNING] = {"running", "running_ns"},
	[USE_RUNNABLE] = {"runnable", "runnable_ns"},
	[USE_BLOCKED] = {"blocked", "blocked_ns"},
	[USE_INTERRUPTED] = {"interrupted", "interrupted_ns"},
	[USE_UNKNOWN] = {"unknown", "unknown_ns"},
};

static void show_uses(const struct cause_tree *tree, uint64_t whole_ns)
{
	struct error text = {""};
	for (size_t use = USE_RUNNING; use < USE_END; use++)
		if (tree->use_ns[use])
			error_set(&text, "%s%s%s %s (%u%%)", text.message,
				  *text.message ? ", " : "", uses[use].word,
				  duration_text(tree->use_ns[use]).text,
				  percent_of(tree->use_ns[use], whole_ns));
	row("  Its time", "%s", text.message);
}

static void show_share(const char *label, uint64_t ns, uint64_t whole_ns, const struct actor *actor,
		       const char *doing)
{
	row(label, "%3u%% %9s  %s: %s", percent_of(ns, whole_ns), duration_text(ns).text,
	    actor_text(actor).text, doing);
}

#define CHAIN_INDENT "                             "
#define STACK_INDENT "           "

static void show_tree(const struct cause_tree *tree, uint64_t whole_ns)
{
	const struct cause *cause = &tree->cause;
	for (size_t i = 0; i < tree->chain_length; i++) {
		const struct tree_thread *thread = &tree->threads.items[i], *next = thread + 1;
		bool is_last = i + 1 == tree->chain_length;
		show_share(i ? "" : "  Chain", is_last ? cause->ns : next->ns, whole_ns,
			   &thread->actor, link_text(tree, i).text);
		output_frames_brief(&results, thread->actor.stack, CHAIN_INDENT);
	}
	if (cause->type->other_role == OTHER_HAS_THE_CPU) {
		row("  Root", "%16s%s: running", "", actor_text(&cause->other).text);
		output_frames_brief(&results, cause->other.stack, CHAIN_INDENT);
	}
	const char *label = "  Also";
	uint64_t rest_ns = tree->alike_ns - cause->ns;
	for (size_t i = 0; i < tree->other_count; i++, label = "") {
		const struct cause *also = &tree->others[i];
		rest_ns -= also->is_alike ? also->ns : 0;
		show_share(label, also->ns, whole_ns,
			   also->type->other_role == OTHER_ENDS_CHAIN ? &also->other : &also->actor,
			   cause_text(also).text);
	}
	if (percent_of(rest_ns, whole_ns) >= 5)
		row(label, "%3u%% %9s  smaller shares with the same cause as the chain's",
		    percent_of(rest_ns, whole_ns), duration_text(rest_ns).text);
}

static void show_when(struct interval time, uint64_t wall_ns, const char *remark)
{
	row("  When", "%s%s%s%s%s%s", seconds_text(time.start_ns).text,
	    length_of(time) ? " to " : "", length_of(time) ? seconds_text(time.end_ns).text : "",
	    wall_ns ? ", at " : "", wall_ns ? date_text(wall_ns, false).text : "", remark);
}

void show_moments_text(const struct last_moments *moments, const struct summary *summary)
{
	if (!moments->cpus.count)
		return;
	uint64_t end_ns = moments->cpus.items->end_ns + moments->cpus.items->unknown_ns,
		 wall_ns = summary->end_wall_ns ? summary->end_wall_ns + (end_ns - summary->end_ns)
						: 0;
	output_line(&results, "The kernel's history ends at %s%s%s.", seconds_text(end_ns).text,
		    wall_ns ? ", " : "", wall_ns ? date_text(wall_ns, false).text : "");
	vec_each(moment, &moments->cpus) {
		output_raw(&results, "\n");
		output_line(&results, "%s", moment_verdict(moment).text);
		output_frames_brief(&results, moment->actor.stack, STACK_INDENT);
	}
	output_raw(&results, "\n");
}

static void show_evidence(const struct explanation *explanation, bool with_path)
{
	const struct stall *stall = &explanation->found.stall;
	output_raw(&results, "\n");
	show_when(stall_time(stall), explanation->wall_ns,
		  explanation->found.is_trigger ? "; this triggered the snapshot" : "");
	if (with_path)
		row("  In", "%s", explanation->path);
	if (explanation->found.has_request)
		show_request_rows(&explanation->found.request);
	show_uses(&explanation->tree, stall->duration_ns);
	show_tree(&explanation->tree, stall->duration_ns);
}

static void show_verdict(const struct explanation *explanation)
{
	output_line(&results, "%s", stall_verdict(explanation).text);
	output_line(&results, "Next: %s", stall_advice(explanation).text);
}

/* Returns what is to come before the next finding. */
static const char *show_crashes(const struct findings *findings)
{
	const char *gap = "";
	vec_each(crash, &findings->crashes) {
		output_raw(&results, gap);
		gap = "\n";
		output_line(&results, "%s", crash_verdict(crash).text);
		output_raw(&results, "\n");
		show_when((struct interval){crash->time_ns, crash->time_ns}, crash->wall_ns, "");
		output_frames_brief(&results, crash->actor.stack, STACK_INDENT);
	}
	return gap;
}

void show_findings_text(const struct findings *findings, const struct reader *reader, size_t most)
{
	const char *gap = show_crashes(findings);
	size_t shown = 0;
	vec_each(explanation, &findings->stalls) {
		output_raw(&results, gap);
		gap = "\n";
		show_verdict(explanation);
		if (shown++ < most || explanation->found.is_trigger)
			show_evidence(explanation, reader_parts(reader)->is_folder);
	}
	if (*gap)
		return;
	output_line(
		&results, "No stall in these %s: nothing that was measured took %s.",
		duration_text(reader_extent(reader).end_ns - reader_extent(reader).start_ns).text,
		reader_summary(reader)->rules.count ? "longer than its threshold, or else 10 ms"
						    : "10 ms");
	show_watched(reader_summary(reader), reader_state(reader));
}

void show_recent_text(const struct findings *findings, size_t most)
{
	const char *gap = show_crashes(findings);
	size_t shown = 0;
	vec_each(explanation, &findings->stalls) {
		output_raw(&results, gap);
		gap = "\n";
		show_verdict(explanation);
		if (shown++ < most)
			show_evidence(explanation, true);
		else
			row("  When", "%s, in %s",
			    explanation->wall_ns ? date_text(explanation->wall_ns, false).text
						 : "not known",
			    explanation->path);
	}
}

static void json_ids(struct json *json, const struct actor *actor)
{
	json_number_if(json, "pid", actor->pid != ID_UNKNOWN, actor->pid);
	json_number_if(json, "tid", actor->tid != ID_UNKNOWN, actor->tid);
	json_string(json, "comm", actor->comm);
	json_string(json, "process", actor->process);
	json_string(json, "thread_name", actor->name ?: actor->comm);
	json_number_if(json, "inner_pid", actor->inner_pid, actor->inner_pid);
	json_cgroup(json, actor->cgroup);
}

static void json_site(struct json *json, const struct actor *actor)
{
	json_string(json, "function", actor->function);
	output_frames_json(json, actor->stack);
}

static void json_connection(struct json *json, const struct cause_connection *connection)
{
	if (!*connection->peer.text) {
		json_null(json, "connection");
		return;
	}
	json_open(json, "connection", "{");
	json_text(json, "local", connection->own.text);
	json_string(json, "peer", connection->peer.text);
	json_number_if(json, "retransmits", connection->counts_retransmits,
		       connection->retransmits);
	json_close(json, "}");
}

static void json_limit(struct json *json, const struct cause_limit *limit)
{
	if (!limit->cgroup) {
		json_null(json, "limit");
		return;
	}
	json_open(json, "limit", "{");
	json_string(json, "cgroup", limit->cgroup);
	json_number_if(json, "quota_ns", limit->quota_ns, limit->quota_ns);
	json_number(json, "period_ns", limit->period_ns);
	json_number(json, "spent_ns", limit->spent_ns);
	json_open(json, "spender", "{");
	json_ids(json, &limit->spender);
	json_number(json, "duration_ns", limit->spender_ns);
	json_site(json, &limit->spender);
	json_close(json, "}");
	json_close(json, "}");
}

static void json_cause(struct json *json, const struct cause *cause)
{
	const struct cause_type *type = cause->type;
	json_string(json, "kind", type->is_unknown ? cause_unknown.name : type->name);
	json_ids(json, cause_root(cause));
	json_number_if(json, "cpu", cause->cpu != ID_UNKNOWN, cause->cpu);
	json_number(json, "duration_ns", cause->ns);
	json_string(json, "detail", type->fixed_detail ? type->fixed_detail : cause_detail(cause));
	json_string(json, "mapped_file", cause->file);
	json_connection(json, &cause->connection);
	json_limit(json, &cause->limit);
	json_number_if(json, "memory_limit_bytes", cause->memory_limit_bytes,
		       cause->memory_limit_bytes);
}

static void json_tree(struct json *json, const struct cause_tree *tree)
{
	json_open(json, "chain", "[");
	for (size_t i = 0; i < tree->chain_length; i++) {
		const struct tree_thread *thread = &tree->threads.items[i];
		json_open(json, NULL, "{");
		json_ids(json, &thread->actor);
		json_number(json, "duration_ns", thread->ns);
		json_string(json, "waiting_for", thread->wait ? thread->wait->what : NULL);
		json_site(json, &thread->actor);
		json_close(json, "}");
	}
	json_close(json, "]");
	json_open(json, "cause", "{");
	json_cause(json, &tree->cause);
	json_number(json, "alike_ns", tree->alike_ns);
	json_site(json, cause_root(&tree->cause));
	json_close(json, "}");
	json_open(json, "other_causes", "[");
	for (size_t i = 0; i < tree->other_count; i++) {
		json_open(json, NULL, "{");
		json_cause(json, &tree->others[i]);
		json_close(json, "}");
	}
	json_close(json, "]");
}

static void json_stall(struct json *json, const struct explanation *explanation)
{
	const struct stall *stall = &explanation->found.stall;
	struct actor victim = explanation->tree.threads.items->actor;
	victim.pid = stall->pid == ID_UNKNOWN ? victim.pid : stall->pid;
	json_open(json, NULL, "{");
	json_string(json, "id", hex_text(explanation->id).text);
	json_string(json, "fingerprint", hex_text(cause_tree_fingerprint(&explanation->tree)).text);
	json_string(json, "kind", stall_kind(stall));
	json_text(json, "name", stall->name);
	json_ids(json, &victim);
	json_number(json, "start_ns", stall->start_ns);
	json_number(json, "duration_ns", stall->duration_ns);
	json_bool(json, "open", stall->is_open);
	json_request(json, explanation->found.has_request ? &explanation->found.request : NULL);
	json_bool(json, "triggered", explanation->found.is_trigger);
	json_string(json, "path", explanation->path);
	json_string(json, "verdict", stall_verdict(explanation).text);
	json_string(json, "advice", stall_advice(explanation).text);
	json_open(json, "time", "{");
	for (size_t use = USE_RUNNING; use < USE_END; use++)
		json_number(json, uses[use].key, explanation->tree.use_ns[use]);
	json_close(json, "}");
	json_number(json, "missing_ns", explanation->missing_ns);
	json_number_if(json, "memory_needed_bytes", explanation->memory_needed_bytes,
		       explanation->memory_needed_bytes);
	json_tree(json, &explanation->tree);
	json_close(json, "}");
}

static void json_moments(struct json *json, const struct last_moments *moments)
{
	json_open(json, "cpus", "[");
	vec_each(moment, &moments->cpus) {
		json_open(json, NULL, "{");
		json_number(json, "cpu", moment->cpu);
		json_ids(json, &moment->actor);
		json_number_if(json, "since_ns", moment->since_ns, moment->since_ns);
		json_number(json, "last_event_ns", moment->seen_ns);
		json_number(json, "unknown_ns", moment->unknown_ns);
		json_string(json, "last_traced", moment->event);
		json_number_if(json, "sample_ns", moment->actor.stack.frames, moment->sample_ns);
		json_string(json, "verdict", moment_verdict(moment).text);
		json_site(json, &moment->actor);
		json_close(json, "}");
	}
	json_close(json, "]");
}

void show_findings_json(const struct findings *findings, const struct last_moments *moments,
			const struct reader *reader, const struct damage *damage, const char *path)
{
	const struct summary *summary = reader_summary(reader);
	struct json json = json_result();
	json_string(&json, "path", path);
	json_string(&json, "reason", summary->reason);
	json_string(&json, "trigger", summary->trigger);
	json_string(&json, "hostname", summary->hostname);
	json_string(&json, "boot_id", summary->boot_id);
	json_number_if(&json, "complete_from_ns",
		       summary->end_ns && !reader_unreadable_events(reader),
		       summary->complete_from_ns);
	json_string(&json, "problem", damage->places ? damage->first.message : NULL);
	json_notices(&json, summary);
	json_moments(&json, moments);
	json_open(&json, "stalls", "[");
	vec_each(explanation, &findings->stalls)
		json_stall(&json, explanation);
	json_close(&json, "]");
	json_open(&json, "crashes", "[");
	vec_each(crash, &findings->crashes) {
		json_open(&json, NULL, "{");
		json_ids(&json, &crash->actor);
		json_number(&json, "time_ns", crash->time_ns);
		json_number(&json, "signal", (unsigned)crash->signal);
		json_string(&json, "verdict", crash_verdict(crash).text);
		json_site(&json, &crash->actor);
		json_close(&json, "}");
	}
	json_close(&json, "]");
	json_close(&json, "}");
}
