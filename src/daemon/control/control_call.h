/* The client's end of the control socket; control.h describes the messages. */
#pragma once

#include "fail.h"
#include "pairs.h"

/*
 * Asks the recorder that runtime_dir_find() names, and waits for its answer for as long as the
 * recorder shows signs of life. -ETIMEDOUT if it is stopped or stuck, and -ENOENT if there is none.
 * `ret_fd` may be NULL; else it gets the descriptor that came with the answer, or -1.
 */
int control_call(const char *runtime_dir, const struct bytes *request, struct bytes *reply,
		 int *ret_fd, struct error *err);
