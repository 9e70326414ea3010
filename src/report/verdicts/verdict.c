#include "verdict.h"

#define NAMED_STEPS_MAX 4
#define NOTABLE_PERCENT 10
#define SILENCE_LEAST_NS (100 * NS_PER_MS)

unsigned percent_of(uint64_t part, uint64_t whole)
{
	if (part >= whole)
		return 100;
	unsigned percent = (unsigned)(100.0 * (double)part / (double)whole + 0.5);
	return LESSER(percent, 99);
}

static void add_site(struct sentences *out, const char *lead, const struct actor *actor)
{
	if (actor->function)
		add_text(out, "%s %s%s", lead, function_text(actor->function).text,
			 actor->source ?: "");
	if (actor->function && actor->caller)
		add_text(out, ", called from %s", function_text(actor->caller).text);
}

/* What the phrase has not said of it. */
static void add_connection(struct sentences *out, const struct cause *cause, const char *phrase)
{
	const struct cause_connection *connection = &cause->connection;
	if (!*connection->peer.text || (strstr(phrase, "{peer}") && !connection->retransmits))
		return;
	struct sentences facts = {""};
	if (!strstr(phrase, "{peer}") && !cause->name)
		add_text(&facts, "%s%s", connection->peer.text,
			 connection->counts_retransmits ? "; " : "");
	if (connection->retransmits)
		add_text(&facts, "TCP retransmitted %s time%s",
			 count_text(connection->retransmits).text,
			 connection->retransmits > 1 ? "s" : "");
	else if (connection->counts_retransmits)
		add_text(&facts, "no retransmission was seen");
	if (facts.length)
		add_text(out, " (%s)", facts.text);
}

/* The start of a cgroup's name tells no container or pod from another. */
static struct sentences limited_text(const struct cause *cause)
{
	struct cgroup_names names = cgroup_names(cause->actor.cgroup);
	const char *start = cause->limit.cgroup,
		   *folder = strrchr(cause->actor.cgroup.path ?: "/", '/');
	bool is_its_own = folder && strncmp(folder + 1, start, strlen(start)) == 0;
	struct sentences out = {""};
	if (*names.container.id && is_its_own)
		add_text(&out, "container %s", container_text(place_names_of(&names), true).text);
	else if (*names.container.pod && (strncmp(start, "pod", 3) == 0 || strstr(start, "-pod")))
		add_text(&out, "pod %s", container_text(place_names_of(&names), false).text);
	else
		add_text(&out, "%s", start);
	return out;
}

struct sentences cause_text(const struct cause *cause)
{
	const struct cause_type *type = cause->type;
	bool has_detail = cause_detail(cause) && !(cause->wait && cause->wait->cause == type &&
						   cause->wait->repeats_cause);
	const char *phrase =
		has_detail && type->detailed_phrase ? type->detailed_phrase : type->phrase;
	if (cause_is_repeated(cause))
		phrase = has_detail ? type->repeated_detailed_phrase : type->repeated_phrase;
	struct sentences out = {""};
	add_cause_phrase(&out, phrase, cause);
	add_connection(&out, cause, phrase);
	if (cause->file)
		add_text(&out, " (%s)", cause->file);
	if (cause->limit.cgroup && cause->limit.quota_ns)
		add_text(&out, " (%s: %s in every %s)", limited_text(cause).text,
			 duration_text(cause->limit.quota_ns).text,
			 duration_text(cause->limit.period_ns).text);
	if (cause->memory_limit_bytes)
		add_text(&out, " (at its cgroup's limit of %s)",
			 size_text(cause->memory_limit_bytes).text);
	return out;
}

static const char *stall_phrase(const struct found_stall *found)
{
	const char *own = kind_facts(found->stall.kind)->stall_phrase;
	if (found->stall.kind == STALL_INTERVAL)
		return "The interval covers {time} of {task}";
	if (found->lock)
		return "{task} waited {time} for {name}";
	if (found->stall.is_async)
		return "The {kind} {name}, which ended in {task}, took {time}";
	return own ? own : "A stall of the kind {kind} held {task} up for {time}";
}

static void add_stall(struct sentences *out, const struct explanation *explanation)
{
	const struct stall *stall = &explanation->found.stall;
	const struct actor *victim = &explanation->tree.threads.items->actor;
	struct sentences task = actor_text(victim), time = {""};
	add_text(&task, "%s", of_container_text(victim, NULL).text);
	const char *handler = *stall->name ? stall->name : explanation->tree.cause.name;
	add_text(&time, "%s%s", explanation->is_lower_bound ? "at least " : "",
		 duration_text(stall->duration_ns).text);
	const struct request_facts *request = &explanation->found.request.facts;
	struct sentences where = {""};
	struct container_text container = cgroup_container_text(victim->cgroup, false);
	if (request->detail.port)
		add_text(&where, " (port %u", request->detail.port);
	else if (*request->path)
		add_text(&where, " (%s", request->path);
	if (*container.text)
		add_text(&where, "%scontainer %s", where.length ? ", " : " (", container.text);
	add_text(&where, "%s", where.length ? ")" : "");
	add_phrase(out, stall_phrase(&explanation->found),
		   (const char *[]){"{where}", where.text, "{task}", task.text, "{time}", time.text,
				    "{name}", stall->name, "{handler}",
				    handler ? handler : "of some device", "{kind}",
				    kind_facts(stall->kind)->name, NULL});
	add_text(out, "%s", stall->is_open ? ", and was not seen to end" : "");
	if (request->detail.outcome == REQUEST_GIVEN_UP)
		add_text(out, ", until the client gave up");
	if (request->detail.outcome == REQUEST_UNANSWERED)
		add_text(out, ", and got no reply");
	if (request->detail.usual_ns)
		add_text(out, "; 99%% of %s usually take under %s",
			 stall->kind == LATENCY_LOOP ? "its passes" : "them",
			 duration_text(request->detail.usual_ns).text);
}

/* Where it waited, if the server had not even begun on it for most of its time. */
static void add_queue(struct sentences *out, const struct slow_request *request)
{
	uint64_t ns = request_queued_ns(request);
	uint64_t unaccepted_ns = request->facts.detail.accept_ns - request->stall.start_ns;
	if (request_was_queued(request))
		add_text(out, "It waited %s to be %s. ",
			 duration_text(2 * unaccepted_ns > ns ? unaccepted_ns : ns).text,
			 2 * unaccepted_ns > ns ? "accepted" : "read");
}

static void add_request_remarks(struct sentences *out, const struct slow_request *request)
{
	bool is_victim = request_was_queued(request);
	uint32_t others = request->victims - LESSER(request->victims, (uint32_t)is_victim);
	if (others)
		add_text(out, " %s %swaited with it.", count_text(others).text,
			 request->stall.kind == LATENCY_LOOP
				 ? (others > 1 ? "requests " : "request ")
			 : others > 1 ? "other requests "
				      : "other request ");
	if (request->facts.detail.flags & REQUEST_OVERLAPS)
		add_text(
			out,
			" Requests and replies overlap on this connection, so this is the time from "
			"bytes that arrived to the next that were sent.");
}

static void add_missing(struct sentences *out, const char *lead,
			const struct explanation *explanation)
{
	add_text(out, "%s the first %s", lead, duration_text(explanation->missing_ns).text);
	if (explanation->memory_needed_bytes)
		add_text(out, ", which --memory %lluM would have held",
			 explanation->memory_needed_bytes / MIB);
	else
		add_text(out, ", which came before the recorder started");
}

/* Says so if it is of another process than the thread that waited for it. */
static void add_awaited(struct sentences *out, const struct actor *waiter,
			const struct actor *actor)
{
	bool is_foreign = actor->pid != waiter->pid && actor->pid != ID_UNKNOWN &&
			  waiter->pid != ID_UNKNOWN && actor->process;
	if (!is_foreign || actor->tid != actor->pid)
		add_text(out, "%s%s", actor_text(actor).text, is_foreign ? " of " : "");
	if (is_foreign)
		add_text(out, "the process %s (%u)", actor->process, actor->pid);
	add_text(out, "%s", of_container_text(actor, waiter).text);
}

static void add_chain(struct sentences *out, const struct cause_tree *tree)
{
	for (size_t i = 1; i < tree->chain_length; i++) {
		const struct tree_thread *thread = &tree->threads.items[i], *waiter = thread - 1;
		if (i >= NAMED_STEPS_MAX && i + 1 < tree->chain_length)
			continue;
		add_text(out, "%s ",
			 i > NAMED_STEPS_MAX		      ? "waited, through others, for"
			 : waiter->wait && waiter->wait->link ? waiter->wait->link
							      : "waited for");
		add_awaited(out, &waiter->actor, &thread->actor);
		add_text(out, ", which ");
	}
}

static void add_spender(struct sentences *out, const struct cause *cause)
{
	const struct cause_limit *limit = &cause->limit;
	if (!limit->spender_ns)
		return;
	bool is_own = limit->spender.tid == cause->actor.tid;
	add_text(out, "; %s%s used %u%% of that quota",
		 is_own ? "it" : actor_text(&limit->spender).text,
		 of_container_text(&limit->spender, &cause->actor).text,
		 percent_of(limit->spender_ns, limit->spent_ns));
	if (!is_own)
		add_site(out, ", in", &limit->spender);
}

static void add_reason(struct sentences *out, const struct explanation *explanation)
{
	const struct cause_tree *tree = &explanation->tree;
	const struct cause *cause = &tree->cause;
	const struct stall *stall = &explanation->found.stall;
	unsigned percent = percent_of(tree->alike_ns, stall->duration_ns);
	unsigned own_percent = percent_of(cause->ns, stall->duration_ns);
	unsigned stretched_percent = percent_of(tree->stretched_ns, stall->duration_ns);
	struct sentences subject = {""};
	if (stall->kind == LATENCY_REQUEST)
		subject = actor_text(&tree->threads.items->actor);
	else
		add_text(&subject, "%s", stall->is_async ? "that thread" : "it");
	add_text(out, "%s %u%% of that time %s ",
		 percent + stretched_percent < 50 ? "No one cause dominates, but for" : "For",
		 percent, subject.text);
	add_chain(out, tree);
	add_text(out, "was %s", cause_text(cause).text);
	add_site(out,
		 cause->type->other_role == OTHER_HAS_THE_CPU ? ", which ran"
		 : cause->type->is_own_work && !cause->wait   ? ""
							      : ", in",
		 cause_root(cause));
	add_spender(out, cause);
	if (tree->alike_count > 1 && percent >= own_percent + NOTABLE_PERCENT)
		add_text(out,
			 "; that thread's own part was %u%%, and the rest was that of %s other%s",
			 own_percent, count_text(tree->alike_count - 1).text,
			 tree->alike_count > 2 ? "s" : "");
	if (stretched_percent >= NOTABLE_PERCENT)
		add_text(out, "; for another %u%%, other threads kept that work off its CPU",
			 stretched_percent);
	if (percent_of(explanation->missing_ns, stall->duration_ns) >= NOTABLE_PERCENT)
		add_missing(out, "; the history lacks", explanation);
}

#define NO_SCHEDULER "Without scheduler events there is no telling why"

struct sentences stall_verdict(const struct explanation *explanation)
{
	static const char *const faults[] = {
		[HISTORY_IS_DAMAGED] = "The snapshot is damaged, so there is no telling why",
		[HISTORY_NEEDED_ROOT] = NO_SCHEDULER "; record as root",
		[HISTORY_WAS_REFUSED] = NO_SCHEDULER "; `lookback info` says what kept them out",
		[HISTORY_WAS_NOT_RECORDED] = NO_SCHEDULER,
	};
	const struct stall *stall = &explanation->found.stall;
	struct sentences out = {""};
	add_stall(&out, explanation);
	if (kind_facts(stall->kind)->of_machine) {
		add_site(&out, ", in", cause_root(&explanation->tree.cause));
	} else {
		add_text(&out, ". ");
		if (explanation->found.has_request)
			add_queue(&out, &explanation->found.request);
		if (explanation->fault)
			add_text(&out, "%s", faults[explanation->fault]);
		else if (explanation->tree.cause.type == &cause_no_history)
			add_missing(&out, "The history is too short to tell why: it lacks",
				    explanation);
		else if (stall->tid == ID_UNKNOWN)
			add_text(&out, "There is no thread to follow");
		else
			add_reason(&out, explanation);
	}
	add_text(
		&out, "%s.",
		explanation->is_outside_scope
			? "; that thread is outside the scope, so record with --all to see its stack"
			: "");
	if (explanation->found.has_request)
		add_request_remarks(&out, &explanation->found.request);
	if (cause_root(&explanation->tree.cause)->no_names)
		add_text(&out, " %s.", cause_root(&explanation->tree.cause)->no_names);
	return out;
}

struct sentences crash_verdict(const struct crash *crash)
{
	struct sentences out = {""};
	const char *name = sigabbrev_np(crash->signal);
	add_text(&out, "%s%s died of SIG%s", actor_text(&crash->actor).text,
		 of_container_text(&crash->actor, NULL).text, name ? name : "?");
	add_site(&out, " in", &crash->actor);
	add_text(&out, ".");
	return out;
}

struct sentences moment_verdict(const struct last_moment *moment)
{
	struct sentences out = {""};
	const struct actor *actor = &moment->actor;
	uint64_t end_ns = moment->end_ns;
	add_text(&out, "CPU %u %s%s", moment->cpu, actor->tid ? "was running " : "was idle",
		 actor->tid ? actor_text(actor).text : "");
	if (moment->unknown_ns) {
		add_text(&out, " %s before the end. Nothing is known of it after that.",
			 duration_text(moment->unknown_ns).text);
		return out;
	}
	if (moment->since_ns == end_ns)
		add_text(&out, ", and the switch to it is the last event");
	else if (moment->since_ns)
		add_text(&out, ", for the last %s", duration_text(end_ns - moment->since_ns).text);
	add_text(&out, ".");
	if (actor->stack.frames) {
		add_text(&out, " Its last sample, %s before the end, is",
			 duration_text(end_ns - LESSER(end_ns, moment->sample_ns)).text);
		add_site(&out, " in", actor);
		add_text(&out, actor->function ? "." : " below.");
	}
	if (moment->event)
		add_text(&out, " Its last traced event, %s before the end, is %.200s.",
			 duration_text(end_ns - moment->event_ns).text, moment->event);
	if (actor->tid && end_ns - moment->seen_ns >= SILENCE_LEAST_NS)
		add_text(&out, " The CPU has no event at all in the last %s.",
			 duration_text(end_ns - moment->seen_ns).text);
	return out;
}

struct sentences link_text(const struct cause_tree *tree, size_t index)
{
	if (index + 1 == tree->chain_length)
		return cause_text(&tree->cause);
	const struct tree_thread *thread = &tree->threads.items[index];
	struct sentences out = {""};
	add_text(&out, "waiting for %s", actor_text(&thread[1].actor).text);
	if (thread->wait)
		add_text(&out, ", on %s", thread->wait->what);
	return out;
}
