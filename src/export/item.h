/* An event of any kind as a name and a list of typed values, for formats that describe their own
 * events. */
#pragma once

#include "export.h"

#define VALUES_MAX 260

enum value_type { VALUE_INT, VALUE_UINT, VALUE_ADDRESS, VALUE_CODE, VALUE_FLOAT, VALUE_TEXT };

struct value {
	const char *name;
	enum value_type type;
	uint64_t bits;
	const char *text;		/* valid UTF-8; also of a float */
	const struct trace_field *list; /* if it is an array of that type, whose bytes are: */
	struct trace_body items;
};

/* It borrows from its event, and from itself. A value that is not known is left out. */
struct item {
	const char *name; /* "sched:sched_switch" */
	uint64_t time_ns;
	uint32_t cpu, pid, tid;	   /* each may be ID_UNKNOWN */
	const struct event *event; /* NULL for one of items_describe() */
	/* Items with one shape have the same name, and values of the same names and types. */
	uint64_t shape;
	size_t count;
	struct value values[VALUES_MAX];
	size_t room_used;
	char room[4 * PAGE_BYTES];
};

void item_of_event(struct item *item, const struct reader *reader, const struct event *event);

/*
 * Makes items of what is no event: lookback:snapshot, trigger, note, stream, profile, histogram,
 * offender, service and service_histogram. All have the export's last time. Call it after the last
 * event. False when memory ran out.
 */
bool items_describe(const struct export *export,
		    void (*take)(void *context, const struct item *item), void *context);

/* These build one, and copy no text that is valid. */
void item_begin(struct item *item, const char *name, uint64_t time_ns);
void item_add_number(struct item *item, const char *name, enum value_type type, uint64_t bits);
void item_add_text(struct item *item, const char *name, const char *text);
void item_end(struct item *item);

static inline bool item_is_switch(const struct item *item)
{
	return item->event && item->event->type == EVENT_SWITCH;
}

static inline bool item_is_wakeup(const struct item *item)
{
	return item->event &&
	       (item->event->type == EVENT_WAKING || item->event->type == EVENT_WAKEUP_NEW);
}

/* Whether its shape has a stack, which may be empty. */
static inline bool item_has_stack(const struct item *item)
{
	return item->event && event_has_stack(item->event) &&
	       (item->event->type != EVENT_TRACE || stack_depth(&item->event->stack));
}

static inline size_t value_length(const struct value *list)
{
	return list->items.bytes / list->list->facts.item_bytes;
}

static inline uint64_t value_at(const struct value *list, size_t index)
{
	return trace_item(list->list, list->items.data + index * list->list->facts.item_bytes);
}

/* Appends a list as "[1,2]", and then a NUL that `size` does not count. */
void value_list_text(const struct value *list, struct bytes *text);

/* Appends a name as a C identifier that none of the earlier ones in `names`, each ended by a NUL,
 * has. Returns its offset. */
size_t identifier_append(struct bytes *names, const char *name);
