/* All that lets a recording outlive its recorder or its kernel, from the start to the end. */
#pragma once

#include "recorder_parts.h"

struct persistence;

/* Call before the capture starts. Saves what earlier boots left. Free *ret also on failure. */
int persistence_prepare(const struct recorder_parts *parts, struct persistence **ret,
			struct error *err);
/* Call once the start of the recorder cannot fail any more. */
void persistence_start(struct persistence *persistence);
/* Call when a program has announced its ring. */
void persistence_note_ring(struct persistence *persistence);
/* Adds the keys "survival.*" for `status`. Clients of other builds know them by that name. */
void persistence_describe(const struct persistence *persistence, struct bytes *reply);

/* Returns false while it still needs the capture, and is then to be called again. */
bool persistence_stop(struct persistence *persistence);

enum ending {
	ENDING_LEAVE,	/* everything stays, for the next recorder */
	ENDING_UNSAVED, /* nothing goes on recording, and the mirror stays */
	ENDING_SAVED,
};

void persistence_free(struct persistence *persistence, enum ending ending);
/* Stops what a killed recorder has left recording. Returns whether there was anything. */
bool persistence_clear_abandoned(const char *runtime_dir);
