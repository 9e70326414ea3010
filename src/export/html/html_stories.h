/* What a page can open on: each stall, crash and CPU's last moment, with the threads that it names.
 */
#pragma once

#include "explain.h"
#include "html_lanes.h"
#include "html_marks.h"
#include "last_moments.h"

/* All zeros is an empty one. */
struct html_stories {
	struct findings findings;
	struct last_moments moments;
	/* Those that are shown. The trigger's comes first. */
	VEC(const struct explanation *) stalls;
	bool crash_is_first;
};

/* Explains the file, and tells the scene which threads matter. */
int html_stories_find(struct html_scene *scene, struct html_stories *stories, struct reader *reader,
		      struct error *err);
void html_stories_add_windows(struct html_scene *scene, const struct html_stories *stories);
/* Writes the members `stories` and `stalls_found`, and names their threads' lanes. */
void html_stories_write(struct html_scene *scene, struct html_lanes *lanes, struct json *json,
			const struct html_stories *stories);
void html_stories_clear(struct html_stories *stories);

/* Whether any of it lies within the chosen times, and it is of a chosen task. */
bool stall_is_shown(const struct export *export, const struct explanation *explanation);
