#include "weights.h"

#include "timeline.h"

/* A stack that was taken during a wait, or at its end. */
struct known_wait {
	uint32_t tid, node;
	struct interval time;
	bool is_unwound;
};

struct waiter {
	uint64_t since_ns; /* 0 while it runs, or if that is not known */
	uint64_t woken_ns; /* when it was last woken though it was runnable already */
	uint32_t tid, name_node;
	uint32_t node; /* of its wait's stack, once it has been woken */
	uint8_t state;
	char name[TASK_NAME_BYTES];
};

struct gathering {
	struct export *export;
	struct weights *weights;
	VEC(struct known_wait) known; /* by thread, and then by their ends */
	VEC(struct waiter) waiters;
	struct idmap waiter_by_tid;
	struct idmap labelled;	    /* from a node and a state to the node of that state's label */
	struct idmap chosen_by_cpu; /* the thread that the CPU's last switch chose */
	uint64_t last_break_ns; /* when a switch last showed that others before it are missing */
};

static void gathering_clear(struct gathering *gathering)
{
	vec_clear(&gathering->known);
	vec_clear(&gathering->waiters);
	idmap_clear(&gathering->waiter_by_tid);
	idmap_clear(&gathering->labelled);
	idmap_clear(&gathering->chosen_by_cpu);
}

void weights_clear(struct weights *weights)
{
	tree_clear(&weights->tree);
	vec_clear(&weights->by_node);
}

static void weigh(struct weights *weights, uint32_t node, uint64_t amount)
{
	while (weights->by_node.count <= node && !weights->tree.is_out_of_memory)
		weights->tree.is_out_of_memory = !vec_push(&weights->by_node, (struct weight){0});
	struct weight *weight = vec_at(&weights->by_node, node);
	if (weight)
		*weight = (struct weight){weight->count + 1, weight->amount + amount};
}

static uint32_t add_stack(struct weights *weights, const struct thread *thread,
			  const struct stack *stack, const struct state *state)
{
	return tree_add_stack(&weights->tree,
			      tree_add_label(&weights->tree, 0, thread_name(thread)), stack, state);
}

static int gather_samples(struct export *export, struct weights *weights, struct error *err)
{
	AUTO(reader_free) struct reader *reader = NULL;
	int r = export_reopen(export, 1U << STREAM_SAMPLES, &reader, err);
	uint64_t taken = 0, others = 0;
	for (const struct event *event;
	     r == 0 && (r = reader_next(reader, &event, err)) == 0 && event;) {
		if (event->type != EVENT_SAMPLE ||
		    !export_has_task(export, event->stack.pid, event->tid))
			continue;
		bool is_cycles = event->sample.source == SOURCE_CYCLES;
		weights->is_cycles = taken ? weights->is_cycles : is_cycles;
		if (is_cycles != weights->is_cycles ||
		    (!is_cycles && event->sample.source != SOURCE_CPU_CLOCK)) {
			others++;
			continue;
		}
		taken++;
		weigh(weights, add_stack(weights, event->thread, &event->stack, event->state),
		      event->sample.period);
	}
	export->events += taken;
	if (others)
		error_set(&export->remark, "%s samples of other sources are not in the profile",
			  count_text(others).text);
	return r;
}

static int by_thread_then_end(const void *left, const void *right)
{
	const struct known_wait *a = left, *b = right;
	return COMPARE(a->tid, b->tid) ?: COMPARE(a->time.end_ns, b->time.end_ns);
}

static bool know(struct gathering *gathering, struct known_wait wait, const struct stack *stack,
		 const struct state *state)
{
	if (stack_is_empty(stack) || !export_has_task(gathering->export, stack->pid, wait.tid))
		return true;
	wait.node = add_stack(gathering->weights, state_thread(state, wait.tid, wait.time.start_ns),
			      stack, state);
	return vec_push(&gathering->known, wait);
}

static int find_stacks(struct gathering *gathering, struct error *err)
{
	AUTO(reader_free) struct reader *reader = NULL;
	int r = export_reopen(gathering->export, 1U << STREAM_LATENCY, &reader, err);
	if (r < 0)
		return r;
	/* A wait's stack may come from after the chosen times. */
	reader_select(reader, gathering->export->from_ns, UINT64_MAX);
	bool has_memory = true;
	for (const struct event *event; (r = reader_next(reader, &event, err)) == 0 && event;) {
		if (event->type != EVENT_LATENCY + LATENCY_SLEEP &&
		    event->type != EVENT_LATENCY + LATENCY_BLOCKED)
			continue;
		uint64_t end_ns = event->time_ns - event->occurrence.lag_ns;
		struct known_wait wait = {.tid = event->tid,
					  .time = {end_ns - event->occurrence.duration_ns, end_ns}};
		has_memory &= know(gathering, wait, &event->stack, event->state);
	}
	const struct thread_stack *unwound;
	for (size_t i = 0; (unwound = state_stack_at(reader_state(reader), i)); i++)
		if (unwound->facts.since_ns && !(unwound->facts.flags & STACK_RUNNABLE))
			has_memory &= know(gathering,
					   (struct known_wait){.tid = unwound->facts.tid,
							       .time = {unwound->facts.since_ns,
									unwound->stack.time_ns},
							       .is_unwound = true},
					   &unwound->stack, reader_state(reader));
	vec_sort(&gathering->known, by_thread_then_end);
	return has_memory ? r : fail_memory(err);
}

/* An unwound stack is preferred, since it has the program's frames. */
static uint32_t node_of_wait(const struct gathering *gathering, const struct waiter *waiter,
			     uint64_t end_ns)
{
	struct known_wait wanted = {waiter->tid, .time = {waiter->since_ns, waiter->since_ns + 1}};
	size_t low = bisect(i, 0, gathering->known.count,
			    by_thread_then_end(&gathering->known.items[i], &wanted) < 0);
	uint32_t node = waiter->name_node;
	for (const struct known_wait *known;
	     (known = vec_at(&gathering->known, low)) && known->tid == waiter->tid &&
	     known->time.start_ns < end_ns;
	     low++) {
		if (known->is_unwound)
			return known->node;
		node = known->node;
	}
	return node;
}

static const char *label_of(enum task_state state)
{
	switch (state) {
	case TASK_STATE_RUNNING:
	case TASK_STATE_PREEMPTED:
		return "[waiting for a CPU]";
	case TASK_STATE_BLOCKED:
		return "[blocked]";
	case TASK_STATE_IO_WAIT:
		return "[waiting for I/O]";
	case TASK_STATE_STOPPED:
	case TASK_STATE_TRACED:
		return "[stopped]";
	default:
		return "[sleeping]";
	}
}

static bool is_runnable(const struct waiter *waiter)
{
	return waiter->state == TASK_STATE_RUNNING || waiter->state == TASK_STATE_PREEMPTED;
}

static void end_wait(struct gathering *gathering, struct waiter *waiter, uint64_t end_ns)
{
	uint64_t start_ns = GREATER(waiter->since_ns, gathering->export->from_ns);
	if (!waiter->since_ns || end_ns <= start_ns)
		return;
	if (!is_runnable(waiter))
		waiter->node = node_of_wait(gathering, waiter, end_ns);
	uint64_t key = (uint64_t)waiter->node << 8 | waiter->state;
	uint32_t node = idmap_get(&gathering->labelled, key);
	if (node == NO_INDEX) {
		node = tree_add_label(&gathering->weights->tree, waiter->node,
				      label_of(waiter->state));
		(void)idmap_put(&gathering->labelled, key, node);
	}
	weigh(gathering->weights, node, end_ns - start_ns);
	gathering->export->events++;
}

/* NULL for the idle task, and for one that is not chosen. */
static struct waiter *waiter_of(struct gathering *gathering, uint32_t tid,
				const struct thread *thread)
{
	if (!tid || !export_has_task(gathering->export, thread ? thread->pid : ID_UNKNOWN, tid))
		return NULL;
	struct stack_tree *tree = &gathering->weights->tree;
	uint32_t index = idmap_intern(&gathering->waiter_by_tid, tid, &gathering->waiters,
				      (struct waiter){.tid = tid});
	tree->is_out_of_memory |= index == NO_INDEX;
	struct waiter *waiter = vec_at(&gathering->waiters, index);
	if (waiter && (!waiter->name_node ||
		       strncmp(waiter->name, thread_name(thread), sizeof(waiter->name) - 1) != 0)) {
		memccpy(waiter->name, thread_name(thread), 0, sizeof(waiter->name) - 1);
		waiter->name_node = tree_add_label(tree, 0, thread_name(thread));
	}
	return waiter;
}

static void begin_wait(struct waiter *waiter, uint64_t time_ns, enum task_state state)
{
	waiter->since_ns = state == TASK_STATE_DEAD || state == TASK_STATE_ZOMBIE ? 0 : time_ns;
	waiter->state = (uint8_t)state;
	waiter->node = waiter->name_node;
}

static void follow_chain(struct gathering *gathering, const struct event *event)
{
	uint32_t chosen_tid = idmap_get(&gathering->chosen_by_cpu, event->cpu);
	if (chosen_tid != NO_INDEX && chosen_tid != event->tid)
		gathering->last_break_ns = event->time_ns;
	gathering->weights->tree.is_out_of_memory |=
		!idmap_put(&gathering->chosen_by_cpu, event->cpu, event->other_tid);
}

static void follow(struct gathering *gathering, const struct event *event)
{
	if (event->type == EVENT_SWITCH)
		follow_chain(gathering, event);
	struct waiter *other = waiter_of(gathering, event->other_tid, event->other_thread);
	if (other && event->type == EVENT_WAKEUP_NEW) {
		begin_wait(other, event->time_ns, TASK_STATE_RUNNING);
	} else if (other && event->type == EVENT_SWITCH) {
		/* A second wake-up suggests that it ran unseen, if switches are missing meanwhile.
		 */
		if (LESSER(other->woken_ns, gathering->last_break_ns) <= other->since_ns)
			end_wait(gathering, other, event->time_ns);
		other->since_ns = 0;
	} else if (other && other->since_ns && !is_runnable(other)) {
		end_wait(gathering, other, event->time_ns);
		other->since_ns = event->time_ns;
		other->state = TASK_STATE_RUNNING;
	} else if (other) {
		other->woken_ns = event->time_ns;
	}
	struct waiter *own = event->type == EVENT_SWITCH
				     ? waiter_of(gathering, event->tid, event->thread)
				     : NULL;
	if (own)
		begin_wait(own, event->time_ns, event->prev.state);
}

static int gather_waits(struct export *export, struct weights *weights, struct error *err)
{
	AUTO_VALUE(gathering_clear) struct gathering gathering = {export, weights};
	AUTO(reader_free) struct reader *reader = NULL;
	int r = find_stacks(&gathering, err);
	r = r < 0 ? r : export_reopen(export, 1U << STREAM_SCHED, &reader, err);
	if (r < 0)
		return r;
	uint64_t until_ns = summary_switches_until_ns(reader_summary(reader));
	/* From before the chosen times, for the waits that reach into them. Earlier still, a CPU's
	 * switches may be missing. */
	reader_select(reader, reader_parts(reader)->is_folder ? 0 : export_switches_from_ns(export),
		      LESSER(export->to_ns, until_ns));
	reader_mark_gaps(reader);
	for (const struct event *event; (r = reader_next(reader, &event, err)) == 0 && event;) {
		if (event->type < EVENT_MIGRATION)
			follow(&gathering, event);
		for (size_t i = 0; event->type == EVENT_GAP && i < gathering.waiters.count; i++)
			gathering.waiters.items[i].since_ns = 0;
	}
	uint64_t end_ns = LESSER(export_end_ns(export), until_ns);
	/* In a file that is damaged or unfinished, a wait's end may just be missing. */
	if (!reader_damage(reader).places && !reader_ends_abruptly(reader))
		vec_each(waiter, &gathering.waiters)
			end_wait(&gathering, waiter, end_ns);
	return r;
}

int weights_gather(struct export *export, bool is_off_cpu, struct weights *weights,
		   struct error *err)
{
	int r = (is_off_cpu ? gather_waits : gather_samples)(export, weights, err);
	if (weights->tree.is_full)
		error_set(
			&export->remark,
			"there are over %s different frames in stacks, so later ones are cut short",
			count_text(TREE_NODES_MAX).text);
	return r == 0 && weights->tree.is_out_of_memory ? fail_memory(err) : r;
}
