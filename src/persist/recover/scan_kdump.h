/* The formats of makedumpfile, which QEMU can write too. */
#pragma once

#include "scan_progress.h"

int scan_kdump(struct scan *scan, int fd, const char *name, struct error *err);
/* Joins the pieces of a dump that was written to a pipe. Returns a descriptor of the whole. */
int flattened_dump_join(struct scan *scan, int fd, const char *name, struct error *err);
