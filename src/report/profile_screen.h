/* Fits the latency profiles to the terminal, and draws them over the previous picture. */
#pragma once

#include "profile_output.h"

#define PROFILE_ROWS_DEFAULT 10

int draw_profiles(const struct reader *reader, struct profile_choice choice, struct error *err);
