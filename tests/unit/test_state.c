/* Plays random lives of processes into a small state log, and compares it with a plain model. */
#include "unit.h"

#include "state_log.h"
#include "state_squash.h"
#include "units.h"

#include <stdio.h>

#define PIDS 24
#define SLOTS 6 /* of a page each, where files get mapped over one another */
#define STEPS 6000
#define STEP_NS (10 * NS_PER_MS)

struct process {
	bool alive;
	uint32_t name, cgroup;
	uint64_t files[SLOTS];
};

struct world {
	uint64_t seed;
	struct state_log *log;
	struct page *pages;
	struct process now[PIDS];
	/* The truth about one process after each step. */
	struct {
		uint32_t pid;
		struct process process;
	} truth[STEPS];
	uint64_t time_ns;
	bool muted; /* as when the kernel's buffer is full */
};

static void tell(struct world *world, struct state_record record)
{
	record.time_ns = world->time_ns;
	if (!world->muted)
		state_log_add(world->log, &record);
}

static void tell_name(struct world *world, uint32_t pid)
{
	char name[16];
	snprintf(name, sizeof(name), "n%u", world->now[pid].name);
	tell(world, (struct state_record){STATE_THREAD, .thread = {pid, pid}, .text = {name}});
}

static void tell_cgroup(struct world *world, uint32_t pid, bool was_seen)
{
	uint32_t id = world->now[pid].cgroup;
	char path[16];
	snprintf(path, sizeof(path), "/c%u", id);
	tell(world, (struct state_record){STATE_CGROUP, .cgroup = {id}, .text = {path}});
	tell(world, (struct state_record){STATE_MEMBER, .member = {id, pid, was_seen}});
}

static void tell_mapping(struct world *world, uint32_t pid, uint64_t slot, uint64_t slots)
{
	uint64_t file_id = world->now[pid].files[slot];
	tell(world, (struct state_record){STATE_FILE, .file.id = file_id, .text = {"/file"}});
	tell(world, (struct state_record){STATE_MAPPING, .mapping = {slot * 4096, slots * 4096,
								     slot * 4096, file_id, pid}});
}

static uint32_t any_living(struct world *world)
{
	uint32_t pid = 1 + (uint32_t)draw(&world->seed, PIDS - 1);
	return world->now[pid].alive ? pid : 1;
}

static void act(struct world *world, uint32_t step)
{
	uint32_t pid = 1 + (uint32_t)draw(&world->seed, PIDS - 1);
	struct process *process = &world->now[pid];
	uint64_t action = draw(&world->seed, 10);
	if (!process->alive) {
		uint32_t parent = any_living(world);
		*process = world->now[parent];
		tell(world,
		     (struct state_record){STATE_THREAD, .thread = {pid, pid, parent, parent,
								    THREAD_NEW | THREAD_INHERITS}});
		tell(world, (struct state_record){STATE_SPACE, .space = {pid, parent}});
	} else if (action < 2 && pid != 1) {
		process->alive = false;
		tell(world, (struct state_record){STATE_EXIT, .exit = {pid}});
	} else if (action < 4) {
		process->name = step;
		tell_name(world, pid);
		if (action == 3) {
			memset(process->files, 0, sizeof(process->files));
			tell(world, (struct state_record){STATE_SPACE, .space = {pid, 0}});
		}
	} else if (action == 4) {
		process->cgroup = step % 5;
		tell_cgroup(world, pid, false);
	} else {
		uint64_t slot = draw(&world->seed, SLOTS),
			 slots = 1 + draw(&world->seed, SLOTS - slot);
		uint64_t file_id = 2 + draw(&world->seed, 20);
		for (uint64_t i = 0; i < slots; i++)
			process->files[slot + i] = file_id;
		tell_mapping(world, pid, slot, slots);
	}
}

static void seed_all(struct world *world)
{
	for (uint32_t pid = 1; pid < PIDS; pid++) {
		if (!world->now[pid].alive)
			continue;
		tell_name(world, pid);
		tell_cgroup(world, pid, true);
		for (uint64_t slot = 0; slot < SLOTS; slot++)
			if (world->now[pid].files[slot])
				tell_mapping(world, pid, slot, 1);
	}
}

static uint64_t time_of(size_t step)
{
	return (step + 1) * STEP_NS;
}

struct rules {
	size_t page_count;
	size_t history_steps; /* how far back events survive */
	size_t gap_every;
};

static void play(struct world *world, const struct rules *rules)
{
	world->pages = calloc(rules->page_count, sizeof(*world->pages));
	assert_int_equal(state_log_new(world->pages, rules->page_count, &(struct ring_identity){0},
				       &world->log, NULL),
			 0);
	world->now[1].alive = true;
	seed_all(world);
	for (uint32_t step = 0; step < STEPS; step++) {
		size_t phase = rules->gap_every ? step % rules->gap_every : 0;
		world->time_ns = time_of(step);
		if (phase == 50) {
			tell(world,
			     (struct state_record){STATE_GAP, .gap = {time_of(step + 10), 1}});
		} else if (phase == 70) {
			seed_all(world);
		}
		world->muted = phase >= 50 && phase < 60 && draw(&world->seed, 2);
		act(world, step);
		world->muted = false;
		world->truth[step].pid = any_living(world);
		world->truth[step].process = world->now[world->truth[step].pid];
		uint64_t needed_from_ns =
			step > rules->history_steps ? time_of(step - rules->history_steps) : 0;
		if (step % 7 == 0 || step == STEPS - 1)
			assert_int_equal(state_log_commit(world->log, needed_from_ns,
							  world->time_ns - STEP_NS, NULL),
					 0);
	}
}

/* Whatever is said must be right. Returns whether anything was unknown. */
static bool check_step(const struct world *world, const struct state *state, size_t step)
{
	const struct process *truth = &world->truth[step].process;
	uint32_t pid = world->truth[step].pid;
	const struct thread *thread = state_thread(state, pid, time_of(step) + 1);
	bool unknown = !thread || !thread->named;
	char name[16];
	snprintf(name, sizeof(name), "n%u", truth->name);
	if (thread && thread->named)
		assert_string_equal(thread->name, name);
	const char *cgroup = state_cgroup(state, pid, time_of(step) + 1).path;
	snprintf(name, sizeof(name), "/c%u", truth->cgroup);
	unknown |= !cgroup;
	if (cgroup)
		assert_string_equal(cgroup, name);
	for (uint64_t slot = 0; slot < SLOTS; slot++) {
		struct place place =
			state_user_place(state, pid, slot * 4096 + 5, time_of(step) + 1);
		unknown |= !place.mapped && truth->files[slot];
		if (place.mapped) {
			assert_int_equal(place.file ? place.file->identity.id : 0,
					 truth->files[slot]);
			assert_int_equal(place.offset, slot * 4096 + 5);
		}
	}
	return unknown;
}

struct outcome {
	size_t known_from_step; /* nothing later is unknown */
	struct state_totals totals;
};

static struct outcome try_rules(uint64_t seed, struct rules rules)
{
	AUTO_FREE struct world *world = calloc(1, sizeof(*world));
	world->seed = seed;
	play(world, &rules);
	struct bytes records = {0};
	state_log_read(world->log, &records);
	AUTO(state_free) struct state *state = NULL;
	assert_int_equal(state_load(&records, UINT64_MAX, &state, NULL), 0);
	struct outcome outcome = {.totals = state_totals(state)};
	for (size_t step = 0; step < STEPS; step++)
		if (check_step(world, state, step))
			outcome.known_from_step = step + 1;
	state_log_free(world->log);
	free(world->pages);
	return outcome;
}

static void test_squashing_keeps_all_that_the_history_needs(void **state)
{
	for (uint64_t seed = 1; seed <= 10; seed++) {
		struct outcome outcome = try_rules(seed, (struct rules){80, 300});
		assert_in_range(outcome.known_from_step, 1, STEPS - 301);
		assert_int_equal(outcome.totals.resolved_from_ns, 0);
		assert_int_equal(outcome.totals.dropped, 0);
	}
}

static void test_past_the_budget_the_oldest_history_is_declared_unresolvable(void **state)
{
	for (uint64_t seed = 1; seed <= 10; seed++) {
		struct outcome outcome = try_rules(seed, (struct rules){32, STEPS});
		assert_in_range(outcome.totals.resolved_from_ns,
				time_of(outcome.known_from_step - 1), time_of(STEPS - 100));
		assert_int_equal(outcome.totals.dropped, 0);
	}
}

static void test_a_budget_below_the_live_state_gives_nothing_wrong(void **state)
{
	uint64_t dropped = 0;
	for (uint64_t seed = 1; seed <= 10; seed++)
		dropped += try_rules(seed, (struct rules){4, STEPS}).totals.dropped;
	assert_true(dropped > 0);
}

static void test_lost_records_give_nothing_wrong_and_seeding_mends_it(void **state)
{
	for (uint64_t seed = 1; seed <= 10; seed++) {
		struct outcome outcome = try_rules(seed, (struct rules){80, 300, 500});
		assert_in_range(outcome.known_from_step, STEPS - 450, STEPS - 430);
		assert_true(outcome.totals.gaps > 0);
	}
}

static struct state *load(const struct state_record *list, size_t count)
{
	struct bytes records = {0};
	for (size_t i = 0; i < count; i++)
		state_record_append(&records, &list[i]);
	struct state *state = NULL;
	assert_int_equal(state_load(&records, UINT64_MAX, &state, NULL), 0);
	return state;
}

static void test_a_thread_that_calls_exec_is_let_go(void **unused)
{
	const struct state_record list[] = {
		{STATE_THREAD, 1, .thread = {5, 5}, .text = {"old"}},
		{STATE_THREAD, 2, .thread = {5, 6, 0, 5, THREAD_NEW | THREAD_INHERITS}},
		{STATE_EXIT, 3, .exit = {5}},
		{STATE_THREAD, 4, .thread = {5, 5}, .text = {"new"}},
		{STATE_SPACE, 4, .space = {5, 0}},
	};
	AUTO(state_free) struct state *before = load(list, ARRAY_SIZE(list));
	AUTO(state_free) struct state *after = NULL;
	struct bytes records = {0};
	assert_int_equal(
		state_squash(before, &(struct squash_request){60 * NS_PER_S}, &records, NULL), 0);
	assert_int_equal(state_load(&records, UINT64_MAX, &after, NULL), 0);
	assert_int_equal(state_totals(after).tasks, 1);
	assert_string_equal(state_thread(after, 5, 60 * NS_PER_S)->name, "new");
}

static void test_wall_time_is_right_on_both_sides_of_a_step_and_unknown_within(void **unused)
{
	const struct state_record list[] = {
		{STATE_CLOCK, 100, .clock = {5000, 0}},
		{STATE_CLOCK, 300, .clock = {2000, 250}},
	};
	AUTO(state_free) struct state *state = load(list, ARRAY_SIZE(list));
	assert_int_equal(state_wall_ns(state, 250), 5150);
	assert_int_equal(state_wall_ns(state, 251), 0);
	assert_int_equal(state_wall_ns(state, 310), 2010);
	uint64_t time_ns = 0;
	assert_true(state_time_of_wall(state, 2010, &time_ns));
	assert_int_equal(time_ns, 310);
	assert_true(state_time_of_wall(state, 5150, &time_ns));
	assert_int_equal(time_ns, 250);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_squashing_keeps_all_that_the_history_needs),
		cmocka_unit_test(test_past_the_budget_the_oldest_history_is_declared_unresolvable),
		cmocka_unit_test(test_a_budget_below_the_live_state_gives_nothing_wrong),
		cmocka_unit_test(test_lost_records_give_nothing_wrong_and_seeding_mends_it),
		cmocka_unit_test(test_a_thread_that_calls_exec_is_let_go),
		cmocka_unit_test(
			test_wall_time_is_right_on_both_sides_of_a_step_and_unknown_within),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
