/* A profile's rows, merged across CPUs and programs, and figures from its histogram. */
#pragma once

#include "state.h"

/* Each has the sums of its key, and the details of its worst. */
typedef VEC(struct offender) offender_list;

/* Worst first. A kind with only one table has the same rows either way. False if memory ran out. */
bool profile_rows(const struct state *state, enum latency_kind kind, bool by_process,
		  offender_list *rows);

bool offender_has_address(const struct offender *row);
/* What a row stands for: a name, or a place in the kernel. */
struct error offender_key_text(const struct offender *row, const struct state *state);

typedef VEC(struct recorded_service) service_list;

/* Those of one kind that have counted anything, busiest first. False if memory ran out. */
bool profile_services(const struct state *state, enum latency_kind kind, service_list *services);
/* "nginx:443", as its row is called too */
struct error service_text(const struct recorded_service *service);

uint64_t buckets_count(const uint64_t buckets[HISTOGRAM_BUCKETS]);
/* The bound below which this share of the durations lie. 0 if there are none. */
uint64_t buckets_quantile_ns(const uint64_t buckets[HISTOGRAM_BUCKETS], double share);
