#include "cause_tree.h"

#include "known_work.h"
#include "typical_wait.h"

/* A cause is worth a mention from this part of a stall on. */
#define MENTIONED_DIVISOR 20
/* Work comes before the contention that stretched it, if it is this long and this part of both. */
#define STRETCHED_WORK_NS (20 * NS_PER_MS)
#define STRETCHED_WORK_DIVISOR 8

struct builder {
	struct cause_tree *tree;
	const struct attribution *attribution;
	const struct share *shares;
	const struct evidence *evidence;
	struct idmap thread_by_share;
};

/* Shares of one type, equally far from the victim: a pool's workers, or the hogs on one CPU. */
struct group {
	const struct share *largest;
	uint64_t ns;
};

typedef VEC(struct group) group_list;

static bool are_alike(const struct share *one, const struct share *other)
{
	return one->depth == other->depth && one->claim.cause == other->claim.cause;
}

static bool add_to_group(group_list *groups, const struct share *share)
{
	vec_each(group, groups) {
		if (!are_alike(group->largest, share))
			continue;
		group->largest = share->ns > group->largest->ns ? share : group->largest;
		group->ns += share->ns;
		return true;
	}
	return vec_push(groups, (struct group){.largest = share, .ns = share->ns});
}

static bool is_for_cpu(const struct share *share)
{
	return share->claim.cause && share->claim.cause->other_role == OTHER_HAS_THE_CPU;
}

/* For how long threads that take turns with it kept the thread of this share off its CPU. */
static uint64_t stretched_ns(const struct builder *builder, const struct share *work)
{
	uint64_t ns = 0;
	vec_each(share, &builder->attribution->shares)
		if (share->parent == work->parent && is_for_cpu(share) &&
		    !share->claim.other_is_real_time)
			ns += share->ns;
	return ns;
}

/* A thread that computes for long on a busy machine mostly waits for its turns, and one that polls
 * with sched_yield gives them away. */
static struct group prefer_work(const struct builder *builder, const group_list *groups,
				struct group contention)
{
	vec_each(group, groups) {
		const struct share *work = group->largest;
		if (!work->claim.cause->is_own_work || work->depth != contention.largest->depth)
			continue;
		uint64_t ns = stretched_ns(builder, work);
		uint32_t tid = builder->shares[work->parent].claim.other_tid;
		bool is_long = work->ns >= STRETCHED_WORK_NS &&
			       work->ns * STRETCHED_WORK_DIVISOR >= work->ns + ns;
		if (2 * ns > contention.ns &&
		    (is_long || known_work(builder->evidence, tid, work->hull) == &yielding_work))
			return *group;
	}
	return contention;
}

/* Each of many short waits is followed by a moment in which an idle CPU wakes, which is unknown. */
static uint64_t weight_of(const struct builder *builder, const struct group *group)
{
	bool gives_way = group->largest->claim.cause == &cause_unknown &&
			 2 * group->ns < builder->shares->ns;
	return gives_way ? (group->ns + 1) / 2 : group->ns;
}

static struct group find_main_group(const struct builder *builder)
{
	static const struct share nothing = {.claim.cause = &cause_unknown,
					     .segment.cpu = ID_UNKNOWN};
	struct group largest = {.largest = &nothing}, permanent = {0};
	AUTO_VEC group_list groups = {0};
	vec_each(share, &builder->attribution->shares)
		if (share->claim.cause && !add_to_group(&groups, share))
			builder->tree->pool.failed = true;
	vec_each(group, &groups) {
		if (weight_of(builder, group) > weight_of(builder, &largest))
			largest = *group;
		if (group->largest->claim.cause->is_permanent && group->ns > permanent.ns)
			permanent = *group;
	}
	if (is_for_cpu(largest.largest))
		return prefer_work(builder, &groups, largest);
	/* What never ends is the cause, however little of it the history holds. */
	return permanent.ns && largest.largest->claim.cause == &cause_no_history ? permanent
										 : largest;
}

/* As it was called late in the share, since a new program gets its name after it has started. */
static struct actor actor_in(const struct builder *builder, const struct share *share, uint32_t tid)
{
	return actor_at(&builder->tree->pool, builder->evidence->state, tid,
			LESSER(share->segment.time.end_ns, share->hull.end_ns) - 1);
}

static void locate(const struct builder *builder, struct actor *actor, struct code_site site)
{
	actor_locate(actor, &builder->tree->pool, builder->evidence->state, site);
}

static struct code_site site_of_claim(const struct evidence *evidence, const struct claim *claim)
{
	struct code_site site = site_of_stack(claim->stack, evidence->state);
	site.function = claim->function ? claim->function : site.function;
	return site;
}

/* Where the thread whose time a share is spent it. `wait` stands for its waits, and may be NULL. */
static struct code_site site_of_share(const struct builder *builder, const struct share *share,
				      uint32_t tid, const struct segment *wait)
{
	const struct evidence *evidence = builder->evidence;
	const struct cause_type *type = share->claim.cause;
	enum activity activity = share->segment.activity;
	struct code_site site = wait ? site_of_wait(evidence, tid, wait) : (struct code_site){0};
	/* One that was kept from running left no stacks meanwhile, so the whole stall's must do. */
	if (!site.stack && (activity == ACTIVITY_RUNNING || activity == ACTIVITY_RUNNABLE))
		site = site_of_run(evidence, tid,
				   type->is_own_work ? share->hull : builder->shares->hull);
	if (!site.stack && type->other_role == OTHER_IS_MENTIONED)
		site = site_of_claim(evidence, &share->claim);
	return site;
}

/* A lack of memory gives an index that is past the end. */
static uint32_t add_thread(struct cause_tree *tree, struct tree_thread thread)
{
	uint32_t index = (uint32_t)tree->threads.count;
	tree->pool.failed |= !vec_push(&tree->threads, thread);
	return index;
}

static void describe_waiter(const struct builder *builder, struct tree_thread *waiter,
			    const struct share *edge)
{
	const struct evidence *evidence = builder->evidence;
	uint32_t tid = waiter->actor.tid;
	struct code_site site = site_of_wait(evidence, tid, &edge->segment);
	struct segment room;
	const struct segment *wait = !site.function && segment_is_wait(&edge->segment)
					     ? typical_wait(evidence, tid, edge, &room)
					     : NULL;
	waiter->wait = edge->claim.reason;
	locate(builder, &waiter->actor, wait ? site_of_wait(evidence, tid, wait) : site);
}

/* The index of the thread to which an edge leads. Adds it and those before it, if they are new. */
static uint32_t thread_of(struct builder *builder, uint32_t edge, bool is_chain)
{
	uint32_t index = idmap_get(&builder->thread_by_share, edge);
	if (index != NO_INDEX)
		return index;
	const struct share *share = &builder->shares[edge];
	struct tree_thread thread = {.parent = thread_of(builder, share->parent, is_chain),
				     .basis = share->claim.basis,
				     .ns = share->ns,
				     .hull = share->hull,
				     .longest = share->claim.time,
				     .actor = actor_in(builder, share, share->claim.other_tid)};
	struct tree_thread *waiter = vec_at(&builder->tree->threads, thread.parent);
	if (is_chain && waiter)
		describe_waiter(builder, waiter, share);
	index = add_thread(builder->tree, thread);
	builder->tree->pool.failed |= !idmap_put(&builder->thread_by_share, edge, index);
	return index;
}

/* `segment` stands for all the waits of the cause's share. */
static void describe_cause_wait(const struct builder *builder, struct cause *cause,
				const struct share *share, const struct segment *segment)
{
	const struct claim *claim = &share->claim;
	struct wait wait = wait_describe(builder->evidence, cause->actor.tid, segment);
	cause->wait = claim->reason ? claim->reason : claim->handler ? NULL : wait.reason;
	cause->file = pool_text(&builder->tree->pool, wait.file);
	if (wait.socket && !claim->request)
		cause->connection =
			connection_of_socket(builder->evidence, wait.socket, share->hull);
}

static void refine_type(struct cause *cause)
{
	if (cause->wait && cause->wait->exact_cause && cause->wait->cause == cause->type)
		cause->type = cause->wait->exact_cause;
}

static struct cause cause_of(struct builder *builder, const struct share *share, bool is_main)
{
	const struct claim *claim = &share->claim;
	uint32_t tid = builder->shares[share->parent].claim.other_tid;
	const char *handler = claim->handler && *claim->handler ? claim->handler : NULL;
	struct cause cause = {
		.type = claim->cause,
		.thread = thread_of(builder, share->parent, is_main),
		.ns = share->ns,
		.hull = share->hull,
		.longest = claim->time,
		.activity_count = share->activity_count,
		.cpu = share->segment.cpu,
		.actor = actor_in(builder, share, tid),
		.other = actor_in(builder, share, claim->other_tid),
		.name = pool_text(&builder->tree->pool, handler ? handler : claim->function),
	};
	cause.other.is_real_time = claim->other_is_real_time;
	if (claim->event) {
		cause.cpu = claim->event->cpu;
	} else if (segment_is_wait(&share->segment)) {
		cause.cpu = ID_UNKNOWN;
		describe_cause_wait(builder, &cause, share, &share->segment);
	}
	if (cause.type->complete)
		cause.type->complete(&cause, &(struct cause_scene){.evidence = builder->evidence,
								   .share = share,
								   .pool = &builder->tree->pool});
	return cause;
}

static void add_main_cause(struct builder *builder, const struct share *share)
{
	struct cause_tree *tree = builder->tree;
	struct cause *cause = &tree->cause;
	*cause = cause_of(builder, share, true);
	struct tree_thread *last = vec_at(&tree->threads, cause->thread);
	if (!last)
		return;
	uint32_t tid = last->actor.tid;
	struct segment room;
	const struct segment *wait = segment_is_wait(&share->segment)
					     ? typical_wait(builder->evidence, tid, share, &room)
				     : share->segment.activity == ACTIVITY_RUNNABLE
					     ? &share->segment
					     : NULL;
	if (wait && segment_is_wait(wait) && !share->claim.event)
		describe_cause_wait(builder, cause, share, wait);
	last->wait = cause->wait;
	if (cause->type == &cause_running && !share->claim.event)
		cause->wait = known_work(builder->evidence, tid, share->hull);
	refine_type(cause);
	locate(builder, &last->actor, site_of_share(builder, share, tid, wait));
	cause->actor = last->actor;
	if (cause->type->other_role == OTHER_HAS_THE_CPU)
		locate(builder, &cause->other,
		       site_of_run(builder->evidence, cause->other.tid, share->hull));
	if (cause->type->other_role != OTHER_ENDS_CHAIN)
		return;
	locate(builder, &cause->other, site_of_claim(builder->evidence, &share->claim));
	if (cause->other.tid == last->actor.tid)
		last->actor = cause->other;
	else
		add_thread(tree, (struct tree_thread){.parent = cause->thread,
						      .basis = BASIS_SAME_CPU,
						      .ns = cause->ns,
						      .hull = cause->hull,
						      .longest = cause->longest,
						      .actor = cause->other});
}

static void add_other_causes(struct builder *builder, const struct share *main)
{
	const struct share *top[OTHER_CAUSES_MAX + 1];
	size_t count = 0;
	vec_each(share, &builder->attribution->shares) {
		if (!share->claim.cause || share == main ||
		    share->ns < builder->shares->ns / MENTIONED_DIVISOR)
			continue;
		size_t at = count;
		for (; at && top[at - 1]->ns < share->ns; at--)
			top[at] = top[at - 1];
		top[at] = share;
		count = LESSER(count + 1, OTHER_CAUSES_MAX);
	}
	builder->tree->other_count = count;
	for (size_t i = 0; i < count; i++) {
		builder->tree->others[i] = cause_of(builder, top[i], false);
		refine_type(&builder->tree->others[i]);
		builder->tree->others[i].is_alike = are_alike(top[i], main);
	}
}

static size_t count_culprits(const struct builder *builder, const struct share *main)
{
	AUTO_VALUE(idmap_clear) struct idmap seen = {0};
	size_t count = 0;
	vec_each(share, &builder->attribution->shares) {
		if (!are_alike(share, main))
			continue;
		bool is_other = main->claim.cause->other_role != OTHER_IS_MENTIONED;
		uint32_t tid =
			(is_other ? share : &builder->shares[share->parent])->claim.other_tid;
		count += idmap_get(&seen, tid) == NO_INDEX;
		builder->tree->pool.failed |= !idmap_put(&seen, tid, 0);
	}
	return count;
}

bool cause_tree_build(struct cause_tree *tree, const struct attribution *attribution,
		      const struct evidence *evidence)
{
	const struct share *whole = attribution->shares.items;
	struct builder builder = {
		.tree = tree, .attribution = attribution, .shares = whole, .evidence = evidence};
	/* A thread goes by the name that it ended up with. A stall of the machine names the task
	 * that was there at its start. */
	uint64_t named_ns =
		attribution->subject != SUBJECT_MACHINE ? whole->hull.end_ns : whole->hull.start_ns;
	struct tree_thread victim = {
		.parent = NO_INDEX,
		.ns = whole->ns,
		.hull = whole->hull,
		.longest = whole->hull,
		.actor = actor_at(&tree->pool, evidence->state, whole->claim.other_tid, named_ns)};
	if (!idmap_put(&builder.thread_by_share, 0, add_thread(tree, victim)))
		return false;
	struct group group = find_main_group(&builder);
	add_main_cause(&builder, group.largest);
	tree->chain_length = tree->threads.count;
	tree->alike_ns = group.ns;
	tree->alike_count = count_culprits(&builder, group.largest);
	if (tree->cause.type->is_own_work)
		tree->stretched_ns = stretched_ns(&builder, group.largest);
	add_other_causes(&builder, group.largest);
	memcpy(tree->use_ns, attribution->use_ns, sizeof(tree->use_ns));
	idmap_clear(&builder.thread_by_share);
	return !tree->pool.failed;
}

void cause_tree_clear(struct cause_tree *tree)
{
	vec_clear(&tree->threads);
	pool_clear(&tree->pool);
}
