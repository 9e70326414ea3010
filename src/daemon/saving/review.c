#include "review.h"

#include "fileio.h"
#include "formatted.h"
#include "journal.h"
#include "long_polls.h"
#include "pairs.h"
#include "stall_reason.h"
#include "stall_rows.h"

#define REVIEWED_STALLS_MAX 128

struct reviewing {
	const struct review *review;
	const struct summary *summary;
	struct findings findings;
	struct journal journal;
	struct bytes *result;
};

static void reviewing_clear(struct reviewing *reviewing)
{
	findings_clear(&reviewing->findings);
	journal_close(&reviewing->journal);
}

/* What the journal needs in order to judge it. */
static struct stall_row brief_row(const struct explanation *explanation)
{
	return (struct stall_row){.id = explanation->id,
				  .fingerprint = cause_tree_fingerprint(&explanation->tree),
				  .duration_ns = explanation->found.stall.duration_ns,
				  .open = explanation->found.stall.is_open};
}

static bool is_new(const struct reviewing *reviewing, const struct explanation *explanation)
{
	struct stall_row row = brief_row(explanation);
	return explanation_is_a_stall(explanation) && journal_lacks(&reviewing->journal, &row);
}

/* NULL unless this stall is reason enough to store the trial. */
static const struct stall_owner *keeper_of(const struct reviewing *reviewing,
					   const struct explanation *explanation)
{
	struct stall_row row = brief_row(explanation);
	const struct stall_owner *owner =
		review_plan_owner(reviewing->review->plan, &explanation->found.stall);
	return owner && owner->may_keep_trial && row.duration_ns >= STALL_LEAST_NS &&
			       !explanation->tree.cause.type->is_unknown &&
			       is_new(reviewing, explanation) &&
			       journal_lacks_example(&reviewing->journal, &row)
		       ? owner
		       : NULL;
}

static void store_trial(const struct reviewing *reviewing, const struct explanation *explanation,
			uint32_t uid)
{
	const struct review *review = reviewing->review;
	const struct stall *stall = &explanation->found.stall;
	struct error reason =
		stall_reason(stall, explanation->tree.threads.items->actor.comm, false);
	struct contents *contents = review->contents;
	struct error err;
	contents->naming.pool = uid == geteuid() ? OWN_POOL : uid;
	contents->summary.reason = reason.message;
	contents->summary.has_stall = true;
	contents->summary.stall = *stall;
	if (save_copy(review->trial_fd, contents, review->dir, review->saved, &err) < 0)
		pairs_add(reviewing->result, "warning", err.message);
	contents->summary.reason = NULL;
	pairs_add(reviewing->result, "reason", reason.message);
	pairs_add_number(reviewing->result, "user", uid);
}

static void consider_trial(const struct reviewing *reviewing)
{
	vec_each(each, &reviewing->findings.stalls) {
		const struct stall_owner *owner = keeper_of(reviewing, each);
		if (owner) {
			store_trial(reviewing, each, owner->uid);
			return;
		}
	}
}

static int write_rows(struct reviewing *reviewing, struct error *err)
{
	const struct review *review = reviewing->review;
	const char *name = *review->saved->path ? basename(review->saved->path) : NULL;
	AUTO_VALUE(bytes_clear) struct bytes rows = {0};
	AUTO_VALUE(bytes_clear) struct bytes examples = {0};
	vec_each(each, &reviewing->findings.stalls) {
		struct stall_row brief = brief_row(each);
		brief.path = name;
		if (is_new(reviewing, each))
			stall_row_of(each, reviewing->summary, name, &rows);
		/* A trial may have journalled the trigger's while --after was running. */
		if (name && (is_new(reviewing, each) || each->found.is_trigger))
			stall_row_append(&examples, &brief);
	}
	if (rows.failed || examples.failed || write_all(review->rows_fd, rows.data, rows.size) < 0)
		return fail_memory(err);
	if (reviewing->journal.dir_fd < 0)
		return 0;
	int r = journal_append(&reviewing->journal, &rows, err);
	return r < 0 ? r : journal_note_examples(&reviewing->journal, &examples, err);
}

static int run(const struct review *review, struct bytes *result, struct error *err)
{
	AUTO(reader_free) struct reader *reader = NULL;
	AUTO_VALUE(reviewing_clear)
	struct reviewing reviewing = {
		.review = review, .journal = JOURNAL_CLOSED, .result = result};
	struct stall_choice choice = {.most = REVIEWED_STALLS_MAX,
				      .since_ns = review_since_ns(review->plan),
				      .wants_breaches = true,
				      .reported = review->plan->stalls,
				      .reported_count = review->plan->count};
	int r = reader_open(review->trial_fd < 0 ? review->saved->path
						 : fd_path(review->trial_fd).text,
			    &reader, err);
	r = r < 0 ? r : explain_chosen(reader, &choice, &reviewing.findings, err);
	if (r < 0)
		return fail(err, r, "cannot explain the new stalls: %s", err->message);
	reviewing.summary = reader_summary(reader);
	pairs_add_number(result, "reviewed_until_ns", reviewing.summary->end_ns);
	long_polls_note(&reviewing.findings, result);
	if (reviewing.findings.left_out)
		pairs_add(result, "warning",
			  formatted("of a burst of stalls, the journal lacks about %s shorter ones",
				    count_text(reviewing.findings.left_out).text)
				  .text);
	bool has_stall = false;
	vec_each(each, &reviewing.findings.stalls)
		has_stall |= explanation_is_a_stall(each);
	if (!has_stall)
		return 0;
	/* Without a journal, the log and the hook still get their verdicts. */
	if (journal_open(&reviewing.journal, review->dir, err) < 0)
		pairs_add(result, "warning", err->message);
	if (review->trial_fd >= 0)
		consider_trial(&reviewing);
	return write_rows(&reviewing, err);
}

void review_run(const struct review *review, struct bytes *result)
{
	struct error err;
	if (run(review, result, &err) < 0)
		pairs_add(result, "warning", err.message);
}
