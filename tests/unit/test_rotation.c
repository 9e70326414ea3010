/* Rotation's promises, on seeded histories of a store. */
#include "unit.h"

#include "rotation.h"

#define ROTATION_DEFAULT ((struct rotation){.keep = 50, .keep_bytes = GIB, .keep_age_ns = NO_LIMIT})

#define FILES_MAX 1024
#define HISTORIES 400
#define STEPS 300
/* The newest of all, and of the recorder's own, the recovered and the early ones. */
#define ALWAYS_KEPT_MAX 4

struct store {
	struct stored_file files[FILES_MAX];
	size_t count;
	uint64_t last_number;
};

struct holding {
	uint64_t count, bytes;
};

static void add(struct store *store, uint32_t pool, uint64_t bytes)
{
	assert_true(store->count < FILES_MAX);
	store->files[store->count++] =
		(struct stored_file){.pool = pool, .number = ++store->last_number, .bytes = bytes};
}

static void remove_chosen(struct store *store)
{
	size_t kept = 0;
	for (size_t i = 0; i < store->count; i++)
		if (!store->files[i].must_go)
			store->files[kept++] = store->files[i];
	store->count = kept;
}

static void add_many(struct store *store, const struct rotation *rotation, uint32_t pool,
		     uint64_t bytes, unsigned count)
{
	while (count--) {
		add(store, pool, bytes);
		assert_true(rotation_choose(rotation, store->files, store->count));
		remove_chosen(store);
	}
}

static struct holding held_by(const struct store *store, uint32_t pool)
{
	struct holding held = {0};
	for (const struct stored_file *file = store->files; file < store->files + store->count;
	     file++) {
		held.count += file->pool == pool && !file->must_go;
		held.bytes += file->pool == pool && !file->must_go ? file->bytes : 0;
	}
	return held;
}

static struct holding snapshots_of(const struct store *store, bool with_chosen)
{
	struct holding held = {0};
	for (const struct stored_file *file = store->files; file < store->files + store->count;
	     file++) {
		if (file->pool != SEGMENT_POOL && (with_chosen || !file->must_go)) {
			held.count++;
			held.bytes += file->bytes;
		}
	}
	return held;
}

static bool is_newest_of_pool(const struct store *store, const struct stored_file *file)
{
	for (size_t i = 0; i < store->count; i++)
		if (store->files[i].pool == file->pool && store->files[i].number > file->number)
			return false;
	return true;
}

/* What its pool held just before it went. */
static struct holding held_from(const struct store *store, const struct stored_file *file)
{
	struct holding held = {0};
	for (size_t i = 0; i < store->count; i++) {
		const struct stored_file *other = &store->files[i];
		if (other->pool == file->pool && other->number >= file->number) {
			held.count++;
			held.bytes += other->bytes;
		} else if (other->pool == file->pool) {
			assert_true(other->must_go);
		}
	}
	return held;
}

static void check_promises(const struct store *store, const struct rotation *rotation)
{
	struct holding before = snapshots_of(store, true), after = snapshots_of(store, false);
	uint64_t segments = held_by(store, SEGMENT_POOL).bytes;
	uint64_t room = rotation->keep_bytes - LESSER(segments, rotation->keep_bytes / 2);
	uint64_t pools = 0, newest = 0, always_kept_bytes = 0;
	for (const struct stored_file *file = store->files; file < store->files + store->count;
	     file++) {
		if (file->pool != SEGMENT_POOL && is_newest_of_pool(store, file)) {
			pools++;
			newest = GREATER(newest, file->number);
		}
	}
	uint64_t count_share = rotation->keep / GREATER(pools, 1),
		 bytes_share = room / GREATER(pools, 1);
	for (const struct stored_file *file = store->files; file < store->files + store->count;
	     file++) {
		if (file->number == newest ||
		    (file->pool >= EARLY_POOL && is_newest_of_pool(store, file))) {
			assert_false(file->must_go);
			always_kept_bytes += file->bytes;
		}
		if (!file->must_go)
			continue;
		struct holding held = held_from(store, file);
		if (file->pool == SEGMENT_POOL) {
			uint64_t wanted = held.bytes + 2 * segment_bytes(rotation);
			assert_true(wanted > rotation->keep_bytes / 2 &&
				    wanted + before.bytes > rotation->keep_bytes);
			continue;
		}
		assert_true((before.count > rotation->keep && held.count > count_share) ||
			    (before.bytes + segments > rotation->keep_bytes &&
			     held.bytes > bytes_share));
	}
	assert_true(after.count <= GREATER(rotation->keep, ALWAYS_KEPT_MAX));
	uint64_t bytes = after.bytes + segments;
	assert_true(bytes - always_kept_bytes <= rotation->keep_bytes);
	if (rotation->keep_bytes == NO_LIMIT)
		assert_true(after.count >= LESSER(before.count, rotation->keep));
}

static uint32_t draw_pool(uint64_t *seed, uint64_t users)
{
	static const uint32_t ours[] = {OWN_POOL, SEGMENT_POOL, RECOVERED_POOL, EARLY_POOL};
	return draw(seed, 2) ? (uint32_t)draw(seed, users) : ours[draw(seed, ARRAY_SIZE(ours))];
}

static void test_the_promises_hold_through_any_history(void **state)
{
	static struct store store;
	uint64_t removed = 0;
	for (uint64_t history = 1; history <= HISTORIES; history++) {
		uint64_t seed = history, users = 1 + draw(&seed, draw(&seed, 2) ? 4 : 200);
		struct rotation rotation = {
			.keep = draw(&seed, 4) ? 1 + draw(&seed, 60) : NO_LIMIT,
			.keep_bytes = draw(&seed, 3) ? (1 + draw(&seed, 100)) * MIB : NO_LIMIT,
			.keep_age_ns = NO_LIMIT};
		store.count = 0;
		uint32_t pool = OWN_POOL;
		for (int step = 0; step < STEPS; step++) {
			pool = draw(&seed, 4) ? pool : draw_pool(&seed, users);
			add(&store, pool, 1 + draw(&seed, draw(&seed, 20) ? 2 * MIB : 150 * MIB));
			/* Several files can arrive between two rotations. */
			if (draw(&seed, 3))
				continue;
			assert_true(rotation_choose(&rotation, store.files, store.count));
			check_promises(&store, &rotation);
			removed += store.count;
			remove_chosen(&store);
			removed -= store.count;
		}
	}
	assert_true(removed > HISTORIES * STEPS / 2);
}

static void test_one_user_may_fill_the_store_and_then_gives_way(void **state)
{
	static struct store store;
	add_many(&store, &ROTATION_DEFAULT, 1000, MIB, 70);
	assert_int_equal(held_by(&store, 1000).count, 50);
	add_many(&store, &ROTATION_DEFAULT, OWN_POOL, MIB, 10);
	add_many(&store, &ROTATION_DEFAULT, 1001, MIB, 500);
	assert_int_equal(held_by(&store, OWN_POOL).count, 10);
	assert_int_equal(held_by(&store, 1000).count, 20);
	assert_int_equal(held_by(&store, 1001).count, 20);
}

static void test_a_snapshot_over_the_whole_size_pushes_out_no_fair_share(void **state)
{
	static struct store store;
	add_many(&store, &ROTATION_DEFAULT, 1000, 20 * MIB, 20);
	add_many(&store, &ROTATION_DEFAULT, 1001, 2 * GIB, 3);
	assert_int_equal(held_by(&store, 1000).count, 20);
	assert_int_equal(held_by(&store, 1001).count, 1);
}

static void test_a_reboot_loop_and_a_crowd_of_users_leave_the_first_crash(void **state)
{
	static struct store store;
	add_many(&store, &ROTATION_DEFAULT, RECOVERED_POOL, 600 * MIB, 1);
	add_many(&store, &ROTATION_DEFAULT, EARLY_POOL, 10 * MIB, 500);
	for (uint32_t user = 1; user <= 500; user++)
		add_many(&store, &ROTATION_DEFAULT, user, MIB, 1);
	assert_int_equal(held_by(&store, RECOVERED_POOL).count, 1);
	assert_int_equal(held_by(&store, 500).count, 1);
	assert_int_equal(store.count, 50);
}

static void test_files_that_are_too_old_go_and_take_no_room(void **state)
{
	static struct store store;
	for (int i = 0; i < 4; i++)
		add(&store, OWN_POOL, MIB);
	store.files[1].age_ns = store.files[3].age_ns = 2;
	struct rotation rotation = {.keep = 2, .keep_bytes = NO_LIMIT, .keep_age_ns = 1};
	assert_true(rotation_choose(&rotation, store.files, store.count));
	for (size_t i = 0; i < store.count; i++)
		assert_int_equal(store.files[i].must_go, store.files[i].age_ns != 0);
}

static void test_repeats_go_first_and_then_what_has_no_cause(void **unused)
{
	static const struct stored_file shown[] = {{.repeats = 1, .is_notable = true},
						   {.repeats = 0},
						   {.repeats = 6, .is_notable = true},
						   {.repeats = 3},
						   {.repeats = 6},
						   {.repeats = 6},
						   {.repeats = 6},
						   {.repeats = 6}};
	static const uint64_t going[] = {5, 6, 7, 4, 2, 3, 1};
	for (size_t gone = 1; gone <= ARRAY_SIZE(going); gone++) {
		struct stored_file files[ARRAY_SIZE(shown)];
		for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
			files[i] = shown[i];
			files[i].number = i + 1;
		}
		struct rotation rotation = ROTATION_DEFAULT;
		rotation.keep = ARRAY_SIZE(files) - gone;
		assert_true(rotation_choose(&rotation, files, ARRAY_SIZE(files)));
		for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
			bool is_listed = false;
			for (size_t k = 0; k < gone; k++)
				is_listed |= going[k] == files[i].number;
			assert_int_equal(files[i].must_go, is_listed);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_repeats_go_first_and_then_what_has_no_cause),
		cmocka_unit_test(test_the_promises_hold_through_any_history),
		cmocka_unit_test(test_one_user_may_fill_the_store_and_then_gives_way),
		cmocka_unit_test(test_a_snapshot_over_the_whole_size_pushes_out_no_fair_share),
		cmocka_unit_test(test_a_reboot_loop_and_a_crowd_of_users_leave_the_first_crash),
		cmocka_unit_test(test_files_that_are_too_old_go_and_take_no_room),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
