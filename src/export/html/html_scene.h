/* What all the parts of a recording's page share while it is made. */
#pragma once

#include "evidence.h"
#include "export.h"
#include "html_stacks.h"
#include "html_windows.h"

struct html_scene {
	struct export *export;
	struct interval all;	  /* the page's times count from its start */
	struct interval history;  /* in which threads' states are known; it may begin earlier */
	struct evidence evidence; /* of the main file, without a timeline */
	struct stack_tree stacks;
	struct html_windows windows;
	struct idmap story_tids; /* the threads of the stalls' chains */
	bool failed;
};

static inline bool scene_is_in_story(const struct html_scene *scene, uint32_t tid)
{
	return idmap_get(&scene->story_tids, tid) != NO_INDEX;
}

/* Whether the page shows this thread. */
static inline bool scene_has_task(const struct html_scene *scene, uint32_t pid, uint32_t tid)
{
	return export_has_task(scene->export, pid, tid) || scene_is_in_story(scene, tid);
}

/* As `start` and `length`. It is not cut to the page, so the start may be below 0. */
static inline void scene_json_time(const struct html_scene *scene, struct json *json,
				   struct interval time)
{
	json_signed(json, "start", (int64_t)(time.start_ns - scene->all.start_ns));
	json_number(json, "length", length_of(time));
}
