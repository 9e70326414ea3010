/* The moments to which the latency tables lead: each row's worst, and one for each histogram's bar.
 */
#pragma once

#include "html_marks.h"

/* All zeros is an empty one. */
struct html_moments {
	VEC(struct html_offender {
		struct html_mark mark;
		uint64_t count, total_ns;
	}) offenders;
	VEC(struct html_example {
		struct html_mark mark;
		bool is_of_service;
	}) examples;
	struct idmap example_by_bar;
	struct idmap counted_pids; /* those that the tables show to be in the recorder's scope */
	bool counts_all;
	uint32_t runq, blocked; /* among the texts */
};

/* Takes the worst offenders. Call it first. */
void html_moments_start(struct html_scene *scene, struct html_moments *moments);
/* These keep the longest of each bar. */
void html_moments_offer(struct html_scene *scene, struct html_moments *moments,
			struct html_mark mark, bool is_of_service);
/* `kind` is LATENCY_RUNQ or LATENCY_BLOCKED. */
void html_moments_offer_wait(struct html_scene *scene, struct html_moments *moments,
			     enum latency_kind kind, uint32_t tid, struct interval time);
void html_moments_add_windows(struct html_scene *scene, const struct html_moments *moments);
/* Writes the members `offenders` and `examples`. */
void html_moments_write(const struct html_scene *scene, struct json *json,
			const struct html_moments *moments);
void html_moments_clear(struct html_moments *moments);
