/* Moves what a boot has left in ftrace's persistent buffer into that boot's folder. */
#pragma once

#include "page.h"
#include "persistent_buffer.h"

/* Call before the buffer starts. Notes durably in a boot's folder that it owns the buffer. */
int buffer_claim(int boot_fd, const struct ring_identity *identity, struct error *err);
bool buffer_is_claimed(int boot_fd);
/* Ends the folder's claim, if any. A crash meanwhile loses nothing. `buffer` may be closed. */
int buffer_drain(const struct persistent_buffer *buffer, int boot_fd, struct error *err);
