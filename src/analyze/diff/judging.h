/* Tells differences from noise, and ranks them. docs/reference/diff.md has the rules. */
#pragma once

#include "comparison.h"

/* Drops the figures that only one side could have, judges the rest, and sorts them. */
void comparison_judge(struct comparison *comparison);

/* Of a tally that has buckets: the time under which this share lie, to within its bucket. */
uint64_t tally_quantile_ns(const struct tally *tally, double share);
