/* Answers `lookback top` from workers, with a snapshot in memory that has no history. */
#pragma once

#include "job_queue.h"
#include "recorder_parts.h"

/* A request's command is "profiles" or "reset". The queue's context is the recorder's parts. */
extern const struct job_kind live_profiles_kind;
