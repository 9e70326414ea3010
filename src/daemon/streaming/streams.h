/* Keeps the drainer and the streamer running, where the events call for them. */
#pragma once

#include "drainer.h"
#include "recorder_parts.h"
#include "streamer.h"

struct streams;
typedef void (*fired_callback)(void *context, const struct fired_event *fired);

int streams_start(const struct recorder_parts *parts, fired_callback on_fired, void *context,
		  struct streams **ret, struct error *err);
/* Leaves workers that have not finished to do so by themselves. */
void streams_free(struct streams *streams);

/* Call when the config's rotation has changed. */
void streams_apply_rotation(struct streams *streams);
void streams_add_ring(struct streams *streams, const struct greeting *greeting);

/* Has what waits for the next flush written now. It does not wait for that. */
void streams_flush(struct streams *streams);
/* Has the workers write all that is left and end. Call it until it says that they have. */
bool streams_finish(struct streams *streams);
/* NULL if nothing is streamed. */
const struct stream_figures *streams_figures(const struct streams *streams);
