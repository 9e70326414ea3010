/* A thread that frees or compacts memory before it can allocate any. */
#include "cause_tree.h"

static void add_memory_limit(struct cause *cause, const struct cause_scene *scene)
{
	const struct observation *event = evidence_first(
		scene->evidence, LATENCY_RECLAIM, cause->actor.tid, scene->share->claim.time);
	if (event)
		memcpy(&cause->memory_limit_bytes, event->what.name + RECLAIM_LIMIT_OFFSET,
		       sizeof(cause->memory_limit_bytes));
}

const struct cause_type cause_reclaim = {
	.name = "reclaim",
	.phrase = "reclaiming memory",
	.detailed_phrase = "reclaiming memory, by {detail}",
	.advice =
		"raise the memory limit of {container}, or if it has none, free memory on the machine",
	.complete = add_memory_limit};

PROVIDER(reclaim)
{
	struct observations all =
		evidence_find(stretch->evidence, LATENCY_RECLAIM, stretch->tid, stretch->time);
	for (const struct observation *event = all.first; event != all.end; event++)
		CLAIM(stretch, .time = event->time, .cause = &cause_reclaim, .stack = &event->stack,
		      .handler = strcmp(event->what.name, "compaction") == 0 ? event->what.name
									     : NULL);
}
