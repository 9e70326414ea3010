#include "probe_events.h"

#include "descriptors.h"
#include "fileio.h"
#include "formatted.h"
#include "proc_task.h"

#include <fnmatch.h>
#include <stdio.h>

#define GROUP_PREFIX "lookback_"
#define REASON_MARK ": error: "

static const char *list_of(bool is_user)
{
	return is_user ? "uprobe_events" : "kprobe_events";
}

/* An entry of error_log is a line with the reason, and one with the command. */
static struct error logged_reason(int root_fd, const char *line, int code)
{
	struct error reason;
	error_set(&reason, "%s", strerror(-code));
	AUTO_VALUE(bytes_clear) struct bytes log = {0};
	if (tracefs_read(root_fd, "error_log", &log) < 0)
		return reason;
	const char *before = NULL;
	for (char *rest = (char *)log.data, *each; (each = strsep(&rest, "\n"));
	     before = strstr(each, REASON_MARK))
		if (before && memmem(each, strlen(each), line, strcspn(line, " ") + 1))
			error_set(&reason, "%s", before + strlen(REASON_MARK));
	return reason;
}

static int set_line(int root_fd, const struct resolved *resolved, const char *name,
		    struct bytes *line, struct error *err)
{
	bool is_user = build_kind(&resolved->build) == BUILD_USER;
	bytes_printf(line, "\n");
	if (line->failed)
		return fail_memory(err);
	if (faccessat(root_fd, list_of(is_user), F_OK, 0) < 0)
		return fail(err, -EOPNOTSUPP, "cannot set %s: this kernel was built without %s",
			    name, list_of(is_user));
	int r = tracefs_write(root_fd, list_of(is_user), (char *)line->data);
	if (is_descriptor_shortage(r))
		return fail_code(err, r, "cannot set %s", name);
	if (r == -EPERM)
		return fail(err, r, "cannot set %s: this kernel forbids probes, even to root",
			    name);
	return r < 0 ? fail(err, r, "the kernel refuses the probe %s: %s%s", name,
			    logged_reason(root_fd, (char *)line->data, r).message,
			    is_user || r == -EEXIST
				    ? ""
				    : "; it refuses code that is on its blacklist, that ftrace itself uses, or that it has freed since the boot")
		     : 0;
}

int probe_add(int root_fd, const struct resolved *resolved, const struct probe *probe,
	      struct error *err)
{
	/* People read the list, so it gets the file's name if it can hold that. */
	const struct binary *binary = &resolved->binary;
	struct fd_path opened = fd_path(binary->file.fd);
	bool is_plain = strcmp(line_path_of(binary->file_path).text, binary->file_path) == 0;
	const char *path = is_plain ? binary->file_path : opened.text;
	AUTO_VALUE(bytes_clear) struct bytes line = {0};
	probe_write(probe, NULL, binary->file.elf ? path : NULL, &line);
	return set_line(root_fd, resolved, probe->name.text, &line, err);
}

static void append_pointers(const char *arguments, struct bytes *line)
{
	size_t index = 0;
	for (struct fetched each; fetched_next(&arguments, &each); index++) {
		/* A string says by itself whether it could be read. */
		if (each.pointers == 1 &&
		    memmem(each.type.text, each.type.length, "string", strlen("string")))
			continue;
		const char *inner = each.fetch.text, *end = inner + each.fetch.length;
		for (unsigned step = 0; step < each.pointers; step++) {
			inner = strchr(inner, '(') + 1;
			end -= end > inner;
			bytes_printf(line, " " POINTER_FIELD "=%.*s:x64", index, step,
				     (int)(end - inner), inner);
		}
	}
}

int probe_add_for(int root_fd, const struct instance *instance, struct planned_probe *planned,
		  struct error *refusal, struct error *err)
{
	static unsigned number;
	const struct resolved *resolved = planned->resolved;
	struct probe_name group, event;
	snprintf(group.text, sizeof(group.text), GROUP_PREFIX "%.*s", INSTANCE_ID_BYTES,
		 instance->name + strlen(INSTANCE_PREFIX));
	snprintf(event.text, sizeof(event.text), "%.48s_%u", planned->first->event.text, number++);
	snprintf(planned->kernel_name, sizeof(planned->kernel_name), "%s:%s", group.text,
		 event.text);
	/* This names the very file that was checked, even if another has taken its place since. */
	struct fd_path path = fd_path(resolved->binary.file.fd);
	size_t set = 0;
	int code = 0;
	for (const struct probe *each = NULL; planned_place_next(planned, &each);) {
		AUTO_VALUE(bytes_clear) struct bytes line = {0};
		struct probe renamed = *each;
		renamed.event = event;
		probe_write(&renamed, group.text, resolved->binary.file.elf ? path.text : NULL,
			    &line);
		append_pointers(each->arguments, &line);
		int r = set_line(root_fd, resolved, each->name.text, &line, err);
		set += r == 0;
		code = r < 0 ? r : code;
	}
	if (set && code)
		*refusal = *err;
	return set ? 0 : code;
}

void probes_each(int root_fd, void (*visit)(void *context, const struct set_probe *probe),
		 void *context)
{
	for (int is_user = 0; is_user <= 1; is_user++) {
		AUTO_VALUE(bytes_clear) struct bytes list = {0};
		if (tracefs_read(root_fd, list_of(is_user), &list) < 0)
			continue;
		for (char *rest = (char *)list.data, *line; (line = strsep(&rest, "\n"));) {
			struct set_probe probe = {.is_user = is_user,
						  .place = strchrnul(line, ' ')};
			if (*probe.place++ && sscanf(line, "%*[^:]:%63[^/]/%63s", probe.group.text,
						     probe.event.text) == 2)
				visit(context, &probe);
		}
	}
}

int probe_remove(int root_fd, const struct set_probe *probe)
{
	return tracefs_write(root_fd, list_of(probe->is_user),
			     formatted("-:%s/%s\n", probe->group.text, probe->event.text).text);
}

struct probe_name probe_group_of_process(void)
{
	struct probe_name group;
	snprintf(group.text, sizeof(group.text), GROUP_PREFIX "%08x%08x", (uint32_t)getpid(),
		 (uint32_t)random_id());
	return group;
}

static bool process_of_group_exists(const char *id)
{
	uint64_t pid = strtoull(id, NULL, 16) >> 32;
	return pid < TID_LIMIT && proc_task_is_alive((uint32_t)pid);
}

bool is_recorders_probe(const char *name)
{
	return fnmatch(GROUP_PREFIX INSTANCE_ID_PATTERN "?(:*)", name, FNM_EXTMATCH) == 0;
}

struct sweep {
	int root_fd;
	size_t removed;
};

static void remove_if_abandoned(void *context, const struct set_probe *probe)
{
	struct sweep *sweep = context;
	const char *id = probe->group.text + strlen(GROUP_PREFIX);
	if (is_recorders_probe(probe->group.text) && !process_of_group_exists(id) &&
	    !instance_exists(sweep->root_fd, id))
		sweep->removed += probe_remove(sweep->root_fd, probe) == 0;
}

size_t probes_sweep(int root_fd)
{
	struct sweep sweep = {.root_fd = root_fd};
	probes_each(root_fd, remove_if_abandoned, &sweep);
	return sweep.removed;
}
