#include "status_output.h"

#include <inttypes.h>
#include <stdio.h>

static void json_stream(struct json *json, const struct summary *summary,
			const struct stream_summary *stream)
{
	json_number(json, "history_ns", summary_history_ns(summary, stream));
	json_number(json, "events", stream->events);
	json_number(json, "overwritten", stream->overwritten);
	json_number(json, "lost", stream->lost);
	json_number(json, "ring_bytes", stream->ring_bytes);
	json_number(json, "capacity_bytes", stream->capacity_bytes);
}

/* Makes an object of the pairs "group.key". Each list has spaces between its keys. */
static void json_group(struct json *json, const struct bytes *reply, const char *group,
		       const char *numbers, const char *strings)
{
	char keys[128], *rest = keys, name[64];
	snprintf(keys, sizeof(keys), "%s %s", numbers, strings);
	json_open(json, group, "{");
	for (const char *key; (key = strsep(&rest, " ")) && *key;) {
		snprintf(name, sizeof(name), "%s.%s", group, key);
		if (key < keys + strlen(numbers))
			json_number(json, key, pairs_number(reply, name));
		else
			json_string(json, key, pairs_text(reply, name));
	}
	json_close(json, "}");
}

static void json_persistence(struct json *json, const struct bytes *reply)
{
	json_bool(json, "pinned", pairs_number(reply, "survival.pinned"));
	json_bool(json, "adopted", pairs_number(reply, "survival.adopted"));
	json_bool(json, "unsaved", pairs_number(reply, "survival.unsaved"));
	if (!pairs_text(reply, "survival.dir")) {
		json_null(json, "persist");
		return;
	}
	uint64_t mirrored_ns = pairs_number(reply, "survival.mirrored_ns");
	json_open(json, "persist", "{");
	json_string(json, "dir", pairs_text(reply, "survival.dir"));
	json_string(json, "medium", pairs_text(reply, "survival.medium"));
	json_string(json, "programs", pairs_text(reply, "survival.programs"));
	json_string(json, "scheduling", pairs_text(reply, "survival.scheduling"));
	json_string(json, "events", pairs_text(reply, "survival.events"));
	json_number(json, "interval_ns", pairs_number(reply, "survival.interval_ns"));
	json_number_if(json, "mirrored_ns", mirrored_ns, mirrored_ns);
	json_number(json, "failures", pairs_number(reply, "survival.failures"));
	json_string(json, "error", pairs_text(reply, "survival.error"));
	json_close(json, "}");
}

static void show_json(const struct bytes *reply, const struct summary *summary)
{
	struct json json = json_result();
	json_number(&json, "pid", pairs_number(reply, "pid"));
	json_string(&json, "dir", pairs_text(reply, "dir"));
	json_string(&json, "runtime_dir", pairs_text(reply, "runtime_dir"));
	json_number(&json, "time_ns", summary->end_ns);
	json_number(&json, "uptime_ns", summary->end_ns - summary->started_ns);
	struct stream_summary total = summary_total(summary);
	json_stream(&json, summary, &total);
	json_open(&json, "streams", "[");
	for (unsigned stream = STREAM_SCHED; stream < STREAM_END; stream++) {
		if (!summary->streams[stream].rings || stream_is(stream, STREAM_IS_PRIVATE))
			continue;
		json_open(&json, NULL, "{");
		json_string(&json, "name", stream_name(stream));
		json_number(&json, "rings", summary->streams[stream].rings);
		json_stream(&json, summary, &summary->streams[stream]);
		json_close(&json, "}");
	}
	json_close(&json, "]");
	json_group(&json, reply, "state", "used_bytes capacity_bytes gaps lost", "");
	json_group(&json, reply, "snapshots", "saved failed pending", "last_path last_error");
	if (summary->streamed)
		json_group(&json, reply, "stream", "events lost segments bytes", "");
	else
		json_null(&json, "stream");
	json_group(&json, reply, "hooks", "failed pending", "");
	json_group(&json, reply, "programs", "rings retired without_ring", "");
	json_group(&json, reply, "triggers", "fired suppressed", "");
	json_config(&json, "config", reply);
	json_persistence(&json, reply);
	json_number(&json, "cpu_ns", pairs_number(reply, "cpu_ns"));
	json_number(&json, "memory_bytes", pairs_number(reply, "memory_bytes"));
	json_number(&json, "kernel_bytes", pairs_number(reply, "kernel_bytes"));
	json_recorder(&json, summary);
	json_close(&json, "}");
}

static void show_streams(const struct summary *summary)
{
	output_raw(&results, "\n");
	output_line(&results, "%-9s%10s%13s%15s%9s  %s", "SOURCE", "HISTORY", "EVENTS",
		    "OVERWRITTEN", "LOST", "MEMORY");
	for (unsigned id = STREAM_SCHED; id < STREAM_END; id++) {
		const struct stream_summary *stream = &summary->streams[id];
		if (stream->rings && !stream_is(id, STREAM_IS_PRIVATE))
			output_line(&results, "%-9s%10s%13s%15s%9s  %s of %s", stream_name(id),
				    duration_text(summary_history_ns(summary, stream)).text,
				    count_text(stream->events).text,
				    count_text(stream->overwritten).text,
				    count_text(stream->lost).text,
				    size_text(stream->ring_bytes).text,
				    size_text(stream->capacity_bytes).text);
	}
}

static void show_persistence(const struct bytes *reply, const struct summary *summary)
{
	row("If killed", "%s%s",
	    pairs_number(reply, "survival.pinned") ? "its rings go on recording"
						   : "its rings end with it",
	    pairs_number(reply, "survival.adopted") ? ", as they did for the recorder before it"
						    : "");
	const char *dir = pairs_text(reply, "survival.dir");
	uint64_t mirrored_ns = pairs_number(reply, "survival.mirrored_ns");
	if (!pairs_text(reply, "survival.programs"))
		row("On reboot", "the history is lost, unless there is a memory dump (%s)",
		    dir ? "--persist is in memory" : "see --persist");
	else
		row("On reboot", "programs survive %s, scheduling %s, and -e %s",
		    reach_text(pairs_text(reply, "survival.programs")).text,
		    reach_text(pairs_text(reply, "survival.scheduling")).text,
		    reach_text(pairs_text(reply, "survival.events")).text);
	if (dir)
		row("Mirror", "every %s, in %s (%s); %s%s",
		    duration_text(pairs_number(reply, "survival.interval_ns")).text, dir,
		    or_unknown(pairs_text(reply, "survival.medium")),
		    mirrored_ns
			    ? duration_text(summary->end_ns - LESSER(mirrored_ns, summary->end_ns))
				      .text
			    : "none yet",
		    mirrored_ns ? " old" : "");
	if (pairs_number(reply, "survival.unsaved"))
		row("Unsaved", "%s", "what an earlier recorder or boot left waits to be saved");
	if (pairs_text(reply, "survival.error"))
		row("Warning", "%s", pairs_text(reply, "survival.error"));
}

static void show_text(const struct bytes *reply, const struct summary *summary)
{
	struct stream_summary total = summary_total(summary);
	uint64_t uptime_ns = GREATER(summary->end_ns - summary->started_ns, 1);
	row("Recorder", "pid %" PRIu64 ", running for %s, in %s", pairs_number(reply, "pid"),
	    duration_text(uptime_ns).text, or_unknown(pairs_text(reply, "runtime_dir")));
	if (pairs_text(reply, "config.path"))
		row("Config", "%s", pairs_text(reply, "config.path"));
	row("History", "%.1f seconds%s", (double)summary_history_ns(summary, &total) / NS_PER_S,
	    !total.rings	? ""
	    : total.overwritten ? " (more with --memory)"
				: " (all since the start)");
	if (summary->sample_hz)
		row("Stacks", "%s, at %" PRIu64 " Hz", or_unknown(summary->scope),
		    summary->sample_hz);
	row("Snapshots", "%" PRIu64 " saved, %" PRIu64 " failed, %" PRIu64 " under way, in %s",
	    pairs_number(reply, "snapshots.saved"), pairs_number(reply, "snapshots.failed"),
	    pairs_number(reply, "snapshots.pending"), or_unknown(pairs_text(reply, "dir")));
	if (pairs_text(reply, "snapshots.last_error"))
		row("", "last failure: %s", pairs_text(reply, "snapshots.last_error"));
	if (summary->streamed)
		row("Stream", "%s events in %s (%s), %s lost",
		    count_text(pairs_number(reply, "stream.events")).text,
		    counted_text(pairs_number(reply, "stream.segments"), "segment").text,
		    size_text(pairs_number(reply, "stream.bytes")).text,
		    count_text(pairs_number(reply, "stream.lost")).text);
	if (pairs_number(reply, "hooks.failed") || pairs_number(reply, "hooks.pending"))
		row("Hooks", "%" PRIu64 " failed, %" PRIu64 " under way",
		    pairs_number(reply, "hooks.failed"), pairs_number(reply, "hooks.pending"));
	row_of_rules(&summary->rules);
	row("Triggers", "%s fired, %s suppressed",
	    count_text(pairs_number(reply, "triggers.fired")).text,
	    count_text(pairs_number(reply, "triggers.suppressed")).text);
	row("Programs", "%s, %" PRIu64 " retired",
	    counted_text(pairs_number(reply, "programs.rings"), "ring").text,
	    pairs_number(reply, "programs.retired"));
	if (pairs_number(reply, "programs.without_ring"))
		row("Warning", "%s could not make a ring",
		    counted_text(pairs_number(reply, "programs.without_ring"), "program").text);
	show_persistence(reply, summary);
	uint64_t since_ns = GREATER(pairs_number(reply, "cpu_since_ns"), summary->started_ns);
	row("Own cost", "%.2f%% of one CPU, and %s beside the rings",
	    100.0 * (double)pairs_number(reply, "cpu_ns") /
		    (double)GREATER(summary->end_ns - since_ns, 1),
	    size_text(pairs_number(reply, "memory_bytes")).text);
	row("Kernel", "holds %s for it in all, with the rings",
	    size_text(pairs_number(reply, "kernel_bytes")).text);
	row_of_skipped_runs(&summary->skipped);
	if (pairs_text(reply, "config.error"))
		row("Warning", "%s", pairs_text(reply, "config.error"));
	if (pairs_text(reply, "config.restart"))
		row("Warning", RESTART_TEXT, pairs_text(reply, "config.restart"));
	if (pairs_number(reply, "state.gaps"))
		row("Warning", "names and mappings were lost and read anew (gaps: %s)",
		    count_text(pairs_number(reply, "state.gaps")).text);
	for (size_t i = 0; i < summary->notice_count; i++)
		row("Warning", "%s", summary->notices[i]);
	if (total.rings)
		show_streams(summary);
}

void show_status(const struct bytes *reply, bool is_json)
{
	struct summary summary = summary_decode(reply);
	(is_json ? show_json : show_text)(reply, &summary);
}

void json_saved(const struct bytes *result)
{
	struct json json = json_result();
	json_string(&json, "type", "snapshot");
	json_string(&json, "path", pairs_text(result, "path"));
	json_string(&json, "reason", pairs_text(result, "reason"));
	json_string(&json, "trigger", pairs_text(result, "trigger"));
	json_number(&json, "bytes", pairs_number(result, "bytes"));
	json_number(&json, "events", pairs_number(result, "events"));
	json_close(&json, "}");
}

void json_config(struct json *json, const char *key, const struct bytes *reply)
{
	json_open(json, key, "{");
	json_string(json, "path", pairs_text(reply, "config.path"));
	json_string(json, "error", pairs_text(reply, "config.error"));
	json_open(json, "restart_needed", "[");
	struct error keys;
	error_set(&keys, "%s", pairs_text(reply, "config.restart") ?: "");
	char *rest;
	for (char *each = strtok_r(keys.message, ", ", &rest); each;
	     each = strtok_r(NULL, ", ", &rest))
		json_string(json, NULL, each);
	json_close(json, "]");
	json_close(json, "}");
}
