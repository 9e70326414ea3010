#include "measuring.h"
#include "profiles.h"

/* The replies that it held back are among its longest. */
static struct tally tally_of(const uint64_t *buckets, uint64_t total_ns, uint64_t held)
{
	struct tally tally = {.ns = held ? 0 : total_ns};
	bool has_held = held;
	for (unsigned bucket = HISTOGRAM_BUCKETS; bucket--;) {
		uint64_t dropped = LESSER(held, buckets[bucket]);
		held -= dropped;
		tally.count += tally.buckets[bucket] = buckets[bucket] - dropped;
		tally.ns += has_held ? tally.buckets[bucket] * (3ULL << bucket) / 2 : 0;
	}
	return tally;
}

static void tally_merge(struct tally *sum, const struct tally *more)
{
	sum->count += more->count;
	sum->ns += more->ns;
	for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
		sum->buckets[bucket] += more->buckets[bucket];
}

static uint64_t minus(uint64_t a, uint64_t b)
{
	return a - LESSER(a, b);
}

/* Replaces sums with their growth since earlier ones. */
static void subtract(uint64_t *buckets, uint64_t *total_ns, const uint64_t *earlier_buckets,
		     uint64_t earlier_ns)
{
	*total_ns = minus(*total_ns, earlier_ns);
	for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
		buckets[bucket] = minus(buckets[bucket], earlier_buckets[bucket]);
}

static void add_service(struct comparison *comparison, enum side side,
			const struct recorded_service *service, const struct state *start)
{
	struct service_facts facts = service->facts;
	struct error name = service_text(service);
	const struct recorded_service *old;
	for (size_t i = 0; start && (old = state_service_at(start, i)); i++) {
		if (old->facts.kind != facts.kind ||
		    strcmp(service_text(old).message, name.message) != 0)
			continue;
		subtract(facts.buckets, &facts.total_ns, old->facts.buckets, old->facts.total_ns);
		facts.held = minus(facts.held, old->facts.held);
	}
	/* Containers are added up, since a deploy gives them other names. */
	name = service_text(
		&(struct recorded_service){service->facts, service->process, service->path});
	struct tally tally = tally_of(facts.buckets, facts.total_ns, facts.held);
	struct figure *figure = tally.count ? comparison_figure(comparison, FIGURE_SERVICE,
								service->process, name.message, 0)
					    : NULL;
	if (figure)
		tally_merge(&figure->sides[side], &tally);
}

/* `start` may be NULL. Returns since when the sums have been kept, or 0 if there are none. */
static uint64_t add_kinds(struct comparison *comparison, enum side side, const struct state *end,
			  const struct state *start)
{
	uint64_t since_ns = 0;
	each_profiled_kind(kind) {
		const struct profile_facts *profile = state_profile(end, kind);
		const struct profile_facts *old = start ? state_profile(start, kind) : NULL;
		if (!profile)
			continue;
		struct profile_facts facts = *profile;
		since_ns = GREATER(since_ns, facts.since_ns);
		if (old)
			subtract(facts.buckets, &facts.total_ns, old->buckets, old->total_ns);
		struct figure *figure =
			comparison_figure(comparison, FIGURE_KIND, NULL, kind_facts(kind)->name, 0);
		if (figure) {
			figure->sides[side] = tally_of(facts.buckets, facts.total_ns, 0);
			figure->is_shown_only = kind_is(kind, KIND_HAS_SERVICES);
		}
	}
	return since_ns;
}

/* `top --reset` starts the sums afresh. */
static bool was_reset_since(const struct state *state, uint64_t time_ns)
{
	each_profiled_kind(kind)
		if (state_profile(state, kind) && state_profile(state, kind)->since_ns > time_ns)
			return true;
	return false;
}

int measure_histograms(struct comparison *comparison, enum side side, const struct reader *reader,
		       const struct part *earlier, struct interval time, struct error *err)
{
	const struct part *first = earlier, *last = NULL;
	vec_each(part, &reader_parts(reader)->all) {
		uint64_t end_ns = (*part)->summary.end_ns;
		if ((*part)->summary.segment || end_ns < time.start_ns || end_ns > time.end_ns)
			continue;
		first = first && first->summary.end_ns <= end_ns ? first : *part;
		last = last && last->summary.end_ns >= end_ns ? last : *part;
	}
	if (time.start_ns <= reader_summary(reader)->started_ns)
		first = NULL;
	if (!last || first == last)
		return 0;
	AUTO(reader_free) struct reader *start = NULL;
	AUTO(reader_free) struct reader *end = NULL;
	int r = reader_open(last->path, &end, err);
	if (r == 0 && first && !was_reset_since(reader_state(end), first->summary.end_ns))
		r = reader_open(first->path, &start, err);
	if (r < 0)
		return r;
	const struct state *old = start ? reader_state(start) : NULL;
	uint64_t since_ns = add_kinds(comparison, side, reader_state(end), old);
	const struct recorded_service *service;
	for (size_t i = 0; (service = state_service_at(reader_state(end), i)); i++)
		if (service->facts.kind == LATENCY_REQUEST)
			add_service(comparison, side, service, old);
	comparison->over_ns[side][FIGURE_KIND] = comparison->over_ns[side][FIGURE_SERVICE] =
		since_ns ? minus(last->summary.end_ns, start ? first->summary.end_ns : since_ns)
			 : 0;
	return comparison->pool.failed ? fail_memory(err) : 0;
}
