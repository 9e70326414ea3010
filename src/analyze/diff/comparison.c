#include "comparison.h"

struct figure *comparison_figure(struct comparison *comparison, enum figure_type type,
				 const char *process, const char *name, uint64_t key)
{
	key = key ?: hash_text(hash_text(type + 1, process ?: ""), name);
	uint32_t index = idmap_get(&comparison->by_key, key);
	if (index == NO_INDEX)
		index = idmap_intern(
			&comparison->by_key, key, &comparison->figures,
			(struct figure){.type = type,
					.process = pool_text(&comparison->pool, process),
					.name = pool_text(&comparison->pool, name)});
	comparison->pool.failed |= index == NO_INDEX;
	return vec_at(&comparison->figures, index);
}

void tally_add(struct tally *tally, uint64_t ns)
{
	tally->count++;
	tally->ns += ns;
	tally->squares += (double)ns * (double)ns;
}

double figure_rate(const struct comparison *comparison, const struct figure *figure, enum side side)
{
	uint64_t over_ns = comparison->over_ns[side][figure->type];
	return over_ns ? (double)figure->sides[side].ns / (double)over_ns : 0;
}

void comparison_clear(struct comparison *comparison)
{
	vec_clear(&comparison->figures);
	idmap_clear(&comparison->by_key);
	vec_clear(&comparison->wait_sites);
	idmap_clear(&comparison->wait_site_by_key);
	pool_clear(&comparison->pool);
}
