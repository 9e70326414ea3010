/* Looks for our pages in a memory dump, a core file, a ring or a mirror. It only reads. */
#pragma once

#include "scan_progress.h"

/* `name` is for messages. */
int scan_file(struct scan *scan, int fd, const char *name, struct error *err);
