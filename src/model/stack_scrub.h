/*
 * Erases a program's data from pages of events, before they leave memory.
 *
 * The kernel takes a user stack by following frame pointers. In code that is built without them,
 * the "frames" that it finds are arbitrary words of the program's memory.
 */
#pragma once

#include "state.h"
#include "state_subset.h"

/* Whether a valid page may hold such words. A page of STREAM_RAW_STACKS is not looked at. */
bool page_needs_scrub(const struct page *page);
/* Adds the tasks whose mappings page_scrub() will look up. False when memory ran out. */
bool page_note_stack_owners(const struct page *page, struct task_set *tasks);

/*
 * In a copy, zeroes each user stack from the first return address that is not in code which the
 * state knows to be mapped. With a NULL state, only the interrupted instruction stays.
 *
 * ftrace reuses its pages without clearing them, so parts of earlier stacks also lie in the bytes
 * of an event that no field uses. Those are zeroed too, for the events that `catalog` defines. It
 * may be NULL.
 */
void page_scrub(struct page *page, const struct state *state, const struct trace_catalog *catalog);
