/* Takes the contents of a snapshot from the sources. */
#include "capture.h"
#include "capture_inside.h"

#include <malloc.h>

size_t capture_fds(const struct capture *capture, int fds[CAPTURE_FDS_MAX])
{
	_Static_assert(HELD_FILES_MAX + SOURCE_COUNT * SOURCE_FDS_MAX <= CAPTURE_FDS_MAX,
		       "they fit");
	size_t count = 0;
	each_source(source, capture, fds) {
		memset(fds + count, -1, SOURCE_FDS_MAX * sizeof(*fds));
		source->type->fds(source->state, fds + count);
		count += SOURCE_FDS_MAX;
	}
	vec_each(held, &tracker_held_files(capture->tracker)->files)
		fds[count++] = held->fd;
	return count;
}

void capture_ask(const struct capture *capture, uint64_t until_ns)
{
	each_source(source, capture, ask)
		source->type->ask(source->state, until_ns);
}

int capture_await(const struct capture *capture, uint64_t until_ns, struct error *err)
{
	int r = 0;
	each_source(source, capture, await)
		r = source->type->await(source->state, until_ns, err) ?: r;
	return r;
}

int capture_snapshot_begin(struct capture *capture, bool with_history,
			   struct capture_snapshot *snapshot, struct error *err)
{
	each_source(source, capture, settle)
		if (with_history)
			source->type->settle(source->state);
	struct capture_view view = {0};
	int r = capture_view(capture, &view, err);
	*snapshot = (struct capture_snapshot){
		.capture = capture,
		.with_history = with_history,
		.marked = view.rings,
		.contents = {.summary = view.summary,
			     .identity = view.state_identity,
			     .symbols = view.symbols,
			     .oldest_ns = view.summary.end_ns},
	};
	tracker_read(capture->tracker, &snapshot->contents.state_records);
	if (r == 0 && with_history)
		capture_ask(capture, view.summary.end_ns);
	return r;
}

static int copy_rings(struct capture_snapshot *snapshot, struct error *err)
{
	struct contents *contents = &snapshot->contents;
	/* Before anything that can wait, because the writers go on overwriting. */
	int r = contents_copy_rings(contents, &snapshot->marked, err);
	if (r < 0)
		return r;
	if (capture_await(snapshot->capture, contents->summary.end_ns, &snapshot->missing) < 0)
		summary_add_notice(&contents->summary, snapshot->missing.message);
	ring_views late = {0};
	r = capture_rings(snapshot->capture, RINGS_FILLED_LATE, &late, &contents->summary)
		    ? contents_copy_rings(contents, &late, err)
		    : fail_memory(err);
	vec_clear(&late);
	return r;
}

int capture_snapshot_gather(struct capture_snapshot *snapshot, struct error *err)
{
	struct contents *contents = &snapshot->contents;
	int r = snapshot->with_history ? copy_rings(snapshot, err) : 0;
	if (r < 0)
		return r;
	capture_describe(snapshot->capture, &contents->described);
	contents_describe(contents);
	/* Last to first, so that programs' rings are read before the stacks, which can wait. */
	for (size_t i = SOURCE_COUNT; i--;) {
		const struct source *source = &snapshot->capture->sources[i];
		if (source->state && source->type->gather &&
		    !source->type->gather(source->state, contents, snapshot->with_history))
			return fail_memory(err);
	}
	return 0;
}

void capture_snapshot_clear(struct capture_snapshot *snapshot)
{
	vec_clear(&snapshot->marked);
	contents_clear(&snapshot->contents);
	/* The copy of the state can take megabytes, which malloc would keep. */
	malloc_trim(0);
}
