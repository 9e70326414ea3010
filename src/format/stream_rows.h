/*
 * One row for each stream of history: its constant, its number, its name and its traits (see
 * page_layout.h). Whoever includes this defines STREAM.
 *
 * The numbers are stored in files. Add a row at the end, and never change or reuse a number.
 */
STREAM(STREAM_STATE, 1, "state", 0)
STREAM(STREAM_SCHED, 2, "sched", STREAM_IS_HISTORY)
STREAM(STREAM_SAMPLES, 3, "samples", STREAM_IS_HISTORY | STREAM_HAS_EVENT_ROWS)
STREAM(STREAM_APP, 4, "app", 0)
STREAM(STREAM_LATENCY, 5, "latency", STREAM_IS_HISTORY | STREAM_HAS_EVENT_ROWS)
STREAM(STREAM_SPANS, 6, "spans", 0)
/* Copies of threads' stacks, which a snapshot unwinds. */
STREAM(STREAM_RAW_STACKS, 7, "raw_stacks", STREAM_IS_PRIVATE)
STREAM(STREAM_TRACE, 8, "ftrace", 0)
/* Stacks that were unwound while their process ran, which a snapshot joins to their events. */
STREAM(STREAM_UNWOUND, 9, "unwound_stacks", STREAM_IS_PRIVATE)
STREAM(STREAM_DELAYS, 10, "delays", STREAM_HAS_EVENT_ROWS)
#undef STREAM
