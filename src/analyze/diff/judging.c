#include "judging.h"

#include <math.h>

/* A difference must be beyond chance, a large part of its figure, and enough time to matter. The
 * first is in standard deviations, and the last in seconds each second. */
static const struct rule {
	double deviations, ratio, least_change, weight;
} rules[FIGURE_TYPE_END] = {
	[FIGURE_CAUSE] = {2.9, 2, 0, 16},    [FIGURE_FUNCTION] = {4, 1.5, 0.04, 8},
	[FIGURE_WAIT] = {2.9, 2, 0.05, 8},   [FIGURE_SERVICE] = {3.5, 1.5, 0.02, 1},
	[FIGURE_PROCESS] = {4, 1.5, 0.1, 1}, [FIGURE_KIND] = {3.5, 2, 0.1, 0.25},
};

/* What the other side hardly has needs no more proof from this size on, even if it came at once. */
#define OUTRIGHT_RATIO 10
#define OUTRIGHT_STALLED_CHANGE 0.05
#define OUTRIGHT_CPU_CHANGE 0.1
#define OUTRIGHT_CPU_NS (250 * NS_PER_MS)
/* Where the scheduler has put two threads makes a difference of up to this much. */
#define LATENCY_CHANGE_LEAST_NS (100 * NS_PER_US)
#define MEDIAN_COUNT_LEAST 30
/* A function stands for its callers if it has this much of their change. */
#define INNER_SHARE_LEAST 0.6
#define UNEXPLAINED_WAIT_WEIGHT 0.02

/* The side that has more of it, and the other. */
struct pair {
	const struct tally *more, *less;
	double more_ns, less_ns; /* the times that they are from */
};

static double mean_ns(const struct tally *tally)
{
	return tally->count ? (double)tally->ns / (double)tally->count : 0;
}

uint64_t tally_quantile_ns(const struct tally *tally, double share)
{
	double left = share * (double)tally->count;
	for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
		double count = (double)tally->buckets[bucket];
		if (count > 0 && left <= count)
			return (uint64_t)exp2(bucket + left / count);
		left -= count;
	}
	return 0;
}

/* Of its sum, if each duration came by chance, and on a CPU also if each slice's time did. */
static double variance_of(const struct tally *tally, enum figure_type type)
{
	if (type != FIGURE_FUNCTION && type != FIGURE_PROCESS)
		return tally->squares;
	double mean = (double)tally->ns / SLICES, sum = 0;
	for (size_t i = 0; i < SLICES; i++)
		sum += pow((double)tally->slice_ns[i] - mean, 2);
	return GREATER(sum * SLICES / (SLICES - 1), type == FIGURE_FUNCTION ? tally->squares : 0);
}

static bool rates_differ(struct pair pair, enum figure_type type)
{
	const struct rule *rule = &rules[type];
	double more = (double)pair.more->ns / pair.more_ns,
	       less = (double)pair.less->ns / pair.less_ns;
	double deviation = sqrt(variance_of(pair.more, type) / pow(pair.more_ns, 2) +
				variance_of(pair.less, type) / pow(pair.less_ns, 2));
	if (more < rule->ratio * less || more - less < rule->least_change)
		return false;
	if (type == FIGURE_CAUSE && !pair.less->count && more >= OUTRIGHT_STALLED_CHANGE)
		return true;
	if (type != FIGURE_CAUSE && type != FIGURE_WAIT && more >= OUTRIGHT_RATIO * less &&
	    more >= OUTRIGHT_CPU_CHANGE && pair.more->ns >= OUTRIGHT_CPU_NS)
		return true;
	/* In a short time, the other side may have had none of them by chance. */
	double expected = (double)pair.more->count * pair.less_ns / pair.more_ns;
	return more - less >= rule->deviations * deviation &&
	       (type == FIGURE_PROCESS || expected >= rule->deviations);
}

/* Whether far more lie above some bound than lay above half of it on the other side. */
static bool tail_is_longer(struct pair pair, double deviations)
{
	double share = (double)pair.more->count / (double)(pair.more->count + pair.less->count);
	double more = 0, less = (double)pair.less->buckets[HISTOGRAM_BUCKETS - 1];
	for (unsigned bucket = HISTOGRAM_BUCKETS - 1; bucket > 0; bucket--) {
		more += (double)pair.more->buckets[bucket];
		less += (double)pair.less->buckets[bucket - 1];
		double excess = more - (more + less) * share;
		if (more > 0 && more * (1 - share) >= 3 * less * share &&
		    excess >= deviations * sqrt((more + less) * share * (1 - share)))
			return true;
	}
	return false;
}

static bool latencies_differ(struct pair pair, const struct figure *figure)
{
	const struct rule *rule = &rules[figure->type];
	double more = mean_ns(pair.more), less = mean_ns(pair.less);
	/* A service with few requests never adds up to much. */
	bool matters = fabs(figure->change) >= rule->least_change ||
		       (figure->type == FIGURE_SERVICE && more - less >= 10 * NS_PER_MS);
	if (!pair.more->count || !pair.less->count || !matters || more < rule->ratio * less ||
	    more - less < LATENCY_CHANGE_LEAST_NS)
		return false;
	return tail_is_longer(pair, rule->deviations) ||
	       (LESSER(pair.more->count, pair.less->count) >= MEDIAN_COUNT_LEAST &&
		(double)tally_quantile_ns(pair.more, 0.5) >=
			rule->ratio * (double)tally_quantile_ns(pair.less, 0.5));
}

static void judge(const struct comparison *comparison, struct figure *figure)
{
	const struct tally *good = &figure->sides[SIDE_GOOD], *bad = &figure->sides[SIDE_BAD];
	double good_ns = (double)comparison->over_ns[SIDE_GOOD][figure->type];
	double bad_ns = (double)comparison->over_ns[SIDE_BAD][figure->type];
	bool has_buckets = figure->type == FIGURE_SERVICE || figure->type == FIGURE_KIND;
	/* Clients that wait for each reply send fewer when those are slow, and so wait no more in
	 * all. */
	if (has_buckets && good->count && bad->count)
		figure->change = (mean_ns(bad) - mean_ns(good)) *
				 (mean_ns(bad) > mean_ns(good) ? (double)bad->count / bad_ns
							       : (double)good->count / good_ns);
	else
		figure->change = figure_rate(comparison, figure, SIDE_BAD) -
				 figure_rate(comparison, figure, SIDE_GOOD);
	struct pair pair = figure->change > 0 ? (struct pair){bad, good, bad_ns, good_ns}
					      : (struct pair){good, bad, good_ns, bad_ns};
	figure->is_beyond_noise =
		!figure->is_shown_only && figure->change != 0 &&
		(has_buckets ? latencies_differ(pair, figure) : rates_differ(pair, figure->type));
	figure->weight = LESSER(fabs(figure->change), 1) * rules[figure->type].weight;
}

/* A service that has moved to another port is the same, if its process has no other. */
static void join_moved_services(struct comparison *comparison)
{
	vec_each(figure, &comparison->figures) {
		if (figure->type != FIGURE_SERVICE || figure->sides[SIDE_GOOD].count)
			continue;
		struct figure *old = NULL;
		size_t count = 0;
		vec_each(other, &comparison->figures) {
			if (other->type != FIGURE_SERVICE || other->process != figure->process ||
			    (other->sides[SIDE_GOOD].count && other->sides[SIDE_BAD].count))
				continue;
			old = other->sides[SIDE_GOOD].count ? other : old;
			count++;
		}
		if (old && count == 2) {
			figure->sides[SIDE_GOOD] = old->sides[SIDE_GOOD];
			old->sides[SIDE_GOOD] = (struct tally){0};
		}
	}
}

/* Gives each wait the function in which it has changed most. */
static void name_waits(struct comparison *comparison)
{
	AUTO_FREE double *most = calloc(comparison->figures.count + 1, sizeof(*most));
	vec_each(site, &comparison->wait_sites) {
		struct figure *figure = &comparison->figures.items[site->figure];
		double change = (double)site->ns[SIDE_BAD] /
					(double)comparison->over_ns[SIDE_BAD][FIGURE_WAIT] -
				(double)site->ns[SIDE_GOOD] /
					(double)comparison->over_ns[SIDE_GOOD][FIGURE_WAIT];
		change *= figure->change > 0 ? 1 : -1;
		if (most && change > most[site->figure]) {
			most[site->figure] = change;
			figure->detail = site->function;
		}
	}
}

static double depth_of(const struct figure *figure)
{
	return (double)figure->depths /
	       (double)(figure->sides[SIDE_GOOD].count + figure->sides[SIDE_BAD].count);
}

static int by_process_and_direction(const void *left, const void *right)
{
	const struct figure *a = left, *b = right;
	return COMPARE(a->type, b->type) ?: COMPARE((uintptr_t)a->process, (uintptr_t)b->process) ?:
	       COMPARE(a->change > 0, b->change > 0);
}

/* A function's callers change with it, so only the innermost with most of the change is news. */
static void keep_innermost(struct figure *first, struct figure *end)
{
	struct figure *inner = NULL;
	for (struct figure *figure = first; figure < end; figure++) {
		if (figure->is_beyond_noise && (!inner || figure->weight > inner->weight))
			inner = figure;
		figure->is_beyond_noise = false;
	}
	if (!inner)
		return;
	double least = INNER_SHARE_LEAST * fabs(inner->change);
	for (struct figure *figure = first; figure < end; figure++)
		if (fabs(figure->change) >= least && depth_of(figure) < depth_of(inner))
			inner = figure;
	inner->is_beyond_noise = true;
}

static void keep_innermost_functions(struct comparison *comparison)
{
	struct figure *all = comparison->figures.items;
	vec_sort(&comparison->figures, by_process_and_direction);
	for (size_t first = 0, end = 0; first < comparison->figures.count; first = end) {
		while (end < comparison->figures.count &&
		       !by_process_and_direction(&all[first], &all[end]))
			end++;
		if (all[first].type == FIGURE_FUNCTION)
			keep_innermost(&all[first], &all[end]);
	}
}

/* Threads that have less to do wait more, so a wait counts as far as its service has changed with
 * it. */
static void weigh_waits(struct comparison *comparison)
{
	vec_each(wait, &comparison->figures) {
		if (wait->type != FIGURE_WAIT || !wait->is_beyond_noise)
			continue;
		double share = UNEXPLAINED_WAIT_WEIGHT;
		vec_each(service, &comparison->figures)
			if (service->type == FIGURE_SERVICE && service->is_beyond_noise &&
			    service->process == wait->process && !wait->may_be_idle)
				share = GREATER(share, service->change / wait->change);
		wait->weight *= LESSER(share, 1);
		wait->is_beyond_noise = wait->change > 0 || share > UNEXPLAINED_WAIT_WEIGHT;
	}
}

static int weightiest_first(const void *left, const void *right)
{
	const struct figure *a = left, *b = right;
	return COMPARE(b->is_beyond_noise, a->is_beyond_noise) ?:
	       COMPARE(b->is_beyond_noise && b->change > 0, a->is_beyond_noise && a->change > 0) ?:
	       COMPARE(b->weight, a->weight) ?: COMPARE(a->type, b->type) ?:
	       strcmp(a->name ?: "", b->name ?: "") ?: strcmp(a->process ?: "", b->process ?: "");
}

static bool is_comparable(const struct comparison *comparison, const struct figure *figure)
{
	return comparison->over_ns[SIDE_GOOD][figure->type] &&
	       comparison->over_ns[SIDE_BAD][figure->type] &&
	       (figure->sides[SIDE_GOOD].count || figure->sides[SIDE_BAD].count);
}

void comparison_judge(struct comparison *comparison)
{
	join_moved_services(comparison);
	vec_each(figure, &comparison->figures)
		if (is_comparable(comparison, figure))
			judge(comparison, figure);
	if (comparison->over_ns[SIDE_GOOD][FIGURE_WAIT] &&
	    comparison->over_ns[SIDE_BAD][FIGURE_WAIT])
		name_waits(comparison);
	size_t kept = 0;
	vec_each(figure, &comparison->figures)
		if (is_comparable(comparison, figure))
			comparison->figures.items[kept++] = *figure;
	comparison->figures.count = kept;
	idmap_clear(&comparison->by_key);
	keep_innermost_functions(comparison);
	weigh_waits(comparison);
	vec_sort(&comparison->figures, weightiest_first);
}
