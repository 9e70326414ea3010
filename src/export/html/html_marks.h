/* What was measured on a thread, beside its states: spans, requests and other latencies. */
#pragma once

#include "html_scene.h"

struct html_mark {
	struct interval time;
	uint32_t tid, cpu;   /* either may be ID_UNKNOWN */
	uint32_t kind, name; /* among the texts */
	uint32_t stack;
	const struct slow_request *request; /* or NULL */
	bool is_open;
	bool is_near; /* to a window */
};

struct html_mark mark_of_stall(struct html_scene *scene, const struct stall *stall);
/* Its name is its service's. */
struct html_mark mark_of_request(struct html_scene *scene, const struct slow_request *request);
struct html_mark mark_of_occurrence(struct html_scene *scene, const struct event *event);
void html_mark_write(const struct html_scene *scene, struct json *json, const char *key,
		     const struct html_mark *mark);

/* Keeps the `most` that matter most. Start with that member. */
struct html_marks {
	size_t most;
	VEC(struct html_mark) all;
	uint64_t left_out;
};

void html_marks_add(struct html_scene *scene, struct html_marks *marks, struct html_mark mark);
/* Writes them into an open array. */
void html_marks_write(const struct html_scene *scene, struct json *json, struct html_marks *marks);
