#include "boot_keeper.h"

#include "boot_drain.h"
#include "clocks.h"
#include "real_root.h"
#include "saver.h"

#include <sys/mman.h>
#include <sys/stat.h>

#define CHECK_INTERVAL_NS (500 * NS_PER_MS)
#define RETRY_FIRST_NS (2 * NS_PER_S)
#define RETRY_MAX_NS (60 * NS_PER_S)

struct boot_keeper {
	const struct recorder_parts *parts;
	struct shared_array memory;
	struct boot_copy *events;
	uint64_t retry_ns, pause_ns;
	dev_t root_device, dir_device; /* when the last try began */
};

static dev_t device_of(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 ? status.st_dev : 0;
}

static void try_saving(struct boot_keeper *keeper)
{
	keeper->pause_ns = LESSER(GREATER(2 * keeper->pause_ns, RETRY_FIRST_NS), RETRY_MAX_NS);
	keeper->retry_ns = monotonic_ns() + keeper->pause_ns;
	keeper->root_device = device_of("/");
	keeper->dir_device = device_of(saver_figures(keeper->parts->saver).dir);
	saver_save(keeper->parts->saver,
		   &(struct save_request){
			   .trigger = BOOT_TRIGGER, .reason = "boot", .boot = keeper->events},
		   -1);
}

static bool needs_saving(struct boot_keeper *keeper)
{
	struct saver_figures figures = saver_figures(keeper->parts->saver);
	if (figures.boot == BOOT_PENDING || keeper->events->fd < 0)
		return false;
	if (figures.boot == BOOT_UNSAVED)
		return true;
	bool was_in_root = keeper->dir_device == keeper->root_device;
	if (was_in_root && keeper->root_device != device_of("/"))
		return true;
	if (!was_in_root || !root_is_initramfs())
		close_fd(&keeper->events->fd);
	return false;
}

static void on_check(void *context)
{
	struct boot_keeper *keeper = context;
	if (monotonic_ns() >= keeper->retry_ns)
		boot_keeper_try_now(keeper);
}

void boot_keeper_try_now(struct boot_keeper *keeper)
{
	if (keeper && needs_saving(keeper))
		try_saving(keeper);
}

DEFINE_AUTO(struct boot_keeper *, boot_keeper_free)

int boot_keeper_start(const struct recorder_parts *parts, struct boot_keeper **ret,
		      struct error *err)
{
	AUTO(boot_keeper_free) struct boot_keeper *keeper = calloc(1, sizeof(*keeper));
	size_t bytes = sizeof(struct boot_copy) +
		       capture_boot(parts->capture)->cpus.count * sizeof(struct boot_copy_cpu);
	if (!keeper)
		return fail_memory(err);
	keeper->parts = parts;
	if (shared_array_plain(bytes, &keeper->memory) < 0)
		return fail_memory(err);
	keeper->events = keeper->memory.data;
	keeper->events->fd = memfd_create("lookback-boot", MFD_CLOEXEC);
	if (keeper->events->fd < 0)
		return fail_errno(err, "cannot hold the boot's events");
	int r = loop_every(parts->loop, CHECK_INTERVAL_NS, on_check, keeper, err);
	if (r < 0)
		return r;
	try_saving(keeper);
	*ret = TAKE(keeper);
	return 0;
}

void boot_keeper_free(struct boot_keeper *keeper)
{
	if (!keeper)
		return;
	loop_cancel(keeper->parts->loop, keeper);
	/* Not close_fd(), since a worker may still read the number from the shared memory. */
	if (keeper->events && keeper->events->fd >= 0)
		close(keeper->events->fd);
	shared_array_free(&keeper->memory);
	free(keeper);
}
