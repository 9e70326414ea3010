#include "advice.h"

#include "units.h"

#define CROWD_DIVISOR 5

/* The lock that the culprit held while it did what it need not have done under a lock, or NULL. */
static const struct wait_reason *held_lock(const struct cause_tree *tree)
{
	const struct cause_type *type = tree->cause.type;
	const struct wait_reason *wait =
		tree->chain_length > 1 ? tree->threads.items[tree->chain_length - 2].wait : NULL;
	bool is_its_choice = type->is_own_work || type == &cause_sleep || type == &cause_io ||
			     type == &cause_network || type == &cause_wait;
	return wait && wait->cause == &cause_lock && is_its_choice ? wait : NULL;
}

static const char *advice_phrase(const struct explanation *explanation)
{
	const struct cause *cause = &explanation->tree.cause;
	if (explanation->fault == HISTORY_NEEDED_ROOT)
		return "record as root";
	if (explanation->fault && !kind_facts(explanation->found.stall.kind)->of_machine)
		return cause_unknown.advice;
	if (cause->wait && cause->wait->advice)
		return cause->wait->advice;
	if (cause_is_repeated(cause))
		return cause->type->repeated_advice;
	return cause->type->advice ? cause->type->advice : cause_wait.advice;
}

/* Whether so many took turns on the CPU that moving the one that is named would change little. */
static bool is_behind_crowd(const struct cause_tree *tree)
{
	return tree->cause.type->other_role == OTHER_HAS_THE_CPU &&
	       tree->cause.ns < tree->alike_ns / CROWD_DIVISOR;
}

struct sentences stall_advice(const struct explanation *explanation)
{
	const struct cause *cause = &explanation->tree.cause;
	const struct wait_reason *lock = held_lock(&explanation->tree);
	struct sentences out = {""};
	if (is_behind_crowd(&explanation->tree)) {
		add_text(&out, "add CPUs, or have fewer threads run at once");
	} else if (lock) {
		add_cause_phrase(&out, "have {root} hold ", cause);
		add_text(&out, "%s for less time", lock->what);
		if (cause_root(cause)->function)
			add_cause_phrase(&out, ", and not during {function}", cause);
	} else if (cause->type->lacks_memory && explanation->memory_needed_bytes) {
		add_text(&out, "give the recorder --memory %lluM, and wait for the next stall",
			 explanation->memory_needed_bytes / MIB);
	} else if (cause->limit.spender_ns && cause->limit.spender.tid != cause->actor.tid) {
		add_text(&out, "move the work of %s out of that cgroup, or raise its cpu.max",
			 actor_text(&cause->limit.spender).text);
	} else {
		add_cause_phrase(&out, advice_phrase(explanation), cause);
	}
	add_text(&out, ".");
	return out;
}
