#include "review_plan.h"

#include "stalls.h"

/* The kernel reports one of a user's stalls in this time. */
#define REPORT_GAP_NS (100 * NS_PER_MS)
/* Trials take at most this part of one CPU, but for a first few seconds' worth. */
#define ALLOWANCE_DIVISOR 50
#define BURST_CPU_NS (5 * NS_PER_S)
#define KEPT_IN_A_COOLDOWN_MAX 4

static bool may_keep_trial(const struct review_plan *plan, uint32_t uid, uint64_t cooldown_ns,
			   uint64_t now_ns)
{
	size_t own = 0, all = 0;
	for (; all < KEPT_TRIALS_MAX && plan->kept[all].time_ns &&
	       now_ns - plan->kept[all].time_ns < cooldown_ns;
	     all++)
		own += plan->kept[all].uid == uid;
	return cooldown_ns && own < KEPT_IN_A_COOLDOWN_MAX && all < KEPT_TRIALS_MAX;
}

void review_plan_add(struct review_plan *plan, const struct stall *stall, uint32_t uid,
		     uint64_t cooldown_ns, uint64_t now_ns)
{
	if (plan->count == SUPPRESSED_STALLS_MAX)
		return;
	plan->stalls[plan->count] = *stall;
	plan->owners[plan->count++] = (struct stall_owner){
		.uid = uid, .may_keep_trial = may_keep_trial(plan, uid, cooldown_ns, now_ns)};
}

bool review_is_needed(const struct review_plan *plan)
{
	return plan->last_stall_ns > review_since_ns(plan);
}

uint64_t review_since_ns(const struct review_plan *plan)
{
	return stalls_settled_ns(plan->reviewed_until_ns);
}

uint64_t review_next_trial_ns(const struct review_plan *plan)
{
	return plan->spent_until_ns -
	       LESSER(plan->spent_until_ns, BURST_CPU_NS * ALLOWANCE_DIVISOR);
}

void review_plan_charge(struct review_plan *plan, uint64_t cpu_ns, uint64_t now_ns)
{
	plan->spent_until_ns = GREATER(plan->spent_until_ns, now_ns) + cpu_ns * ALLOWANCE_DIVISOR;
}

void review_plan_note_kept(struct review_plan *plan, uint32_t uid, uint64_t now_ns)
{
	memmove(plan->kept + 1, plan->kept, sizeof(plan->kept) - sizeof(*plan->kept));
	*plan->kept = (struct kept_trial){.uid = uid, .time_ns = now_ns};
}

uint64_t review_last_kept_ns(const struct review_plan *plan, uint32_t uid)
{
	for (size_t i = 0; i < KEPT_TRIALS_MAX; i++)
		if (plan->kept[i].uid == uid)
			return plan->kept[i].time_ns;
	return 0;
}

const struct stall_owner *review_plan_owner(const struct review_plan *plan,
					    const struct stall *stall)
{
	const struct stall_owner *near = NULL;
	for (size_t i = 0; i < plan->count; i++) {
		struct interval time = stall_time(&plan->stalls[i]);
		time.end_ns += REPORT_GAP_NS;
		if (length_of(overlap_of(time, stall_time(stall))) &&
		    (!near || plan->stalls[i].pid == stall->pid))
			near = &plan->owners[i];
	}
	return near;
}
