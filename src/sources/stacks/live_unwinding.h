/* The source whose rings hold what a worker has unwound as it went. */
#pragma once

#include "source_setup.h"

/* That worker's job, which runs until `fd` is closed. It needs latency_fds(), and this one. */
int live_unwinding_run(const struct live_unwinding *source, int fd);
int live_unwinding_fd(const struct live_unwinding *source);
