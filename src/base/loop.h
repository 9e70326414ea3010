/* A single-threaded event loop over descriptors and timers. */
#pragma once

#include "cleanup.h"
#include "fail.h"

#include <stdint.h>

struct loop;
typedef void (*loop_callback)(void *context);

int loop_new(struct loop **ret, struct error *err);
void loop_free(struct loop *loop);
DEFINE_AUTO(struct loop *, loop_free)

/*
 * Calls back while `fd` is readable or hung up; a callback may be spurious. The caller keeps the
 * descriptor, and calls loop_forget() before closing it, which is safe from any callback.
 */
int loop_watch(struct loop *loop, int fd, loop_callback callback, void *context, struct error *err);
void loop_forget(struct loop *loop, int fd);

/* Calls back every `period_ns`. Timers of like periods share their wake-ups. */
int loop_every(struct loop *loop, uint64_t period_ns, loop_callback callback, void *context,
	       struct error *err);
/* Removes every timer with this context. */
void loop_cancel(struct loop *loop, const void *context);

/* Waits for something to happen, at the latest until `deadline_ns`, and makes the calls. */
void loop_step(struct loop *loop, uint64_t deadline_ns);
