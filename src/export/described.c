/* What a recording says beside its events, as items. */
#include "item.h"
#include "profiles.h"

#define OFFENDERS_MAX 50

struct describer {
	const struct export *export;
	void (*take)(void *context, const struct item *item);
	void *context;
	struct item item;
};

static struct item *begin(struct describer *describer, const char *name)
{
	item_begin(&describer->item, name, export_end_ns(describer->export));
	return &describer->item;
}

static void end(struct describer *describer)
{
	item_end(&describer->item);
	describer->take(describer->context, &describer->item);
}

static void describe_note(struct describer *describer, const char *text)
{
	item_add_text(begin(describer, "lookback:note"), "text", text);
	end(describer);
}

static void describe_summary(struct describer *describer, const struct summary *summary)
{
	struct item *item = begin(describer, "lookback:snapshot");
	item_add_text(item, "reason", summary->reason);
	item_add_text(item, "hostname", summary->hostname);
	item_add_number(item, "complete_from_ns", VALUE_UINT, summary->complete_from_ns);
	end(describer);
	if (summary->has_stall) {
		begin(describer, "lookback:trigger");
		item_add_text(item, "kind", kind_facts(summary->stall.kind)->name);
		item_add_text(item, "name", summary->stall.name);
		if (summary->stall.tid != ID_UNKNOWN)
			item_add_number(item, "tid", VALUE_UINT, summary->stall.tid);
		item_add_number(item, "start_ns", VALUE_UINT, summary->stall.start_ns);
		item_add_number(item, "duration_ns", VALUE_UINT, summary->stall.duration_ns);
		end(describer);
	}
	for (unsigned id = STREAM_SCHED; id < STREAM_END; id++) {
		const struct stream_summary *stream = &summary->streams[id];
		if (stream_is(id, STREAM_IS_PRIVATE) || (!stream->lost && !stream->overwritten))
			continue;
		begin(describer, "lookback:stream");
		item_add_text(item, "stream", stream_name(id));
		item_add_number(item, "lost", VALUE_UINT, stream->lost);
		item_add_number(item, "overwritten", VALUE_UINT, stream->overwritten);
		item_add_number(item, "complete_from_ns", VALUE_UINT, stream->complete_from_ns);
		end(describer);
	}
	for (size_t i = 0; i < summary->notice_count; i++)
		describe_note(describer, summary->notices[i]);
}

static bool describe_offenders(struct describer *describer, const struct state *state,
			       enum latency_kind kind)
{
	AUTO_VEC offender_list rows = {0};
	if (!profile_rows(state, kind, false, &rows))
		return false;
	for (size_t i = 0; i < LESSER(rows.count, OFFENDERS_MAX); i++) {
		const struct offender *row = &rows.items[i];
		struct error key = offender_key_text(row, state);
		struct item *item = begin(describer, "lookback:offender");
		item_add_text(item, "kind", kind_facts(kind)->name);
		item_add_text(item, "key", key.message);
		item_add_number(item, "count", VALUE_UINT, row->facts.count);
		item_add_number(item, "total_ns", VALUE_UINT, row->facts.total_ns);
		item_add_number(item, "max_ns", VALUE_UINT, row->facts.max_ns);
		item_add_number(item, "start_ns", VALUE_UINT,
				row->stack.time_ns - LESSER(row->facts.max_ns, row->stack.time_ns));
		if (row->facts.tid != ID_UNKNOWN)
			item_add_number(item, "tid", VALUE_UINT, row->facts.tid);
		item_add_text(item, "comm", *row->comm ? row->comm : NULL);
		end(describer);
	}
	return true;
}

static void describe_profile(struct describer *describer, const struct profile_facts *profile,
			     const char *kind)
{
	struct item *item = begin(describer, "lookback:profile");
	item_add_text(item, "kind", kind);
	item_add_number(item, "count", VALUE_UINT, buckets_count(profile->buckets));
	item_add_number(item, "total_ns", VALUE_UINT, profile->total_ns);
	item_add_number(item, "since_ns", VALUE_UINT, profile->since_ns);
	item_add_number(item, "missed", VALUE_UINT, profile->missed);
	end(describer);
	for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
		if (!profile->buckets[bucket])
			continue;
		begin(describer, "lookback:histogram");
		item_add_text(item, "kind", kind);
		item_add_number(item, "from_ns", VALUE_UINT, bucket ? 1ULL << bucket : 0);
		item_add_number(item, "count", VALUE_UINT, profile->buckets[bucket]);
		end(describer);
	}
}

static bool describe_services(struct describer *describer, const struct state *state,
			      enum latency_kind kind)
{
	AUTO_VEC service_list services = {0};
	if (!profile_services(state, kind, &services))
		return false;
	vec_each(service, &services) {
		const struct service_facts *facts = &service->facts;
		struct error key = service_text(service);
		struct item *item = begin(describer, "lookback:service");
		item_add_text(item, "kind", kind_facts(kind)->name);
		item_add_text(item, "key", key.message);
		item_add_number(item, "count", VALUE_UINT, buckets_count(facts->buckets));
		item_add_number(item, "total_ns", VALUE_UINT, facts->total_ns);
		item_add_number(item, "held", VALUE_UINT, facts->held);
		item_add_number(item, "usual_ns", VALUE_UINT, facts->usual_ns);
		end(describer);
		for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
			if (!facts->buckets[bucket])
				continue;
			begin(describer, "lookback:service_histogram");
			item_add_text(item, "kind", kind_facts(kind)->name);
			item_add_text(item, "key", key.message);
			item_add_number(item, "from_ns", VALUE_UINT, bucket ? 1ULL << bucket : 0);
			item_add_number(item, "count", VALUE_UINT, facts->buckets[bucket]);
			end(describer);
		}
	}
	return true;
}

bool items_describe(const struct export *export,
		    void (*take)(void *context, const struct item *item), void *context)
{
	struct describer *describer =
		&(struct describer){.export = export, .take = take, .context = context};
	struct summary totals = reader_totals(export->reader);
	describe_summary(describer, &totals);
	struct damage damage = reader_damage(export->reader);
	if (damage.places)
		describe_note(describer, damage.first.message);
	const struct state *state = reader_state(export->reader);
	each_profiled_kind(kind) {
		const struct profile_facts *profile = state_profile(state, kind);
		if (profile)
			describe_profile(describer, profile, kind_facts(kind)->name);
		if (profile && !(describe_offenders(describer, state, kind) &&
				 describe_services(describer, state, kind)))
			return false;
	}
	return true;
}
