/* Programs' own events, which liblookback writes to a ring file for each. */
#include "source.h"

static int open_source(struct source_setup *setup, void **ret, struct error *err)
{
	(void)err;
	*ret = setup->programs.view ? &setup->programs : NULL;
	return 0;
}

static struct programs_view view_of(const struct programs_source *programs)
{
	return programs->view(programs->context);
}

static void list_fds(const void *source, int fds[SOURCE_FDS_MAX])
{
	fds[0] = view_of(source).folder_fd;
}

static bool gather(const void *source, struct contents *contents, bool with_history)
{
	struct programs_view programs = view_of(source);
	contents->programs.without_events = !with_history;
	program_rings_gather(&contents->programs, &programs, &contents->identity,
			     &contents->summary);
	return true;
}

const struct source_type apps_source = {
	.events = "programs' events",
	.works_without_kernel = true,
	.open = open_source,
	.fds = list_fds,
	.gather = gather,
};
