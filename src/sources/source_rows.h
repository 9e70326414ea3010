/*
 * One row for each source, which stands for its `const struct source_type NAME_source`. They open
 * in this order, so one may use what those above it have put in the setup. Whoever includes this
 * defines SOURCE.
 */
SOURCE(scheduler)
SOURCE(long_stalls)
SOURCE(requests)
SOURCE(samples)
SOURCE(stacks)
SOURCE(live_unwinding)
SOURCE(ftrace)
SOURCE(boot)
SOURCE(functions)
SOURCE(apps)
#undef SOURCE
