/* The kinds of latency, as kind_rows.h lists them, and one stall of any kind. */
#pragma once

#include "app_layout.h"
#include "fail.h"
#include "kind_traits.h"
#include "output.h"

/* What the rows of a profile's own table stand for. */
enum key_type { KEY_PROCESS, KEY_NAME, KEY_ADDRESS };

struct kind_facts {
	const char *name;
	bool has_profile, of_machine, has_processes; /* from its traits */
	const char *measures;			     /* for people */
	/* How a verdict on its stall begins. It may hold {task}, {time}, {name}, {where} and
	 * {handler}. */
	const char *stall_phrase;
	const char *name_joint; /* in a snapshot's reason, between the kind and the stall's name */
	enum key_type key;
	const char *key_title;

	struct label event;	    /* "latency:" and its name */
	struct label instant_event; /* replaces that, for a kind that has no duration */
	struct label key_field;	    /* if its events show the occurrence's key, as a number */

	/* A rule's NAME may be typed with this before it, or in any case. */
	const char *optional_prefix;
	bool has_upper_case_names;

	/*
	 * From these durations on, an occurrence goes into the tables, and into the ring. A table
	 * has a floor where updating a row, or taking a stack, would cost much beside the wait.
	 */
	uint32_t table_floor_us, ring_floor_us;
	/* If it has a rule, a stall's snapshot waits at least this long, for its victims to end. */
	uint32_t settle_ms;
	const char *needs; /* of the machine, if that is more than its tracepoints */
};

/* A number that this version does not know gets a row with no traits. */
const struct kind_facts *kind_facts(unsigned kind);
/* The set of kinds that have a trait. */
unsigned kinds_with(enum kind_trait trait);
/* Reads the name of a kind that has a profile. */
int kind_parse(const char *text, size_t length, enum latency_kind *ret, struct error *err);

#define each_profiled_kind(kind)                                              \
	for (enum latency_kind kind = 0; (kind) < LATENCY_KIND_END; (kind)++) \
		if (kind_is(kind, KIND_HAS_PROFILE))

/* One thing that took too long. Ids may be ID_UNKNOWN. */
struct stall {
	enum latency_kind kind;
	uint32_t pid, tid;
	uint64_t start_ns, duration_ns;
	bool is_open; /* it had not ended, so it lasted at least that long */
	char name[APP_NAME_MAX_BYTES + 1];
	bool is_async;	  /* a span of no one thread; the tid is that which ended it */
	bool may_be_held; /* a request whose snapshot may show that the server had nothing to do */
};

/* Whether they are two views of one stall, perhaps at different times. */
static inline bool stall_is_same(const struct stall *one, const struct stall *other)
{
	return one->kind == other->kind && one->pid == other->pid &&
	       one->start_ns == other->start_ns;
}
