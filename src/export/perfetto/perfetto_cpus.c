#include "perfetto_cpus.h"

static struct shown_cpu *cpu_of(struct perfetto_cpus *all, uint32_t number)
{
	uint32_t index = idmap_intern(&all->cpu_by_number, number, &all->cpus,
				      (struct shown_cpu){.bundle.cpu = number});
	all->trace->pending.failed |= index == NO_INDEX;
	return vec_at(&all->cpus, index);
}

static struct shown_thread *thread_of(const struct perfetto_cpus *all, uint32_t tid)
{
	return vec_at(&all->threads, idmap_get(&all->thread_by_tid, tid));
}

static void note_state(struct perfetto_cpus *all, uint32_t tid, uint64_t time_ns, bool has_state)
{
	if (!tid)
		return;
	uint32_t index = idmap_intern(&all->thread_by_tid, tid, &all->threads,
				      (struct shown_thread){.tid = tid});
	all->trace->pending.failed |= index == NO_INDEX;
	struct shown_thread *thread = vec_at(&all->threads, index);
	if (thread && time_ns >= thread->since_ns)
		*thread = (struct shown_thread){tid, has_state, time_ns, thread->woken_ns};
}

/* The state of the thread that was running is not known from then on. */
static void switch_to(struct perfetto_cpus *all, struct shown_cpu *cpu, uint32_t tid,
		      uint64_t time_ns)
{
	bundle_add_bare_switch(&cpu->bundle, (struct bare_switch){time_ns, cpu->running_tid, tid});
	note_state(all, cpu->running_tid, time_ns, false);
	note_state(all, tid, time_ns, true);
	cpu->has_switch = true;
	cpu->running_tid = tid;
	cpu->seen_ns = time_ns;
}

/* Only a switch can end a state. So the thread runs for no time on a CPU that shows none. */
static void end_state(struct perfetto_cpus *all, struct shown_cpu *cpu, uint32_t tid,
		      uint64_t time_ns)
{
	const struct shown_thread *thread = thread_of(all, tid);
	if (!thread || !thread->has_state)
		return;
	time_ns = GREATER(time_ns, thread->since_ns);
	switch_to(all, cpu, tid, time_ns);
	switch_to(all, cpu, 0, time_ns);
}

static void end_all_states(struct perfetto_cpus *all, uint64_t time_ns)
{
	vec_each(cpu, &all->cpus)
		if (cpu->running_tid)
			switch_to(all, cpu, 0, time_ns);
	vec_each(thread, &all->threads)
		end_state(all, all->cpus.items, thread->tid, time_ns);
}

static bool has_all_switches_at(struct perfetto_cpus *all, uint64_t time_ns)
{
	const struct interval *time;
	for (; (time = vec_at(&all->times, all->time_index)) && time->end_ns < time_ns;
	     all->time_index++)
		end_all_states(all, time->end_ns);
	return time && time->start_ns <= time_ns;
}

/* The event shows who runs. If that is news, switches are missing since the CPU's last event. */
static void catch_up(struct perfetto_cpus *all, struct shown_cpu *cpu, const struct item *item)
{
	if (cpu->has_switch && cpu->running_tid == item->tid)
		return;
	if (cpu->running_tid)
		switch_to(all, cpu, 0, cpu->seen_ns);
	end_state(all, cpu, item->tid, cpu->seen_ns);
	/* Of events with one time, the importer takes a wake-up first. */
	if (cpu->has_switch || item_is_wakeup(item))
		switch_to(all, cpu, item->tid, GREATER(item->time_ns - 1, cpu->seen_ns));
}

/* Of a thread that is not chosen, the export has only a few events. */
static bool is_chosen(const struct perfetto_cpus *all, const struct thread *thread, uint32_t tid)
{
	return !tid || export_has_task(all->export, thread ? thread->pid : tid, tid);
}

/*
 * The thread runs again, with no wake-up since it began to wait. Either that came just before, and
 * it was runnable, or it is lost. Only a switch can say so, and the importer sorts them by time.
 */
static void correct_wait(struct perfetto_cpus *all, uint32_t tid)
{
	const struct shown_thread *thread = thread_of(all, tid);
	struct shown_cpu *cpu = thread && thread->waits ? cpu_of(all, thread->cpu) : NULL;
	if (!cpu)
		return;
	bool was_woken = thread->since_ns - thread->woken_ns <= EARLY_WAKEUP_MAX_NS;
	bundle_add_bare_switch(&cpu->bundle,
			       (struct bare_switch){thread->since_ns, thread->next_tid, tid, true});
	bundle_add_bare_switch(&cpu->bundle,
			       (struct bare_switch){thread->since_ns, tid, thread->next_tid,
						    was_woken, thread->next_prio - DEFAULT_PRIO});
}

static void note_wait(struct perfetto_cpus *all, const struct shown_cpu *cpu,
		      const struct event *event)
{
	struct shown_thread *thread = thread_of(all, event->tid);
	if (!thread || !thread->has_state)
		return;
	thread->waits = event->prev.state != TASK_STATE_RUNNING &&
			event->prev.state != TASK_STATE_PREEMPTED;
	thread->cpu = event->cpu;
	thread->next_tid = cpu->running_tid;
	thread->next_prio = event->other_prio;
}

static void add_waking(struct perfetto_cpus *all, struct shown_cpu *cpu, const struct item *item)
{
	const struct event *event = item->event;
	struct shown_thread *thread = thread_of(all, event->other_tid);
	if (thread && !thread->waits)
		thread->woken_ns = event->time_ns;
	bundle_add_waking(&cpu->bundle, item);
	note_state(all, event->other_tid, event->time_ns, true);
}

static void add_switch(struct perfetto_cpus *all, struct shown_cpu *cpu, const struct item *item)
{
	const struct event *event = item->event;
	bool keeps_state = is_chosen(all, event->thread, event->tid);
	bool has_ended =
		event->prev.state == TASK_STATE_DEAD || event->prev.state == TASK_STATE_ZOMBIE;
	correct_wait(all, event->other_tid);
	bundle_add_switch(&cpu->bundle, item, keeps_state);
	note_state(all, event->tid, event->time_ns, keeps_state && !has_ended);
	note_state(all, event->other_tid, event->time_ns, true);
	cpu->has_switch = true;
	cpu->running_tid = event->other_tid;
}

static void add_scheduling(struct perfetto_cpus *all, struct shown_cpu *cpu,
			   const struct item *item)
{
	const struct event *event = item->event;
	bool is_switch = item_is_switch(item);
	catch_up(all, cpu, item);
	(is_switch ? add_switch : add_waking)(all, cpu, item);
	cpu->seen_ns = event->time_ns;
	if (!is_chosen(all, is_switch ? event->other_thread : event->thread, cpu->running_tid))
		switch_to(all, cpu, 0, event->time_ns);
	if (is_switch)
		note_wait(all, cpu, event);
}

void perfetto_cpus_add(struct perfetto_cpus *all, const struct item *item)
{
	const struct event *event = item->event;
	bool sets_state =
		(item_is_switch(item) ||
		 (item_is_wakeup(item) && is_chosen(all, event->other_thread, event->other_tid))) &&
		has_all_switches_at(all, item->time_ns);
	struct shown_cpu *cpu = cpu_of(all, item->cpu);
	if (!cpu)
		return;
	if (sets_state)
		add_scheduling(all, cpu, item);
	else
		bundle_add_generic(all->trace, &cpu->bundle, item);
	if (bundle_is_full(&cpu->bundle))
		bundle_write(all->trace, &cpu->bundle);
}

void perfetto_cpus_note_sample(struct perfetto_cpus *all, const struct event *sample)
{
	if (!has_all_switches_at(all, sample->time_ns))
		return;
	struct shown_cpu *cpu = vec_at(&all->cpus, idmap_get(&all->cpu_by_number, sample->cpu));
	if (cpu && cpu->running_tid == sample->tid)
		cpu->seen_ns = sample->time_ns;
}

void perfetto_cpus_note_gap(struct perfetto_cpus *all, uint32_t number)
{
	struct shown_cpu *cpu = cpu_of(all, number);
	if (!cpu)
		return;
	bundle_write(all->trace, &cpu->bundle);
	cpu->bundle.follows_loss = true;
}

void perfetto_cpus_finish(struct perfetto_cpus *all)
{
	vec_each(cpu, &all->cpus)
		bundle_write(all->trace, &cpu->bundle);
}

void perfetto_cpus_clear(struct perfetto_cpus *all)
{
	vec_each(cpu, &all->cpus)
		bundle_clear(&cpu->bundle);
	vec_clear(&all->cpus);
	vec_clear(&all->threads);
	vec_clear(&all->times);
	idmap_clear(&all->cpu_by_number);
	idmap_clear(&all->thread_by_tid);
}
