#include "summary.h"

#include "cleanup.h"
#include "page.h"
#include "pairs.h"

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
	KEY(reason), KEY(trigger), KEY(hostname), KEY(boot_id),
	KEY(kernel), KEY(machine), KEY(version),  KEY(scope),
};
static const struct key number_keys[] = {
	KEY(started_ns), KEY(end_ns), KEY(end_wall_ns), KEY(complete_from_ns), KEY(sample_hz),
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

struct key_name {
	char text[64];
};

static struct key_name stream_key(unsigned stream, const struct key *key)
{
	struct key_name name;
	snprintf(name.text, sizeof(name.text), "%s.%s", stream_name(stream), key->name);
	return name;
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
