/* Stalls grouped by the fingerprints of their causes, and how each group is spread over time. */
#pragma once

#include "name_table.h"
#include "stall_row.h"

#define GROUP_SERVICES_MAX 8

enum trend { TREND_UNKNOWN, TREND_STEADY, TREND_RISING, TREND_FALLING };

struct stall_group {
	uint64_t fingerprint, total_ns, max_ns, first_wall_ns, last_wall_ns;
	VEC(struct sighting {
		uint64_t wall_ns;
		uint32_t host;
	}) stalls;
	struct bytes worst; /* its row */
	char *path;	    /* of the longest whose snapshot is still there, or NULL */
	uint64_t path_ns;
	uint32_t services[GROUP_SERVICES_MAX]; /* among the names; the first few */
	size_t service_count;
	bool functions_differ, common_functions_differ;
	uint64_t function_hash, common_function_hash;

	/* These are set by stall_groups_finish(). */
	VEC(const char *) hosts; /* in the order of their names */
	enum trend trend;
	uint64_t period_ns; /* 0 unless they come regularly */
};

/* All zeros is an empty one. */
struct stall_groups {
	VEC(struct stall_group) all; /* once finished, the most costly first */
	struct idmap by_fingerprint;
	struct name_table hosts, services;
	uint64_t count, total_ns, first_wall_ns, last_wall_ns;
};

/* Takes each stall once. These return false if memory ran out. */
bool stall_groups_add(struct stall_groups *groups, const struct stall_row *row);
bool stall_groups_finish(struct stall_groups *groups);
void stall_groups_clear(struct stall_groups *groups);

/* It borrows from the group. Its culprit's function is one that holds for all the stalls, or "". */
struct stall_row stall_group_worst(const struct stall_group *group);
/* "rising"; NULL if it is not known. */
const char *trend_name(enum trend trend);
