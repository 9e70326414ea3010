/*
 * One row for each type of event that has a fixed name, but for the latencies of kind_rows.h: its
 * constant, its name, its stream, and members of struct event_facts (see event.c). Whoever includes
 * this defines EVENT_TYPE. Add a row at the end.
 */
/* clang-format off */
EVENT_TYPE(EVENT_SWITCH, "sched:sched_switch", STREAM_SCHED)
EVENT_TYPE(EVENT_WAKING, "sched:sched_waking", STREAM_SCHED)
EVENT_TYPE(EVENT_WAKEUP_NEW, "sched:sched_wakeup_new", STREAM_SCHED)
EVENT_TYPE(EVENT_MIGRATION, "latency:migration", STREAM_SCHED)
/* From here on, each is a sized record with a process, a thread and a stack that may be empty. */
EVENT_TYPE(EVENT_SAMPLE, "cpu:sample", STREAM_SAMPLES,
	   .record = SIZED_RECORD(SAMPLE_RECORD, struct sample_body),
	   .fields = {WORD_FIELD(struct sample_body, source, sample_source_names),
		      NUMBER_FIELD(struct sample_body, period)})
EVENT_TYPE(EVENT_DELAY, "history:delay", STREAM_DELAYS,
	   .record = SIZED_RECORD(DELAY_RECORD, struct delay),
	   .fields = {WORD_FIELD(struct delay, kind, kind_names),
		      NUMBER_FIELD(struct delay, start_ns),
		      NUMBER_FIELD(struct delay, duration_ns)})
/* clang-format on */
#undef EVENT_TYPE
