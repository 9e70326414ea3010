/* A goroutine moves from thread to thread, and no event says when. */
#pragma once

#include "provider.h"

/* Claims each moment for the thread of the process that was most surely computing then. */
void claim_for_busy_threads(struct stretch *stretch, const struct slow_request *request,
			    struct interval time, const struct wait_reason *reason);
