#include "triggers.h"

#include "clocks.h"
#include "stall_reason.h"

#include <stdio.h>
#include <sys/timerfd.h>

#define USERS_MAX 256
#define RECHECK_NS (20 * NS_PER_MS)
/* By then a stall's victims have ended, and the kernel has counted the triggers that it hid. */
#define TRIAL_DELAY_NS (250 * NS_PER_MS)
#define FLUSH_NS (UINT64_MAX - 1)

struct user {
	uint32_t uid;
	uint64_t fired_ns;
	uint64_t due_ns; /* of the snapshot that waits for --after, or 0 */
	struct save_request request;
	bool awaits_end; /* of that request's stall */
	bool is_second;	 /* that request is for the end of the stall of the last */
};

struct triggers {
	const struct recorder_parts *parts;
	struct triggers_listener listener;
	uint64_t trial_due_ns; /* or 0 */
	int timer_fd;
	VEC(struct user) users;
	struct trigger_counts counts;
};

static bool is_quiet(const struct triggers *triggers, const struct user *user, uint64_t now_ns)
{
	uint64_t cooldown_ns = triggers->parts->config->capture.latency.cooldown_ns;
	return !user->due_ns && (!user->fired_ns || now_ns - user->fired_ns >= cooldown_ns);
}

/* NULL if this user, or too many others, have fired lately. */
static struct user *admit(struct triggers *triggers, uint32_t uid, uint64_t first_due_ns,
			  uint64_t now_ns)
{
	struct user *quiet = NULL;
	vec_each(user, &triggers->users) {
		if (user->uid == uid) {
			uint64_t saved_ns = user->fired_ns + triggers->parts->config->after_ns;
			uint64_t kept_ns =
				review_last_kept_ns(saver_review_plan(triggers->parts->saver), uid);
			bool is_saved = first_due_ns && GREATER(saved_ns, kept_ns) >= first_due_ns;
			return is_quiet(triggers, user, now_ns) && !is_saved ? user : NULL;
		}
		if (is_quiet(triggers, user, now_ns))
			quiet = user;
	}
	if (triggers->users.count < USERS_MAX && vec_push(&triggers->users, (struct user){0}))
		quiet = &triggers->users.items[triggers->users.count - 1];
	if (quiet)
		*quiet = (struct user){.uid = uid};
	return quiet;
}

/* The user whose last snapshot was taken in the middle of this stall, or NULL. */
static struct user *awaiting(struct triggers *triggers, const struct trigger *trigger)
{
	if (!trigger->stall || (trigger->stall->is_open && !trigger->has_ended))
		return NULL;
	vec_each(user, &triggers->users)
		if (user->awaits_end && stall_is_same(&user->request.stall, trigger->stall))
			return user;
	return NULL;
}

/* The requests that a stall of any kind has held up end just after it. Accepts NULL. */
static uint64_t settle_ns(const struct triggers *triggers, const struct stall *stall)
{
	uint32_t ms = 0;
	vec_each(rule, &triggers->parts->config->capture.latency.rules)
		ms = GREATER(ms, kind_facts(rule->kind)->settle_ms);
	return stall && stall->kind != LATENCY_CRASH ? ms * NS_PER_MS : 0;
}

static void count_fired(struct trigger_counts *counts, const struct save_request *request)
{
	counts->fired++;
	if (request->has_stall)
		counts->stalls[request->stall.kind]++;
	else if (strcmp(request->trigger, "event") == 0)
		counts->events++;
	else
		counts->programs++;
}

static void save_due(struct triggers *triggers, uint64_t until_ns)
{
	uint64_t next_ns = UINT64_MAX;
	vec_each(user, &triggers->users) {
		/* The first snapshot may yet show that it was a long poll, which needs no second.
		 */
		if (user->due_ns && user->is_second && user->request.stall.may_be_held &&
		    until_ns != FLUSH_NS && saver_figures(triggers->parts->saver).pending)
			user->due_ns = GREATER(user->due_ns, until_ns + RECHECK_NS);
		if (user->due_ns > until_ns)
			next_ns = LESSER(next_ns, user->due_ns);
		if (!user->due_ns || user->due_ns > until_ns)
			continue;
		user->due_ns = 0;
		if (triggers->listener.save(triggers->listener.context, &user->request)) {
			count_fired(&triggers->counts, &user->request);
		} else {
			triggers->counts.suppressed++;
			user->fired_ns = 0;
		}
	}
	uint64_t *trial_ns = &triggers->trial_due_ns;
	if (*trial_ns && *trial_ns <= until_ns)
		*trial_ns = until_ns == FLUSH_NS ? 0
			    /* That snapshot will do as well. */
			    : next_ns < until_ns + TRIAL_DELAY_NS
				    ? next_ns + RECHECK_NS
				    : triggers->listener.try_trial(triggers->listener.context,
								   until_ns);
	next_ns = LESSER(next_ns, *trial_ns ?: UINT64_MAX);
	/* It is relative, since our clock may be a time namespace's. Zero stops the timer. */
	uint64_t wait_ns = next_ns == UINT64_MAX ? 0 : next_ns - until_ns;
	struct itimerspec timer = {.it_value = ns_timespec(wait_ns)};
	timerfd_settime(triggers->timer_fd, 0, &timer, NULL);
}

/* Every stall gets its line in the journal, whether or not it takes a snapshot. */
static void plan_review(struct triggers *triggers, const struct trigger *trigger, uint32_t uid,
			bool is_suppressed, uint64_t now_ns)
{
	if (!trigger->stall || trigger->stall->kind == LATENCY_CRASH)
		return;
	struct review_plan *plan = saver_review_plan(triggers->parts->saver);
	plan->last_stall_ns = now_ns;
	triggers->trial_due_ns = triggers->trial_due_ns ?: now_ns + TRIAL_DELAY_NS;
	if (!is_suppressed)
		return;
	uint64_t cooldown_ns = triggers->parts->config->capture.latency.cooldown_ns;
	vec_each(user, &triggers->users)
		cooldown_ns = user->uid == uid && user->due_ns ? 0 : cooldown_ns;
	struct stall stall = *trigger->stall;
	stall.tid = trigger->has_inner_tid ? ID_UNKNOWN : stall.tid;
	review_plan_add(plan, &stall, uid, cooldown_ns, now_ns);
}

bool triggers_fire(struct triggers *triggers, const struct trigger *trigger)
{
	uint64_t now_ns = monotonic_ns();
	uint32_t uid = trigger->uid == NO_USER ? geteuid() : trigger->uid;
	struct user *user = awaiting(triggers, trigger);
	bool is_second = user && !user->due_ns;
	if (!user && !trigger->has_ended &&
	    (user = admit(triggers, uid, trigger->first_due_ns, now_ns)))
		user->fired_ns = now_ns;
	if (!user && (trigger->first_due_ns || trigger->has_ended))
		return false;
	plan_review(triggers, trigger, uid, !user, now_ns);
	if (!user) {
		triggers->counts.suppressed++;
		save_due(triggers, now_ns);
		return false;
	}
	user->is_second = is_second;
	user->awaits_end = trigger->stall && trigger->stall->is_open && !trigger->has_ended;
	user->due_ns = now_ns + GREATER(triggers->parts->config->after_ns,
					settle_ns(triggers, trigger->stall));
	struct save_request *request = &user->request;
	*request = (struct save_request){.trigger = trigger->is_event ? "event" : "program",
					 .by_other_user = uid != geteuid(),
					 .uid = uid};
	if (trigger->stall) {
		request->trigger = trigger->stall->kind == LATENCY_CRASH ? "crash" : "slow";
		request->has_stall = true;
		request->stall = *trigger->stall;
		request->has_inner_tid = trigger->has_inner_tid;
		snprintf(request->reason, sizeof(request->reason), "%s",
			 stall_reason(trigger->stall, trigger->comm, trigger->has_ended).message);
	} else {
		snprintf(request->reason, sizeof(request->reason), "%s", trigger->reason);
	}
	save_due(triggers, now_ns);
	return true;
}

/* A long poll must not hide the real stall that follows it. */
static void end_cooldown(struct triggers *triggers, uint32_t uid)
{
	vec_each(user, &triggers->users)
		if (user->uid == uid && (!user->due_ns || user->is_second))
			*user = (struct user){.uid = uid};
}

void triggers_flush(struct triggers *triggers)
{
	save_due(triggers, FLUSH_NS);
}

static void on_timer(void *context)
{
	save_due(context, monotonic_ns());
}

int triggers_new(const struct recorder_parts *parts, struct triggers_listener listener,
		 struct triggers **ret, struct error *err)
{
	AUTO(triggers_free) struct triggers *triggers = calloc(1, sizeof(*triggers));
	if (!triggers)
		return fail_memory(err);
	*triggers = (struct triggers){.parts = parts, .listener = listener};
	triggers->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (triggers->timer_fd < 0)
		return fail_errno(err, "cannot make a timer");
	int r = loop_watch(parts->loop, triggers->timer_fd, on_timer, triggers, err);
	if (r < 0)
		return r;
	saver_on_false_alarm(parts->saver, end_cooldown);
	*ret = TAKE(triggers);
	return 0;
}

void triggers_free(struct triggers *triggers)
{
	if (!triggers)
		return;
	loop_forget(triggers->parts->loop, triggers->timer_fd);
	close_fd(&triggers->timer_fd);
	vec_clear(&triggers->users);
	free(triggers);
}

struct trigger_counts triggers_count(const struct triggers *triggers)
{
	return triggers->counts;
}
