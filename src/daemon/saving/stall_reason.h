/* The reason that a snapshot gives if a stall has triggered it. */
#pragma once

#include "kinds.h"

/* `comm` is that of its thread, or NULL. With `has_ended`, an open stall is known to be over. */
struct error stall_reason(const struct stall *stall, const char *comm, bool has_ended);
