/* Brings the mirror of a recorder's own pages up to date. It may block, so it runs in a worker. */
#pragma once

#include "capture.h"

/* ftrace must have been drained up to the view's end. Returns 0 or a negative errno. */
int mirror_kernel(const struct capture_view *view, int boot_fd);
/* Returns whether a boot's folder has mirrors of other runs, and removes them unless `dry`. */
bool mirrors_remove_others(int boot_fd, uint64_t run_id, bool dry);
