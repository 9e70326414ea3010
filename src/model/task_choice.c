#include "task_choice.h"

static bool was_contained(const struct task_choice *choice, const struct state *state, uint32_t pid)
{
	if (idmap_get(choice->contained, pid) != NO_INDEX)
		return true;
	const struct thread *then;
	for (uint64_t ns = UINT64_MAX - 1;
	     state && (then = state_thread(state, pid, ns)) && then->period.from_ns <= ns;
	     ns = then->period.from_ns - 1) {
		if (cgroup_is_called(state_cgroup(state, pid, ns), choice->container)) {
			(void)idmap_put(choice->contained, pid, 0);
			return true;
		}
		if (!then->period.from_ns)
			break;
	}
	return false;
}

bool choice_has_task(const struct task_choice *choice, const struct state *state, uint32_t pid,
		     uint32_t tid)
{
	for (size_t i = 0; i < choice->id_count; i++)
		if (choice->ids[i] == pid || choice->ids[i] == tid)
			return true;
	return choice->container ? was_contained(choice, state, pid) : !choice->id_count;
}

bool choice_has_event(const struct task_choice *choice, const struct event *event)
{
	for (size_t i = 0; i < choice->id_count; i++)
		if (event_involves(event, choice->ids[i]))
			return true;
	if (!choice->container)
		return !choice->id_count;
	uint32_t pid;
	return (event_pid(event, &pid) && was_contained(choice, event->state, pid)) ||
	       (event_has_other(event) && event->other_thread &&
		was_contained(choice, event->state, event->other_thread->pid));
}
