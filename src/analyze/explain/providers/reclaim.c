/* A thread that frees or compacts memory before it can allocate any. */
#include "provider.h"

PROVIDER(reclaim)
{
	struct observations all =
		evidence_find(stretch->evidence, LATENCY_RECLAIM, stretch->tid, stretch->time);
	for (const struct observation *event = all.first; event != all.end; event++)
		CLAIM(stretch, .time = event->time, .cause = &cause_reclaim, .stack = &event->stack,
		      .handler = strcmp(event->what.name, "compaction") == 0 ? event->what.name
									     : NULL);
}
