/* Takes over from the buffer that the kernel filled during the boot. boot_save.h saves that. */
#include "boot_buffer.h"
#include "source.h"

/* The cut follows ftrace's start at once, since both buffers record the same events until then. */
static int open_source(struct source_setup *setup, void **ret, struct error *err)
{
	if (!setup->boot->is_untaken || !setup->tracing)
		return 0;
	*ret = setup->tracing;
	int r = boot_buffer_cut(setup->boot, setup->tracing, setup->cpus, err);
	ring_views rings = {0};
	if (r == 0 && !setup->all_rings(setup->context, &rings))
		r = fail_memory(err);
	vec_each(ring, &rings)
		boot_buffer_count_doubled(setup->boot, ring);
	vec_clear(&rings);
	return r;
}

/* A worker may not mount tracefs for itself. */
static void list_fds(const void *source, int fds[SOURCE_FDS_MAX])
{
	fds[0] = ((const struct tracing *)source)->root_fd;
}

const struct source_type boot_source = {
	.events = "events from the boot",
	.is_required = true,
	.open = open_source,
	.fds = list_fds,
};
