/* A POSIX shell script that sets probes on a machine with nothing but busybox. */
#pragma once

#include "resolve.h"

void script_begin(struct bytes *script);
/* `path` is where a program is on that machine; NULL for the kernel and its modules. */
void script_add(struct bytes *script, const struct resolved *resolved, const char *path);
void script_end(struct bytes *script);
