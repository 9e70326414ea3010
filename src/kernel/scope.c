#include "scope.h"

#include "bpf_shared.h"
#include "fileio.h"
#include "formatted.h"
#include "kernel_access.h"
#include "namespaces.h"
#include "proc_task.h"
#include "scope.skel.h"
#include "skipped_runs.h"

#include <bpf/bpf.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/stat.h>

#define CGROUP_DEPTH_MAX 64

struct scope {
	const struct scope_request *request;
	struct shared_array pids;
	struct scope_bpf *follower;
	int cgroup_map_fd;
	ino_t cgroup_inode;
	bool has_met_container;
};

static int open_cgroup(const char *name, struct error *err)
{
	static const char *const mounts[] = {"", "/sys/fs/cgroup/", "/sys/fs/cgroup/unified/"};
	bool is_version_1 = false;
	for (size_t i = 0; i < ARRAY_SIZE(mounts); i++) {
		AUTO_CLOSE int fd = open(formatted("%s%s", mounts[i], name).text,
					 O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		uint32_t system = file_system_of(fd);
		if (system == CGROUP2_SUPER_MAGIC)
			return take_fd(&fd);
		is_version_1 |= system == CGROUP_SUPER_MAGIC;
	}
	if (is_version_1)
		return fail(err, -EOPNOTSUPP, "%s is a version 1 cgroup; name one of version 2",
			    name);
	return fail(err, -ENOENT, "there is no cgroup %s; /proc/PID/cgroup shows a process's",
		    name);
}

int scope_request_check(const struct scope_request *request, struct error *err)
{
	for (size_t i = 0; i < request->pid_count; i++)
		if (!proc_task_process(request->pids[i]))
			return fail(err, -ESRCH, "there is no process %u", request->pids[i]);
	AUTO_CLOSE int fd = request->cgroup ? open_cgroup(request->cgroup, err) : -1;
	return request->cgroup && fd < 0 ? fd : 0;
}

static bool has_pid(const struct scope *scope, uint32_t pid)
{
	const uint64_t *words = scope->pids.data;
	return pid < TID_LIMIT &&
	       (__atomic_load_n(&words[pid / 64], __ATOMIC_RELAXED) >> pid % 64 & 1);
}

static void set_pid(struct scope *scope, uint32_t pid, bool inside)
{
	uint64_t *word = (uint64_t *)scope->pids.data + pid % TID_LIMIT / 64;
	if (inside)
		__atomic_fetch_or(word, 1ULL << pid % 64, __ATOMIC_RELAXED);
	else
		__atomic_fetch_and(word, ~(1ULL << pid % 64), __ATOMIC_RELAXED);
}

/* Returns whether it found any. */
static bool add_running_children(struct scope *scope)
{
	AUTO(closedir) DIR *proc = list_folder(AT_FDCWD, "/proc");
	bool found = false;
	struct proc_task task;
	for (uint32_t pid; proc && (pid = next_numbered(proc));) {
		if (!has_pid(scope, pid) && proc_task_read(pid, pid, &task) &&
		    has_pid(scope, task.parent_pid)) {
			set_pid(scope, pid, true);
			found = true;
		}
	}
	return found;
}

static int follow_forks(struct scope *scope)
{
	scope->follower = scope_bpf__open();
	if (!scope->follower)
		return negative_errno();
	give_pid_namespace(scope->follower);
	int r = bpf_map__reuse_fd(scope->follower->maps.lb_scope, scope->pids.fd);
	if (r == 0)
		r = scope_bpf__load(scope->follower);
	return r < 0 ? r : scope_bpf__attach(scope->follower);
}

static int add_pids(struct scope *scope, bool has_btf, struct pins *pins, struct error *err)
{
	int r = pins_array(pins, "lb_scope", sizeof(uint64_t), SCOPE_WORDS, &scope->pids);
	if (r < 0)
		return bpf_failure(r, "a BPF map", err);
	if (has_btf && follow_forks(scope) < 0)
		scope_bpf__destroy(TAKE(scope->follower));
	if (scope->follower)
		pins_put_skeleton(pins, scope->follower->skeleton);
	for (size_t i = 0; i < scope->request->pid_count; i++) {
		uint32_t pid = proc_task_process(scope->request->pids[i]);
		if (pid)
			set_pid(scope, pid, true);
	}
	/* Each pass reaches one generation at least. Without a follower, forks could outrun us. */
	for (int pass = 0; pass < 64 && add_running_children(scope); pass++)
		continue;
	return 0;
}

static int update_cgroup(struct scope *scope, struct error *err)
{
	AUTO_CLOSE int fd = open_cgroup(scope->request->cgroup, err);
	struct stat status;
	if (fd < 0)
		return fd;
	if (fstat(fd, &status) < 0 || status.st_ino == scope->cgroup_inode)
		return 0;
	int r = bpf_map_update_elem(scope->cgroup_map_fd, &(uint32_t){0}, &fd, BPF_ANY);
	if (r < 0)
		return bpf_failure(r, "the cgroup", err);
	scope->cgroup_inode = status.st_ino;
	return 0;
}

static int add_cgroup(struct scope *scope, struct error *err)
{
	scope->cgroup_map_fd = bpf_map_create(BPF_MAP_TYPE_CGROUP_ARRAY, "lb_cgroup",
					      sizeof(uint32_t), sizeof(uint32_t), 1, NULL);
	if (scope->cgroup_map_fd < 0)
		return bpf_failure(scope->cgroup_map_fd, "a BPF map", err);
	return scope->request->cgroup ? update_cgroup(scope, err) : 0;
}

int scope_new(const struct scope_request *request, bool has_btf, struct pins *pins,
	      struct scope **ret, struct error *err)
{
	AUTO(scope_free) struct scope *scope = calloc(1, sizeof(*scope));
	if (!scope)
		return fail_memory(err);
	scope->request = request;
	scope->cgroup_map_fd = -1;
	int r = request->pid_count || request->container ? add_pids(scope, has_btf, pins, err) : 0;
	if (r == 0 && scope_can_be_joined(request))
		r = add_cgroup(scope, err);
	if (r == 0)
		*ret = TAKE(scope);
	return r;
}

void scope_free(struct scope *scope)
{
	if (!scope)
		return;
	scope_bpf__destroy(scope->follower);
	shared_array_free(&scope->pids);
	close_fd(&scope->cgroup_map_fd);
	free(scope);
}

bool scope_wants_mappings(const struct scope *scope, uint32_t pid)
{
	return !scope->pids.data || scope_can_be_joined(scope->request) || has_pid(scope, pid);
}

/* Compares folders, from the process's cgroup up, since the two may be spelled differently. */
static bool is_in_cgroup(const struct scope *scope, uint32_t pid)
{
	char text[PATH_MAX] = "\n";
	char *name = read_text(AT_FDCWD, formatted("/proc/%u/cgroup", pid).text, text + 1,
			       sizeof(text) - 1) < 0
			     ? NULL
			     : strstr(text, "\n0::");
	if (!name)
		return false;
	name += strlen("\n0::");
	name[strcspn(name, "\n")] = '\0';
	for (char *slash = name + strlen(name); slash; slash = strrchr(name, '/')) {
		*slash = '\0';
		AUTO_CLOSE int fd = open_cgroup(name, NULL);
		struct stat status;
		if (fd >= 0 && fstat(fd, &status) == 0 && status.st_ino == scope->cgroup_inode)
			return true;
	}
	return false;
}

bool scope_has_process(const struct scope *scope, uint32_t pid)
{
	if (scope->pids.data && has_pid(scope, pid))
		return true;
	return scope->request->cgroup ? is_in_cgroup(scope, pid) : !scope->pids.data;
}

bool scope_is_machine(const struct scope *scope)
{
	return !scope->pids.data && !scope->request->cgroup;
}

static bool list_cgroup(int dir_fd, unsigned depth, thread_ids *threads)
{
	AUTO_VALUE(bytes_clear) struct bytes text = {0};
	char *at = read_file(dir_fd, "cgroup.threads", TID_LIMIT * 8ULL, &text) < 0
			   ? NULL
			   : (char *)text.data;
	for (unsigned long tid; at && (tid = strtoul(at, &at, 10));)
		if (!vec_push(threads, (uint32_t)tid))
			return false;
	AUTO(closedir) DIR *dir = depth < CGROUP_DEPTH_MAX ? list_folder(dir_fd, ".") : NULL;
	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		if (entry->d_type != DT_DIR || strcmp(entry->d_name, ".") == 0 ||
		    strcmp(entry->d_name, "..") == 0)
			continue;
		AUTO_CLOSE int child = openat(dir_fd, entry->d_name, O_PATH | O_CLOEXEC);
		if (!list_cgroup(child, depth + 1, threads))
			return false;
	}
	return true;
}

bool scope_list_threads(const struct scope *scope, bool with_pids, thread_ids *threads)
{
	AUTO(closedir)
	DIR *proc = (with_pids || scope->request->container) && scope->pids.data
			    ? list_folder(AT_FDCWD, "/proc")
			    : NULL;
	for (uint32_t pid; proc && (pid = next_numbered(proc));) {
		AUTO(closedir) DIR *own = has_pid(scope, pid) ? proc_task_threads(pid) : NULL;
		for (uint32_t tid; own && (tid = next_numbered(own));)
			if (!vec_push(threads, tid))
				return false;
	}
	AUTO_CLOSE int fd = scope->request->cgroup ? open_cgroup(scope->request->cgroup, NULL) : -1;
	return fd < 0 || list_cgroup(fd, 0, threads);
}

bool scope_learns_forks_late(const struct scope *scope)
{
	return scope->pids.data && !scope->follower;
}

void scope_note_fork(struct scope *scope, uint32_t parent_pid, uint32_t pid)
{
	if (scope_learns_forks_late(scope))
		set_pid(scope, pid, has_pid(scope, parent_pid));
}

const char *scope_container(const struct scope *scope)
{
	return scope->request->container;
}

void scope_note_container(struct scope *scope, uint32_t pid, bool is_inside)
{
	scope->has_met_container |= is_inside;
	/* One that leaves may still be a descendant of a process that was named. */
	if (scope->request->container && (is_inside || !scope->request->pid_count))
		set_pid(scope, pid, is_inside);
}

bool scope_lacks_container(const struct scope *scope)
{
	return scope->request->container && !scope->has_met_container;
}

void scope_refresh(struct scope *scope)
{
	if (scope->request->cgroup)
		update_cgroup(scope, NULL);
}

struct scope_maps scope_maps(const struct scope *scope)
{
	return (struct scope_maps){.pids_fd = scope->pids.data ? scope->pids.fd : -1,
				   .cgroup_fd = scope->cgroup_map_fd,
				   .cgroup_id = scope->cgroup_inode};
}

void scope_count_skipped(const struct scope *scope, struct summary *summary)
{
	if (scope && scope->follower)
		skipped_runs_add(scope->follower->obj, NULL, summary);
}
