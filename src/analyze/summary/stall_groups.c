#include "stall_groups.h"

#include "code_site.h"

#include <math.h>

#define TREND_STALLS_LEAST 8
/* In standard deviations. Chance alone goes this far about one time in 400. */
#define TREND_LEAST 3.0
#define PERIOD_GAPS_LEAST 4
/* Three in four gaps must lie within this part of the usual one. */
#define PERIOD_TOLERANCE_DIVISOR 20

static uint64_t saturated_sum(uint64_t a, uint64_t b)
{
	return a + LESSER(b, UINT64_MAX - a);
}

static void note_service(struct stall_group *group, uint32_t service)
{
	for (size_t i = 0; i < group->service_count; i++)
		if (group->services[i] == service)
			return;
	if (service != NO_INDEX && group->service_count < GROUP_SERVICES_MAX)
		group->services[group->service_count++] = service;
}

/* A stall whose function is not known contradicts no other. */
static bool contradicts(uint64_t *hash, const char *function)
{
	if (!*function)
		return false;
	uint64_t own = hash_bytes(0, function, function_stem_length(function));
	*hash = *hash ?: own;
	return *hash != own;
}

static bool note_example(struct stall_group *group, const struct stall_row *row)
{
	if (!group->worst.size || row->duration_ns > group->max_ns) {
		group->max_ns = row->duration_ns;
		group->worst.size = 0;
		stall_row_append(&group->worst, row);
	}
	if (*row->path && (!group->path || row->duration_ns > group->path_ns) &&
	    access(row->path, F_OK) == 0) {
		free(group->path);
		group->path = strdup(row->path);
		group->path_ns = row->duration_ns;
	}
	return !group->worst.failed;
}

static void widen(uint64_t *first_ns, uint64_t *last_ns, uint64_t wall_ns)
{
	if (wall_ns)
		*first_ns = LESSER(*first_ns ?: UINT64_MAX, wall_ns);
	*last_ns = GREATER(*last_ns, wall_ns);
}

bool stall_groups_add(struct stall_groups *groups, const struct stall_row *row)
{
	uint32_t index = idmap_intern(&groups->by_fingerprint, row->fingerprint, &groups->all,
				      (struct stall_group){.fingerprint = row->fingerprint});
	struct stall_group *group = vec_at(&groups->all, index);
	struct sighting sighting = {row->wall_ns, name_table_add(&groups->hosts, row->hostname)};
	if (!group || sighting.host == NO_INDEX || !vec_push(&group->stalls, sighting))
		return false;
	groups->count++;
	groups->total_ns = saturated_sum(groups->total_ns, row->duration_ns);
	group->total_ns = saturated_sum(group->total_ns, row->duration_ns);
	widen(&groups->first_wall_ns, &groups->last_wall_ns, row->wall_ns);
	widen(&group->first_wall_ns, &group->last_wall_ns, row->wall_ns);
	if (*row->service)
		note_service(group, name_table_add(&groups->services, row->service));
	group->functions_differ |= contradicts(&group->function_hash, row->cause_function);
	group->common_functions_differ |=
		contradicts(&group->common_function_hash, row->common_function);
	return note_example(group, row);
}

static int by_host_then_time(const void *left, const void *right)
{
	const struct sighting *a = left, *b = right;
	return COMPARE(a->host, b->host) ?: COMPARE(a->wall_ns, b->wall_ns);
}

static int by_text(const void *left, const void *right)
{
	return strverscmp(*(const char *const *)left, *(const char *const *)right);
}

static int by_number(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* Compares the two halves of the time that all the stalls span. */
static enum trend trend_of(const struct stall_groups *groups, const struct stall_group *group)
{
	uint64_t middle_ns =
		groups->first_wall_ns + (groups->last_wall_ns - groups->first_wall_ns) / 2;
	double count = 0, excess = 0;
	vec_each(stall, &group->stalls) {
		count += stall->wall_ns != 0;
		excess += !stall->wall_ns ? 0 : stall->wall_ns > middle_ns ? 1 : -1;
	}
	if (count < TREND_STALLS_LEAST || groups->first_wall_ns == groups->last_wall_ns)
		return TREND_UNKNOWN;
	/* Among very many, a slight change is beyond chance, but of no interest. */
	if (fabs(excess) < TREND_LEAST * sqrt(count) || fabs(excess) < count / 5)
		return TREND_STEADY;
	return excess > 0 ? TREND_RISING : TREND_FALLING;
}

/* Each host keeps its own time, so only the gaps within one count. */
static bool find_hosts_and_period(const struct stall_groups *groups, struct stall_group *group)
{
	AUTO_VEC VEC(uint64_t) gaps = {0};
	vec_sort(&group->stalls, by_host_then_time);
	vec_each(stall, &group->stalls) {
		bool is_first = stall == group->stalls.items || stall[-1].host != stall->host;
		if (is_first ? !vec_push(&group->hosts, name_table_at(&groups->hosts, stall->host))
			     : !vec_push(&gaps, stall->wall_ns - stall[-1].wall_ns))
			return false;
	}
	vec_sort(&group->hosts, by_text);
	if (gaps.count < PERIOD_GAPS_LEAST)
		return true;
	vec_sort(&gaps, by_number);
	uint64_t usual_ns = gaps.items[gaps.count / 2];
	size_t regular = 0;
	vec_each(gap, &gaps)
		regular += GREATER(*gap, usual_ns) - LESSER(*gap, usual_ns) <=
			   usual_ns / PERIOD_TOLERANCE_DIVISOR;
	group->period_ns =
		regular >= PERIOD_GAPS_LEAST && 4 * regular >= 3 * gaps.count ? usual_ns : 0;
	return true;
}

static int most_costly_first(const void *left, const void *right)
{
	const struct stall_group *a = left, *b = right;
	return COMPARE(b->total_ns, a->total_ns) ?: COMPARE(a->fingerprint, b->fingerprint);
}

bool stall_groups_finish(struct stall_groups *groups)
{
	idmap_clear(&groups->by_fingerprint);
	vec_sort(&groups->all, most_costly_first);
	vec_each(group, &groups->all) {
		group->trend = trend_of(groups, group);
		if (!find_hosts_and_period(groups, group))
			return false;
	}
	return true;
}

void stall_groups_clear(struct stall_groups *groups)
{
	vec_each(group, &groups->all) {
		vec_clear(&group->stalls);
		vec_clear(&group->hosts);
		bytes_clear(&group->worst);
		free(group->path);
	}
	vec_clear(&groups->all);
	idmap_clear(&groups->by_fingerprint);
	name_table_clear(&groups->hosts);
	name_table_clear(&groups->services);
}

struct stall_row stall_group_worst(const struct stall_group *group)
{
	struct stall_row row;
	struct cursor rows = cursor_over(group->worst.data, group->worst.size);
	stall_row_next(&rows, &row);
	if (group->functions_differ) {
		row.cause_function = group->common_functions_differ ? "" : row.common_function;
		row.cause_file = "";
		row.cause_line = 0;
	}
	return row;
}

const char *trend_name(enum trend trend)
{
	static const char *const names[] = {
		[TREND_STEADY] = "steady", [TREND_RISING] = "rising", [TREND_FALLING] = "falling"};
	return names[trend];
}
