/* The work of `recover`: saves what a source holds, and shows the progress and each snapshot. */
#pragma once

#include "rotation.h"

/* Rotates the folder afterwards, if there is a limit. */
int recover_and_show(const char *source, const char *folder, const struct rotation *rotation,
		     bool is_json, struct error *err);
