#include "summary.h"

#include "cleanup.h"
#include "formatted.h"
#include "page.h"
#include "pairs.h"

#include <inttypes.h>
#include <stdio.h>

struct key {
	const char *name;
	size_t offset;
};

#define KEY(member)                                       \
	{                                                 \
#member, offsetof(struct summary, member) \
	}
#define STREAM_KEY(member)                                       \
	{                                                        \
#member, offsetof(struct stream_summary, member) \
	}
#define MEMBER(type, base, key) (*(type *)((char *)(base) + (key)->offset))
#define each_key(key, keys) for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++)

static const struct key text_keys[] = {
	KEY(reason),	KEY(trigger), KEY(hostname),
	KEY(boot_id),	KEY(kernel),  KEY(machine),
	KEY(version),	KEY(scope),   KEY(slab_objects_before),
	KEY(recovered),
};
static const struct key number_keys[] = {
	KEY(started_ns),
	KEY(end_ns),
	KEY(end_wall_ns),
	KEY(complete_from_ns),
	KEY(sample_hz),
	KEY(triggers_suppressed),
	KEY(machine_page_bytes),
	KEY(run_id),
	KEY(segment),
	KEY(unfinished),
	KEY(unprivileged),
	KEY(streamed),
	KEY(squeezed_until_ns),
	KEY(condensed_from_ns),
};
static const struct key stream_keys[] = {
	STREAM_KEY(rings),
	STREAM_KEY(capacity_bytes),
	STREAM_KEY(ring_bytes),
	STREAM_KEY(events),
	STREAM_KEY(overwritten),
	STREAM_KEY(lost),
	STREAM_KEY(complete_from_ns),
};

static struct formatted stream_key(unsigned stream, const struct key *key)
{
	return formatted("%s.%s", stream_name(stream), key->name);
}

void stall_encode(const struct stall *stall, struct bytes *pairs)
{
	pairs_add(pairs, "stall.kind", kind_facts(stall->kind)->name);
	pairs_add(pairs, "stall.name", stall->name);
	pairs_add_number(pairs, "stall.pid", stall->pid);
	pairs_add_number(pairs, "stall.tid", stall->tid);
	pairs_add_number(pairs, "stall.start_ns", stall->start_ns);
	pairs_add_number(pairs, "stall.duration_ns", stall->duration_ns);
	pairs_add_number(pairs, "stall.open", stall->is_open);
}

bool stall_decode(const struct bytes *pairs, struct stall *ret)
{
	const char *kind = pairs_text(pairs, "stall.kind"), *name = pairs_text(pairs, "stall.name");
	struct stall stall = {
		.kind = LATENCY_CRASH,
		.pid = (uint32_t)pairs_number(pairs, "stall.pid"),
		.tid = (uint32_t)pairs_number(pairs, "stall.tid"),
		.start_ns = LESSER(pairs_number(pairs, "stall.start_ns"), INT64_MAX),
		.duration_ns = LESSER(pairs_number(pairs, "stall.duration_ns"), INT64_MAX),
		.is_open = pairs_number(pairs, "stall.open"),
	};
	if (!kind || !name ||
	    (strcmp(kind, kind_facts(LATENCY_CRASH)->name) != 0 &&
	     kind_parse(kind, strlen(kind), &stall.kind, NULL) < 0))
		return false;
	snprintf(stall.name, sizeof(stall.name), "%s", name);
	*ret = stall;
	return true;
}

static void encode_rule(const struct slow_rule *rule, struct bytes *pairs)
{
	struct formatted time = formatted("%" PRIu64 "ns", (uint64_t)rule->ns);
	pairs_add(pairs, "slow",
		  formatted("%s%s%s=%s", kind_facts(rule->kind)->name, *rule->name ? ":" : "",
			    rule->name, rule->is_auto ? "auto" : time.text)
			  .text);
}

static void encode_skipped(const struct skipped_runs *skipped, struct bytes *pairs)
{
	pairs_add_number(pairs, "skipped_runs", skipped->total);
	for (size_t i = 0; i < skipped->program_count; i++) {
		const struct skipped_program *program = &skipped->programs[i];
		pairs_add(pairs, "skipped",
			  formatted("%" PRIu64 " %s", program->runs, program->name).text);
	}
}

static void decode_skipped(const struct bytes *pairs, struct summary *summary)
{
	struct cursor cursor = cursor_over(pairs->data, pairs->size);
	for (const char *text; (text = pairs_next(&cursor, "skipped"));) {
		char *name;
		uint64_t runs = strtoull(text, &name, 10);
		if (*name == ' ')
			summary_add_skipped(summary, name + 1, runs);
	}
	summary->skipped.is_known = pairs_text(pairs, "skipped_runs");
	summary->skipped.total = pairs_number(pairs, "skipped_runs");
}

void summary_encode(const struct summary *summary, struct bytes *pairs)
{
	each_key(key, text_keys)
		if (MEMBER(const char *, summary, key))
			pairs_add(pairs, key->name, MEMBER(const char *, summary, key));
	each_key(key, number_keys)
		pairs_add_number(pairs, key->name, MEMBER(uint64_t, summary, key));
	for (unsigned stream = STREAM_SCHED; stream < STREAM_END; stream++)
		if (summary->streams[stream].rings)
			each_key(key, stream_keys)
				pairs_add_number(pairs, stream_key(stream, key).text,
						 MEMBER(uint64_t, &summary->streams[stream], key));
	for (size_t i = 0; i < summary->notice_count; i++)
		pairs_add(pairs, "notice", summary->notices[i]);
	for (size_t i = 0; i < summary->rules.count; i++)
		encode_rule(&summary->rules.items[i], pairs);
	if (summary->skipped.is_known)
		encode_skipped(&summary->skipped, pairs);
	if (summary->has_stall)
		stall_encode(&summary->stall, pairs);
}

struct summary summary_decode(const struct bytes *pairs)
{
	struct summary summary = {0};
	each_key(key, text_keys)
		MEMBER(const char *, &summary, key) = pairs_text(pairs, key->name);
	each_key(key, number_keys)
		MEMBER(uint64_t, &summary, key) = pairs_number(pairs, key->name);
	for (unsigned stream = STREAM_SCHED; stream < STREAM_END; stream++)
		each_key(key, stream_keys)
			MEMBER(uint64_t, &summary.streams[stream], key) =
				pairs_number(pairs, stream_key(stream, key).text);
	struct cursor cursor = cursor_over(pairs->data, pairs->size);
	for (const char *notice; summary.notice_count < SUMMARY_NOTICES_MAX &&
				 (notice = pairs_next(&cursor, "notice"));)
		summary.notices[summary.notice_count++] = notice;
	/* A file of 0.1.0 lacks the key, and has these words in a notice instead. */
	for (size_t i = 0; i < summary.notice_count && !pairs_text(pairs, "unprivileged"); i++)
		summary.unprivileged |= strstr(summary.notices[i], "lookback is not root") != NULL;
	cursor.offset = 0;
	for (const char *rule; (rule = pairs_next(&cursor, "slow"));)
		slow_rules_add(&summary.rules, rule, NULL);
	decode_skipped(pairs, &summary);
	summary.has_stall = stall_decode(pairs, &summary.stall);
	return summary;
}

struct stream_summary summary_total(const struct summary *summary)
{
	struct stream_summary total = {0};
	for (unsigned stream = STREAM_SCHED; stream < STREAM_END; stream++)
		each_key(key, stream_keys)
			MEMBER(uint64_t, &total, key) +=
				MEMBER(uint64_t, &summary->streams[stream], key);
	total.complete_from_ns = summary->complete_from_ns;
	return total;
}

void summary_add_notice(struct summary *summary, const char *text)
{
	if (summary->notice_count < SUMMARY_NOTICES_MAX)
		summary->notices[summary->notice_count++] = text;
}

void summary_add_skipped(struct summary *summary, const char *program, uint64_t runs)
{
	struct skipped_runs *skipped = &summary->skipped;
	skipped->total += runs;
	if (!runs || skipped->program_count == SKIPPED_PROGRAMS_MAX)
		return;
	struct skipped_program *entry = &skipped->programs[skipped->program_count++];
	snprintf(entry->name, sizeof(entry->name), "%s", program);
	entry->runs = runs;
}

void summary_add_ring(struct summary *summary, const struct ring_view *ring,
		      const struct ring_copy *found)
{
	struct stream_summary *stream = &summary->streams[ring->stream];
	uint64_t from_ns = GREATER(found->complete_from_ns, summary->started_ns);
	stream->rings++;
	stream->capacity_bytes += (uint64_t)ring->page_count * PAGE_BYTES;
	if (stream_is(ring->stream, STREAM_IS_PRIVATE))
		return;
	stream->ring_bytes += found->page_count * PAGE_BYTES;
	stream->events += found->events;
	stream->overwritten += found->overwritten;
	stream->complete_from_ns = GREATER(stream->complete_from_ns, from_ns);
	if (stream_is(ring->stream, STREAM_IS_HISTORY))
		summary->complete_from_ns = GREATER(summary->complete_from_ns, from_ns);
}
