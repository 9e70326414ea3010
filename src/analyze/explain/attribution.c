#include "attribution.h"

/* One provider's turn at a stretch. */
struct turn {
	struct stretch stretch; /* first, so that a pointer to it is one to the turn */
	struct attribution *attribution;
	uint32_t parent; /* the edge that led to the stretch's subject */
	const struct precedence_row *row;
	struct interval rest; /* what lies after its last claim */
	uint64_t horizon_ns;  /* when the subject did what its own waiter was waiting for */
};

/* NO_INDEX when memory ran out. */
static uint32_t share_index(const struct turn *turn, const struct claim *claim)
{
	struct attribution *attribution = turn->attribution;
	uint64_t key = ((uint64_t)turn->parent << 32 | claim->other_tid) + (uintptr_t)claim->cause;
	uint32_t index;
	/* A share whose key is taken has the next one that is free. */
	for (; (index = idmap_get(&attribution->share_by_key, key)) != NO_INDEX; key++) {
		const struct share *share = &attribution->shares.items[index];
		if (share->parent == turn->parent && share->claim.cause == claim->cause &&
		    share->claim.other_tid == claim->other_tid)
			return index;
	}
	struct share new = {
		.parent = turn->parent, .depth = turn->stretch.depth, .hull = claim->time};
	index = idmap_intern(&attribution->share_by_key, key, &attribution->shares, new);
	attribution->failed |= index == NO_INDEX;
	return index;
}

static enum time_use use_of(const struct claim *claim, const struct segment *segment)
{
	return claim->use				? claim->use
	       : segment->activity == ACTIVITY_RUNNING	? USE_RUNNING
	       : segment->activity == ACTIVITY_RUNNABLE ? USE_RUNNABLE
	       : segment_is_wait(segment)		? USE_BLOCKED
							: USE_UNKNOWN;
}

/* Adds a piece to its share, and returns the index of that; NO_INDEX if it has no length. */
static uint32_t add_piece(const struct turn *turn, const struct claim *claim)
{
	uint64_t ns = length_of(claim->time);
	uint32_t index = ns ? share_index(turn, claim) : NO_INDEX;
	struct share *share = vec_at(&turn->attribution->shares, index);
	if (!share)
		return NO_INDEX;
	if (!share->depth)
		turn->attribution->use_ns[use_of(claim, turn->stretch.segment)] += ns;
	share->activity_count +=
		!share->ns || turn->stretch.segment->time.start_ns >= share->hull.end_ns;
	share->ns += ns;
	share->hull.end_ns = claim->time.end_ns;
	if (ns > length_of(share->claim.time)) {
		share->claim = *claim;
		share->segment = *turn->stretch.segment;
	}
	share->claim.other_is_real_time = claim->other_is_real_time; /* as it last was */
	return index;
}

static bool is_in_chain(const struct turn *turn, uint32_t tid)
{
	const struct share *shares = turn->attribution->shares.items;
	for (uint32_t edge = turn->parent; edge; edge = shares[edge].parent)
		if (shares[edge].claim.other_tid == tid)
			return true;
	return turn->attribution->subject != SUBJECT_MACHINE && shares->claim.other_tid == tid;
}

/* Asks the providers from this row on about the time. What none of them claims is unknown. */
static void divide(struct turn *turn, const struct precedence_row *row, struct interval time)
{
	unsigned activity = 1U << turn->stretch.segment->activity;
	for (turn->rest = time; row->provider; row++) {
		if (!(row->activities & activity) || row->subject != turn->stretch.subject)
			continue;
		turn->row = row;
		turn->stretch.time = turn->rest;
		row->provider->provide(&turn->stretch);
		if (!length_of(turn->rest))
			return;
	}
	add_piece(turn, &(struct claim){.time = turn->rest, .cause = &cause_unknown});
}

/* Describes a wait. If it was resumed, it counts as ended in the way that the last one was. */
static void prepare_wait(struct turn *turn, struct segment *segment)
{
	struct stretch *stretch = &turn->stretch;
	const struct stall *stall = stretch->stall;
	struct resumption_query query = {
		.evidence = stretch->evidence,
		.tid = stretch->tid,
		.horizon_ns = turn->horizon_ns,
		.horizon_is_end =
			stretch->depth || (stall->kind != STALL_INTERVAL && !stall->is_open)};
	stretch->wait = wait_describe(stretch->evidence, stretch->tid, segment);
	const struct segment *last = resume_wait(&turn->attribution->resumed[stretch->depth], query,
						 segment, &stretch->wait);
	stretch->wait_end_ns = (last ? last : segment)->time.end_ns;
}

/* Divides the part of `rest` that the segment covers. */
static void divide_segment(struct turn *turn, struct segment segment, struct interval *rest,
			   uint64_t known_until_ns)
{
	struct stretch *stretch = &turn->stretch;
	struct segment current =
		segment.is_open ? evidence_open_segment(stretch->evidence, stretch->tid, &segment)
				: segment;
	if (segment_is_wait(&segment))
		prepare_wait(turn, &current);
	stretch->segment = &current;
	divide(turn, stretch->evidence->precedence,
	       take_until(rest, LESSER(segment.time.end_ns, known_until_ns)));
	stretch->segment = NULL;
}

static void divide_thread(struct turn *turn, struct interval rest)
{
	static const struct segment outside = {.tid = ID_UNKNOWN, .cpu = ID_UNKNOWN};
	struct stretch *stretch = &turn->stretch;
	const struct evidence *evidence = stretch->evidence;
	struct interval known = overlap_of(rest, evidence->history);
	stretch->segment = &outside;
	if (rest.start_ns < known.start_ns)
		divide(turn, evidence->precedence, take_until(&rest, known.start_ns));
	struct segments all = timeline_thread(evidence->timeline, stretch->tid, known);
	if (!all.count && length_of(known))
		divide_segment(turn, evidence_silent_segment(evidence, stretch->tid), &rest,
			       known.end_ns);
	each_segment(at, &all)
		divide_segment(turn, *at, &rest, known.end_ns);
	stretch->segment = &outside;
	if (length_of(rest))
		divide(turn, evidence->precedence, rest);
}

static void take_claim(struct stretch *stretch, struct claim *claim)
{
	struct turn *turn = (struct turn *)stretch, inner;
	struct interval passed_over = take_until(&turn->rest, claim->time.start_ns);
	if (length_of(passed_over)) {
		inner = *turn;
		divide(&inner, turn->row + 1, passed_over);
	}
	claim->time = take_until(&turn->rest, claim->time.end_ns);
	if (!claim->cause && stretch->subject == SUBJECT_REQUEST &&
	    claim->other_tid == stretch->tid) {
		inner = *turn;
		inner.stretch.subject = SUBJECT_THREAD;
		inner.horizon_ns = claim->time.end_ns;
		divide_thread(&inner, claim->time);
		return;
	}
	if (!claim->cause && (stretch->depth == CHAIN_MAX || is_in_chain(turn, claim->other_tid))) {
		/* Only locks' owners prove a deadlock. A circle of wake-ups proves nothing. */
		bool is_deadlock = stretch->depth < CHAIN_MAX && claim->basis == BASIS_LOCK_OWNER;
		claim->cause = is_deadlock ? &cause_deadlock : &cause_unknown;
		claim->other_tid = is_deadlock ? claim->other_tid : 0;
	}
	uint32_t index = add_piece(turn, claim);
	if (claim->cause || index == NO_INDEX)
		return;
	inner = *turn;
	inner.parent = index;
	inner.stretch.subject = SUBJECT_THREAD;
	inner.stretch.tid = claim->other_tid;
	inner.stretch.depth++;
	bool ends_wait =
		segment_is_wait(stretch->segment) && claim->other_tid == stretch->segment->tid;
	inner.horizon_ns = claim->is_retried ? turn->horizon_ns
			   : ends_wait	     ? stretch->wait_end_ns
					     : claim->time.end_ns;
	divide_thread(&inner, claim->time);
}

static bool divide_stall(struct attribution *attribution, const struct evidence *evidence,
			 const struct stall *stall, enum subject subject,
			 const struct slow_request *request)
{
	struct interval time = stall_time(stall);
	struct segment all = {.time = time, .tid = ID_UNKNOWN, .cpu = ID_UNKNOWN};
	struct share whole = {.parent = NO_INDEX,
			      .ns = length_of(time),
			      .hull = time,
			      .claim.other_tid = stall->tid};
	struct turn turn = {.attribution = attribution,
			    .horizon_ns = time.end_ns,
			    .stretch = {.evidence = evidence,
					.stall = stall,
					.request = request,
					.subject = subject,
					.tid = stall->tid,
					.segment = &all,
					.take = take_claim}};
	attribution->subject = subject;
	if (!vec_push(&attribution->shares, whole))
		return false;
	if (subject == SUBJECT_THREAD)
		divide_thread(&turn, time);
	else
		divide(&turn, evidence->precedence, time);
	return !attribution->failed;
}

bool attribute(struct attribution *attribution, const struct evidence *evidence,
	       const struct stall *stall, enum subject subject)
{
	return divide_stall(attribution, evidence, stall, subject, NULL);
}

bool attribute_request(struct attribution *attribution, const struct evidence *evidence,
		       const struct slow_request *request)
{
	return divide_stall(attribution, evidence, &request->stall, SUBJECT_REQUEST, request);
}

void attribution_clear(struct attribution *attribution)
{
	vec_clear(&attribution->shares);
	idmap_clear(&attribution->share_by_key);
}
