#include "rotation.h"

#include "cleanup.h"
#include "vec.h"

#include <string.h>

#define SEGMENT_MIN_BYTES (16 * KIB)
#define SEGMENT_MAX_BYTES (16 * MIB)
#define SEGMENTS_KEPT_LEAST 16
/* It keeps the work linear when thousands of files must go. */
#define CANDIDATES_MAX 1024

enum measure { BY_BYTES, BY_COUNT, MEASURE_END };

/* The files that a pool still holds. They lie together, from the oldest on. */
struct pool {
	struct stored_file *oldest;
	uint64_t held[MEASURE_END];
	bool keeps_newest;
};

struct snapshots {
	VEC(struct pool) pools; /* none is empty */
	uint64_t held[MEASURE_END], limit[MEASURE_END];
};

uint64_t segment_bytes(const struct rotation *rotation)
{
	return LESSER(GREATER(rotation->keep_bytes / SEGMENTS_KEPT_LEAST, SEGMENT_MIN_BYTES),
		      SEGMENT_MAX_BYTES);
}

static int oldest_first(const struct stored_file *a, const struct stored_file *b)
{
	return COMPARE(a->number, b->number) ?: strcmp(a->name, b->name);
}

/* The files that must go come last. */
static int by_pool_oldest_first(const void *left, const void *right)
{
	const struct stored_file *a = left, *b = right;
	return COMPARE(a->must_go, b->must_go) ?: COMPARE(a->pool, b->pool) ?: oldest_first(a, b);
}

static struct pool first_pool(struct stored_file *files, size_t count)
{
	struct pool pool = {.oldest = files, .keeps_newest = files->pool >= EARLY_POOL};
	for (size_t i = 0; i < count && files[i].pool == files->pool; i++) {
		pool.held[BY_BYTES] += files[i].bytes;
		pool.held[BY_COUNT]++;
	}
	return pool;
}

static const struct stored_file *newest_of(const struct pool *pool)
{
	return pool->oldest + pool->held[BY_COUNT] - 1;
}

static bool can_give_way(const struct pool *pool)
{
	return pool->held[BY_COUNT] > pool->keeps_newest;
}

static void drop_oldest(struct pool *pool)
{
	pool->oldest->must_go = true;
	pool->held[BY_BYTES] -= pool->oldest->bytes;
	pool->held[BY_COUNT]--;
	pool->oldest++;
}

static uint64_t rank_for_going(const struct stored_file *file)
{
	return (uint64_t)!file->is_notable << 32 | file->repeats;
}

/* Moves the snapshot that is to go next to the front, and keeps the order of the others. */
static void choose_next(struct pool *pool)
{
	struct stored_file *files = pool->oldest, *chosen = files;
	/* Whoever is alerted now wants the latest ones, whatever they show. */
	uint64_t latest = GREATER(pool->held[BY_COUNT] / 4, 1);
	for (size_t i = 1; i < LESSER(pool->held[BY_COUNT] - latest, CANDIDATES_MAX); i++)
		chosen = rank_for_going(&files[i]) > rank_for_going(chosen) ? &files[i] : chosen;
	struct stored_file first = *chosen;
	memmove(files + 1, files, (size_t)(chosen - files) * sizeof(*files));
	*files = first;
}

/* NULL if the limit is met, or if only files that must stay are over their pools' shares. */
static struct pool *find_largest(const struct snapshots *snapshots, enum measure measure)
{
	if (snapshots->held[measure] <= snapshots->limit[measure])
		return NULL;
	struct pool *largest = NULL;
	vec_each(pool, &snapshots->pools) {
		if (!can_give_way(pool) ||
		    pool->held[measure] <= snapshots->limit[measure] / snapshots->pools.count)
			continue;
		if (!largest || (COMPARE(largest->held[measure], pool->held[measure])
					 ?: oldest_first(pool->oldest, largest->oldest)) < 0)
			largest = pool;
	}
	return largest;
}

static void fit_snapshots(struct snapshots *snapshots)
{
	struct pool *latest = NULL;
	vec_each(pool, &snapshots->pools)
		if (!latest || oldest_first(newest_of(latest), newest_of(pool)) < 0)
			latest = pool;
	if (!latest)
		return;
	latest->keeps_newest = true;
	for (struct pool *pool;
	     (pool = find_largest(snapshots, BY_BYTES) ?: find_largest(snapshots, BY_COUNT));) {
		choose_next(pool);
		snapshots->held[BY_BYTES] -= pool->oldest->bytes;
		snapshots->held[BY_COUNT]--;
		drop_oldest(pool);
		if (!pool->held[BY_COUNT])
			*pool = snapshots->pools.items[--snapshots->pools.count];
	}
}

/* The size that snapshots may take beside so many bytes of segments, or the other way round. */
static uint64_t room_beside(const struct rotation *rotation, uint64_t bytes)
{
	return rotation->keep_bytes - LESSER(bytes, rotation->keep_bytes / 2);
}

bool rotation_choose(const struct rotation *rotation, struct stored_file *files, size_t count)
{
	if (!count)
		return true;
	size_t young = 0;
	for (size_t i = 0; i < count; i++) {
		files[i].must_go = files[i].age_ns > rotation->keep_age_ns;
		young += !files[i].must_go;
	}
	qsort(files, count, sizeof(*files), by_pool_oldest_first);

	struct snapshots snapshots = {.limit[BY_COUNT] = rotation->keep};
	struct pool segments = {0};
	for (size_t first = 0; first < young;) {
		struct pool pool = first_pool(files + first, young - first);
		first += pool.held[BY_COUNT];
		if (pool.oldest->pool == SEGMENT_POOL) {
			segments = pool;
			continue;
		}
		if (!vec_push(&snapshots.pools, pool)) {
			vec_clear(&snapshots.pools);
			return false;
		}
		snapshots.held[BY_BYTES] += pool.held[BY_BYTES];
		snapshots.held[BY_COUNT] += pool.held[BY_COUNT];
	}

	/* The segment that is being written may run over its size by as much again. */
	uint64_t room = room_beside(rotation, snapshots.held[BY_BYTES]);
	room -= LESSER(room, 2 * segment_bytes(rotation));
	while (segments.held[BY_BYTES] > room && can_give_way(&segments))
		drop_oldest(&segments);
	snapshots.limit[BY_BYTES] = room_beside(rotation, segments.held[BY_BYTES]);
	fit_snapshots(&snapshots);
	vec_clear(&snapshots.pools);
	return true;
}
