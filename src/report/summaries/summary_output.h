/* Writes what `summary` has found. */
#pragma once

#include "fail.h"
#include "stall_groups.h"
#include "stall_reading.h"

/* Ranks `most` of them, and describes the first `in_full` too. */
void show_summary_text(const struct stall_groups *groups, size_t most, size_t in_full);
void show_summary_json(const struct stall_groups *groups, const struct stall_reading *reading,
		       size_t most);

/* The page says the same. These hold names from the recordings, unescaped. */
struct error summary_headline(const struct stall_groups *groups);
/* "every 60 s, rising", or empty. */
struct error group_rhythm_text(const struct stall_group *group);
struct error group_hosts_text(const struct stall_group *group);
struct error group_services_text(const struct stall_groups *groups,
				 const struct stall_group *group);
struct error group_seen_text(const struct stall_group *group);
