/* Takes one side's figures from a recording, within some of its time. */
#pragma once

#include "comparison.h"
#include "reader.h"
#include "timeline.h"

/* Functions, waits and processes, from the events. */
int measure_history(struct comparison *comparison, enum side side, struct reader *reader,
		    struct interval time, struct error *err);
/*
 * Services and kinds. Snapshots have those only as sums since the recorder started, so it takes the
 * difference of the two whose ends are nearest within the time. `earlier` may be NULL, or is one
 * more snapshot of that recorder, for the start.
 */
int measure_histograms(struct comparison *comparison, enum side side, const struct reader *reader,
		       const struct part *earlier, struct interval time, struct error *err);
