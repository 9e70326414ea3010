/* Puts the user's thresholds, and the floors that follow from them, where the programs look. */
#pragma once

#include "source_setup.h"

void latency_rules_apply(struct latency_control *control, const struct latency_settings *settings,
			 const struct source_setup *setup);
