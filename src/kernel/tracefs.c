#include "tracefs.h"

#include "clocks.h"
#include "fileio.h"
#include "idmap.h"
#include "namespaces.h"
#include "units.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define INSTANCE_PATTERN INSTANCE_PREFIX INSTANCE_ID_PATTERN ".?*"
#define FILE_MAX_BYTES (64 * MIB)
#define CREATE_TRIES 4
#define SWEEP_MAX_NS (2 * NS_PER_S)
/* A worker that is just starting holds copies of our descriptors for a moment. */
#define REMOVE_TRIES 50
#define REMOVE_PAUSE_US 10000

/* Opens a file system's top folder. If it is not at `path`, it is opened without a mount. */
static int open_system(const char *path, const char *type, uint32_t magic)
{
	AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (file_system_of(fd) == magic)
		return take_fd(&fd);
	AUTO_CLOSE int context = fsopen(type, FSOPEN_CLOEXEC);
	return context >= 0 && fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0
		       ? fsmount(context, FSMOUNT_CLOEXEC, 0)
		       : -1;
}

int tracefs_open(struct error *err)
{
	/* Its ids would be the host's, and we could not tell whose instances are still in use. */
	if (has_own_pid_namespace())
		return fail(
			err, -EOPNOTSUPP,
			"ftrace and probes need the host's pid namespace; run lookback there (--pid=host)");
	/* Lockdown leaves tracefs empty, and Linux 6.12 can crash when an empty one is closed. */
	AUTO_CLOSE int security_fd =
		open_system("/sys/kernel/security", "securityfs", SECURITYFS_MAGIC);
	char lockdown[128] = "";
	read_text(security_fd, "lockdown", lockdown, sizeof(lockdown));
	if (strstr(lockdown, "[confidentiality]"))
		return fail(err, -EPERM,
			    "kernel lockdown forbids ftrace; boot with lockdown=integrity instead");
	AUTO_CLOSE int fd = open_system("/sys/kernel/tracing", "tracefs", TRACEFS_MAGIC);
	if (fd >= 0 && faccessat(fd, "instances", W_OK, AT_EACCESS) == 0)
		return take_fd(&fd);
	int code = negative_errno();
	if (code == -EPERM || code == -EACCES)
		return fail(err, code, "ftrace needs root; run lookback with sudo");
	if (code == -ENODEV)
		return fail(err, code, "this kernel was built without ftrace");
	return fail_code(err, code, "cannot open ftrace's file system");
}

int tracefs_write(int dir_fd, const char *path, const char *text)
{
	AUTO_CLOSE int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);
	return fd < 0 ? negative_errno() : write_all(fd, text, strlen(text));
}

int tracefs_empty(int dir_fd, const char *path)
{
	AUTO_CLOSE int fd = openat(dir_fd, path, O_WRONLY | O_TRUNC | O_CLOEXEC);
	return fd < 0 ? negative_errno() : 0;
}

int tracefs_read(int dir_fd, const char *path, struct bytes *text)
{
	return read_file(dir_fd, path, FILE_MAX_BYTES, text);
}

struct formatted event_path(const char *event, const char *file)
{
	struct formatted path = formatted("events/%s/%s", event, file);
	char *colon = strchr(path.text, ':');
	if (colon)
		*colon = '/';
	return path;
}

/* A time has six decimals. */
static uint64_t stat_of(const char *text, const char *key)
{
	char *at = strstr(text, key);
	uint64_t value = at ? strtoull(at + strlen(key), &at, 10) : 0;
	return at && *at == '.' ? value * NS_PER_S + strtoull(at + 1, NULL, 10) * NS_PER_US : value;
}

int tracefs_stats(int instance_fd, uint32_t cpu, struct buffer_stats *ret)
{
	char text[512] = "\n";
	int r = read_text(instance_fd, formatted("per_cpu/cpu%u/stats", cpu).text, text + 1,
			  sizeof(text) - 1);
	if (r < 0)
		return r;
	*ret = (struct buffer_stats){
		.entries = stat_of(text, "\nentries:"),
		.read = stat_of(text, "\nread events:"),
		.overrun = stat_of(text, "\noverrun:"),
		.dropped = stat_of(text, "\ndropped events:") + stat_of(text, "\ncommit overrun:"),
		.bytes = stat_of(text, "\nbytes:"),
		.oldest_ns = stat_of(text, "\noldest event ts:"),
		.now_ns = stat_of(text, "\nnow ts:"),
	};
	return 0;
}

int instance_create(int root_fd, const char *role, struct instance *ret, struct error *err)
{
	/* Another recorder's sweep may remove it before we hold it. */
	for (int try = 0; try < CREATE_TRIES; try++) {
		struct instance instance;
		snprintf(instance.name, sizeof(instance.name), INSTANCE_PREFIX "%016" PRIx64 ".%s",
			 random_id(), role);
		struct formatted path = formatted("instances/%s", instance.name);
		if (mkdirat(root_fd, path.text, 0700) < 0)
			break;
		AUTO_CLOSE int fd = openat(root_fd, path.text, O_PATH | O_DIRECTORY | O_CLOEXEC);
		instance.hold_fd = openat(fd, "free_buffer", O_WRONLY | O_CLOEXEC);
		if (instance.hold_fd >= 0) {
			instance.fd = take_fd(&fd);
			tracefs_write(instance.fd, "trace_options", "disable_on_free");
			*ret = instance;
			return 0;
		}
		unlinkat(root_fd, path.text, AT_REMOVEDIR);
	}
	return fail_errno(err, "cannot make an ftrace instance");
}

void instance_remove(int root_fd, struct instance *instance)
{
	if (!*instance->name)
		return;
	close_fd(&instance->hold_fd);
	close_fd(&instance->fd);
	struct formatted path = formatted("instances/%s", instance->name);
	for (int try = 0;
	     try < REMOVE_TRIES && unlinkat(root_fd, path.text, AT_REMOVEDIR) < 0 && errno == EBUSY;
	     try++)
		usleep(REMOVE_PAUSE_US);
	*instance->name = '\0';
}

/* The kernel refuses to remove an instance that is held open. A killed recorder's drainer holds its
 * instance a moment longer, but with tracing off, so only those are waited for. */
static bool remove_abandoned(int dir_fd, const char *name, uint64_t deadline_ns)
{
	struct formatted path = formatted("%s/tracing_on", name);
	char on[8] = "";
	while (unlinkat(dir_fd, name, AT_REMOVEDIR) < 0) {
		if (errno != EBUSY)
			return errno == ENOENT || errno == ENODEV;
		if (monotonic_ns() > deadline_ns ||
		    (read_text(dir_fd, path.text, on, sizeof(on)) > 0 && *on == '1'))
			return false;
		usleep(REMOVE_PAUSE_US);
	}
	return true;
}

bool instance_exists(int root_fd, const char *id)
{
	AUTO(closedir) DIR *dir = list_folder(root_fd, "instances");
	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		if (fnmatch(INSTANCE_PATTERN, entry->d_name, 0) == 0 &&
		    strncmp(entry->d_name + strlen(INSTANCE_PREFIX), id, INSTANCE_ID_BYTES) == 0)
			return true;
	return !dir;
}

size_t instances_sweep(int root_fd)
{
	uint64_t deadline_ns = monotonic_ns() + SWEEP_MAX_NS;
	AUTO(closedir) DIR *dir = list_folder(root_fd, "instances");
	size_t removed = 0;

	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		removed += fnmatch(INSTANCE_PATTERN, entry->d_name, 0) == 0 &&
			   remove_abandoned(dirfd(dir), entry->d_name, deadline_ns);
	return removed;
}
