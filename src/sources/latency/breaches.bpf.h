/* Whether a report breaks a rule, and the queues that tell the recorder so. */
#pragma once

#include "report.bpf.h"
#include "ring.bpf.h"

DEFINE_QUEUE(lb_breaches, 32 * 1024);
/*
 * A queue has a spinlock, and a wait for that runs lb_lock_end() with the lock held. If that wrote
 * to the same queue, older kernels would spin for ever. It is this queue's only writer, and the
 * kernel never nests it with itself.
 */
DEFINE_QUEUE(lb_lock_breaches, 32 * 1024);

/* Returns -1 if that rule does not apply. */
SUBPROGRAM int rule_is_breached(const struct report *report, __u64 version, __u64 index)
{
	barrier_var(index);
	if (!report || index >= RULES_MAX)
		return -1;
	const struct task_occurrence *who = &report->who;
	const struct slow_rule *rule = &control.rule_sets[version % 2].items[index];
	struct rule_subject subject = {.kind = who->what.kind,
				       .name = who->what.name,
				       .name_bytes = OCCURRENCE_NAME_BYTES,
				       .thread = who->comm,
				       .process = who->process,
				       .address = who->what.key};
	return rule_applies(rule, &subject) ? who->what.duration_ns >= rule->ns : -1;
}

/* Returns the place for a breach, which is then to be submitted; or NULL if it is suppressed. */
static __always_inline struct breach *breach_begin(void *queue, __u32 uid, __u32 of_machine,
						   __u64 end_ns)
{
	__u64 group = of_machine ? BREACH_GROUPS : uid % BREACH_GROUPS;
	barrier_var(group);
	if (group > BREACH_GROUPS)
		return NULL;
	__u64 *quiet_until_ns = &control.quiet_until_ns[group];
	struct breach *breach =
		end_ns < *quiet_until_ns ? NULL : bpf_ringbuf_reserve(queue, sizeof(*breach), 0);
	if (breach)
		*quiet_until_ns = end_ns + control.breach_interval_ns;
	else
		__sync_fetch_and_add(&control.suppressed, 1);
	return breach;
}

static __always_inline int queue_breach(void *queue, const struct report *report, __u32 of_machine)
{
	struct breach *breach =
		report ? breach_begin(queue, report->who.uid, of_machine, report->end_ns) : NULL;
	if (breach) {
		breach->end_ns = report->end_ns;
		breach->who = report->who;
		bpf_ringbuf_submit(breach, BPF_RB_FORCE_WAKEUP);
	}
	return 0;
}

SUBPROGRAM int report_trigger(const struct report *report, __u32 of_machine)
{
	return queue_breach(&lb_breaches, report, of_machine);
}

SUBPROGRAM int rules_are_breached(const struct report *report, __u64 version)
{
	__u32 count = control.rule_sets[version % 2].count;
	for (__u32 i = 0; i < RULES_MAX && i < count; i++) {
		int verdict = rule_is_breached(report, version, i);
		if (verdict >= 0)
			return verdict;
	}
	return 0;
}

/* A further attempt is needed only if a reload comes within the microsecond of the last. */
#define RULE_ATTEMPTS_MAX 4

SUBPROGRAM int report_is_slow(const struct report *report)
{
	for (int i = 0; i < RULE_ATTEMPTS_MAX; i++) {
		/* These two loads pair with the store in latency_rules_apply(). */
		__u64 version = LOAD(control.rules_version);
		int is_slow = rules_are_breached(report, version);
		if (LOAD(control.rules_version) == version)
			return is_slow;
	}
	return 0;
}

static __always_inline int report_breaches(const struct report *report, enum latency_kind kind)
{
	__u64 ns = report->who.what.duration_ns;
	if (!kind_is(kind, KIND_OF_MACHINE) &&
	    (!report_is_in_scope(report) || (report->who.what.flags & OCCURRENCE_IS_OURS)))
		return 0;
	if (kind == LATENCY_CRASH)
		return control.on_crash != 0;
	if (kind == LATENCY_SPAN)
		return ns >= control.span_ns[report->who.what.key % FUNCTION_SPANS_MAX];
	return kind_is(kind, KIND_HAS_PROFILE) && ns >= control.least_ns[kind] &&
	       report_is_slow(report);
}
