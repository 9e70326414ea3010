/* Saves a snapshot of each recording in a source, and one of each boot's other programs. */
#pragma once

#include "recovered_save.h"

#define RECORDINGS_MAX 256

/* A file, a runtime folder, a folder of rings, or the folder of --persist or of one boot in it. */
int recover_source(struct recovery *recovery, const char *path, struct error *err);
/* A failure costs only the one snapshot, and is returned after the rest. */
int recover_input(struct recovery *recovery, struct recovery_input *input, struct error *err);
