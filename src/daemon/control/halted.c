#include "halted.h"

#include "fileio.h"

#include <limits.h>
#include <string.h>

#define PROC_FILE_MAX_BYTES 65536

/* How one version of cgroups shows and ends a freeze. */
struct freezer {
	const char *mark; /* what comes before the cgroup's path in /proc/PID/cgroup */
	const char *state_file, *frozen_text;
	const char *thaw_file, *thaw_text;
};

static const struct freezer version_2 = {.mark = "0::",
					 .state_file = "cgroup.events",
					 .frozen_text = "frozen 1",
					 .thaw_file = "cgroup.freeze",
					 .thaw_text = "0"};
static const struct freezer version_1 = {.mark = ":freezer:",
					 .state_file = "freezer.state",
					 .frozen_text = "FROZEN",
					 .thaw_file = "freezer.state",
					 .thaw_text = "THAWED"};

static bool read_proc(pid_t pid, const char *name, struct bytes *text)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return read_file(AT_FDCWD, path, PROC_FILE_MAX_BYTES, text) == 0;
}

/* What follows the first `key` in a text, or an empty string. */
static const char *after(const struct bytes *text, const char *key)
{
	const char *at = strstr((const char *)text->data, key);
	return at ? at + strlen(key) : "";
}

static bool is_frozen_in(const char *mount, const struct freezer *freezer,
			 const struct bytes *cgroups, struct error *why)
{
	const char *cgroup = after(cgroups, freezer->mark);
	char path[PATH_MAX], state[256];
	snprintf(path, sizeof(path), "%s%.*s", mount, (int)strcspn(cgroup, "\n"), cgroup);
	AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	error_set(why, "its cgroup is frozen; thaw that, as with `echo %s >%s/%s`",
		  freezer->thaw_text, path, freezer->thaw_file);
	return *cgroup && read_text(fd, freezer->state_file, state, sizeof(state)) > 0 &&
	       strstr(state, freezer->frozen_text);
}

static bool is_frozen(pid_t pid, struct error *why)
{
	AUTO_VALUE(bytes_clear) struct bytes cgroups = {0};
	return read_proc(pid, "cgroup", &cgroups) &&
	       (is_frozen_in("/sys/fs/cgroup", &version_2, &cgroups, why) ||
		is_frozen_in("/sys/fs/cgroup/unified", &version_2, &cgroups, why) ||
		is_frozen_in("/sys/fs/cgroup/freezer", &version_1, &cgroups, why));
}

bool process_is_halted(pid_t pid, struct halted *ret)
{
	AUTO_VALUE(bytes_clear) struct bytes status = {0};
	if (!read_proc(pid, "status", &status))
		return false;
	char state = *after(&status, "\nState:\t");
	if (state == 'T')
		error_set(&ret->why, "a signal has stopped it; resume it with `kill -CONT %d`",
			  pid);
	else if (state == 't')
		error_set(&ret->why, "a debugger (pid %ld) has stopped it; let it continue there",
			  strtol(after(&status, "\nTracerPid:\t"), NULL, 10));
	else if (!is_frozen(pid, &ret->why))
		return false;
	ret->switches = strtoull(after(&status, "\nvoluntary_ctxt_switches:\t"), NULL, 10);
	return true;
}
