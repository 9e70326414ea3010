#include "state_subset.h"

void task_set_clear(struct task_set *tasks)
{
	idmap_clear(&tasks->pids);
	idmap_clear(&tasks->tids);
}

static bool has(const struct idmap *set, uint32_t id)
{
	return idmap_get(set, id) != NO_INDEX;
}

/* A child has the mappings of its parent, and so on. False when memory ran out. */
static bool add_processes(const struct bytes *records, struct task_set *tasks)
{
	AUTO_VEC VEC(struct fork_edge { uint32_t parent, child; }) forks = {0};
	bool has_memory = true;
	struct cursor cursor = cursor_over(records->data, records->size);
	for (struct state_record record; has_memory && state_record_next(&cursor, &record) > 0;) {
		if (record.type == STATE_THREAD && has(&tasks->tids, record.thread.tid))
			has_memory = idmap_put(&tasks->pids, record.thread.pid, 0);
		else if (record.type == STATE_SPACE && record.space.source_pid)
			has_memory = vec_push(&forks,
					      (struct fork_edge){.parent = record.space.source_pid,
								 .child = record.space.pid});
	}
	/* The records are nearly in time order, so going backwards takes few rounds. */
	for (size_t known = 0; has_memory && known != tasks->pids.count;) {
		known = tasks->pids.count;
		for (size_t i = forks.count; has_memory && i-- > 0;)
			if (has(&tasks->pids, forks.items[i].child))
				has_memory = idmap_put(&tasks->pids, forks.items[i].parent, 0);
	}
	return has_memory;
}

static bool is_wanted(const struct state_record *record, const struct task_set *tasks)
{
	switch (record->type) {
	case STATE_THREAD:
		return has(&tasks->tids, record->thread.tid);
	case STATE_SPACE:
		return has(&tasks->pids, record->space.pid);
	case STATE_MAPPING:
		return has(&tasks->pids, record->mapping.pid);
	default:
		return record->type == STATE_GAP;
	}
}

void state_records_of_code(const struct bytes *records, struct task_set *tasks,
			   struct bytes *subset)
{
	subset->failed |= records->failed || !add_processes(records, tasks);
	struct cursor cursor = cursor_over(records->data, records->size);
	for (struct state_record record; state_record_next(&cursor, &record) > 0;)
		if (is_wanted(&record, tasks))
			state_record_append(subset, &record);
}
