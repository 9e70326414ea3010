#include "last_moments.h"

#define CPUS_MAX 8192

/* One CPU, while the events are being read. */
struct cpu_so_far {
	struct last_moment moment;
	uint32_t sampled_tid;
	struct stack sample;
	uint8_t frames[2 * (UINT8_MAX + 1) * sizeof(uint64_t)];
};

static void take_event(struct cpu_so_far *cpu, const struct reader *reader,
		       const struct event *event)
{
	struct last_moment *moment = &cpu->moment;
	bool is_switch = event->type == EVENT_SWITCH;
	uint32_t tid = is_switch ? event->other_tid : event->tid;
	moment->seen_ns = event->time_ns;
	/* Another probe of the very switch may still name the task that is leaving. */
	if (!is_switch && moment->since_ns && tid != moment->actor.tid)
		return;
	if (is_switch || tid != moment->actor.tid) {
		moment->actor.tid = tid;
		moment->since_ns = is_switch ? event->time_ns : 0;
		moment->event = NULL;
	}
	if (event->type == EVENT_TRACE) {
		moment->event = reader_name(reader, event->name_id);
		moment->event_ns = event->time_ns;
	} else if (event->type == EVENT_SAMPLE) {
		cpu->sampled_tid = tid;
		cpu->sample = event->stack;
		cpu->sample.frames =
			memcpy(cpu->frames, event->stack.frames, stack_bytes(&event->stack));
	}
}

/* `latest_ns` is where the longest history of any CPU ends. */
static struct last_moment finish(const struct cpu_so_far *cpu, const struct reader *reader,
				 uint64_t latest_ns, struct pool *pool)
{
	const struct state *state = reader_state(reader);
	struct last_moment moment = cpu->moment;
	/* Past the summary's end, a CPU's silence may be a loss. */
	uint64_t whole_ns = reader_summary(reader)->end_ns;
	moment.end_ns = moment.seen_ns > whole_ns ? latest_ns : whole_ns;
	moment.unknown_ns = latest_ns - moment.end_ns;
	moment.event = pool_text(pool, moment.event);
	moment.sample_ns = cpu->sample.time_ns;
	moment.actor = actor_at(pool, state, moment.actor.tid, moment.end_ns);
	if (cpu->sampled_tid == moment.actor.tid)
		actor_locate(&moment.actor, pool, state, site_of_stack(&cpu->sample, state));
	return moment;
}

int last_moments_find(struct reader *reader, struct last_moments *moments, struct error *err)
{
	struct cpu_so_far *cpus[CPUS_MAX] = {0};
	uint64_t latest_ns = reader_summary(reader)->end_ns;
	reader_rewind(reader, 1U << STREAM_SCHED | 1U << STREAM_SAMPLES | 1U << STREAM_TRACE);
	reader_select(reader, 0, UINT64_MAX);
	const struct event *event;
	int r = 0;
	while (r == 0 && (r = reader_next(reader, &event, err)) == 0 && event) {
		if (event->cpu >= CPUS_MAX)
			continue;
		struct cpu_so_far **cpu = &cpus[event->cpu];
		if (!*cpu && (*cpu = calloc(1, sizeof(**cpu))))
			(*cpu)->moment =
				(struct last_moment){.cpu = event->cpu, .actor.tid = ID_UNKNOWN};
		if (*cpu)
			take_event(*cpu, reader, event);
		else
			r = fail_memory(err);
		latest_ns = GREATER(latest_ns, event->time_ns);
	}
	for (size_t i = 0; i < CPUS_MAX; i++) {
		if (r == 0 && cpus[i] &&
		    (!vec_push(&moments->cpus,
			       finish(cpus[i], reader, latest_ns, &moments->pool)) ||
		     moments->pool.failed))
			r = fail_memory(err);
		free(cpus[i]);
	}
	return r;
}

void last_moments_clear(struct last_moments *moments)
{
	vec_clear(&moments->cpus);
	pool_clear(&moments->pool);
}
