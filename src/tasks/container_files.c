#include "container_files.h"

#include "fileio.h"
#include "formatted.h"
#include "units.h"

#include <fnmatch.h>
#include <pwd.h>
#include <sqlite3.h>
#include <string.h>
#include <sys/stat.h>

#define FILE_MAX_BYTES (16 * MIB)
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
#define POD_UID_BYTES 36
#define TASKS "/containerd/io.containerd.runtime.v2.task"

DEFINE_AUTO(sqlite3 *, sqlite3_close)
DEFINE_AUTO(sqlite3_stmt *, sqlite3_finalize)

/* Each query gives a name, a pod and a namespace, from the file's text ?1 and the id ?2. */
#define KEY(parent, key) "json_extract(?1, '$." parent ".\"" key "\"')"
#define KUBERNETES_KEYS(parent, name)                                                       \
	"SELECT coalesce(" KEY(parent, "io.kubernetes.container.name") ", " name "), " KEY( \
		parent, "io.kubernetes.pod.name") ", " KEY(parent, "io.kubernetes.pod.namespace")
#define OF_DOCKER KUBERNETES_KEYS("Config.Labels", "ltrim(json_extract(?1, '$.Name'), '/')")
#define OF_CRI_O KUBERNETES_KEYS("annotations", "NULL")
#define OF_CONTAINERD                                                                               \
	"SELECT coalesce(" KEY("annotations", "io.kubernetes.cri.container-name") ", " KEY(         \
		"annotations",                                                                      \
		"nerdctl/name") "), " KEY("annotations",                                            \
					  "io.kubernetes.cri.sandbox-name") ", " KEY("annotations", \
										     "io.kubernetes.cri.sandbox-namespace")
#define OF_PODMAN                                                                  \
	"SELECT json_extract(value, '$.names[0]'), NULL, NULL FROM json_each(?1) " \
	"WHERE json_extract(value, '$.id') = ?2"
#define DOCKERS_FOLDER "SELECT json_extract(?1, '$.\"data-root\"')"

struct search {
	int root_fd;
	struct container *container;
};

int host_root_open(void)
{
	int fd = open("/proc/1/root", O_PATH | O_DIRECTORY | O_CLOEXEC);
	/* Our own has mounts that the first process may lack. */
	if (fd >= 0 && !is_same_file("/", fd_path(fd).text))
		return fd;
	close_fd(&fd);
	return open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

bool container_is_folder(int root_fd, const char *cgroup_path)
{
	const char *id = strrchr(cgroup_path, '/');
	if (!id || !id[1] || id[1] == '.')
		return false;
	/* containerd's cgroups are /NAMESPACE/ID. */
	const char *const folders[][2] = {{"/runc", id}, {"/crun", id}, {TASKS, cgroup_path}};
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		AUTO_CLOSE int fd = open_cached(
			root_fd, formatted("/run%s%s", folders[i][0], folders[i][1]).text);
		if (fd >= 0 && (i < 2 || id != cgroup_path))
			return true;
	}
	return false;
}

static DIR *list_below(int root_fd, const char *path)
{
	AUTO_CLOSE int fd = open_in_root(root_fd, path, 0);
	return fd < 0 ? NULL : list_folder(fd, ".");
}

/* No runtime allows other names, so anything else is not what was looked for. */
static void take_name(char *to, size_t size, const char *name, size_t length)
{
	if (!*to && name && strspn(name, NAME_LETTERS) >= length)
		snprintf(to, size, "%.*s", (int)length, name);
}

#define TAKE_NAME(member, name, length) \
	take_name(search->container->member, sizeof(search->container->member), name, length)

/* Calls back with the query's first row, if the file is there and has one. */
static void ask_json(const struct search *search, const char *path, const char *query,
		     void (*take)(const struct search *search, sqlite3_stmt *row))
{
	AUTO_CLOSE int fd = open_in_root(search->root_fd, path, 0);
	AUTO_VALUE(bytes_clear) struct bytes text = {0};
	AUTO(sqlite3_close) sqlite3 *database = NULL;
	AUTO(sqlite3_finalize) sqlite3_stmt *row = NULL;
	struct stat status;
	if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
	    read_file(AT_FDCWD, fd_path(fd).text, FILE_MAX_BYTES, &text) >= 0 &&
	    sqlite3_open(":memory:", &database) == SQLITE_OK &&
	    sqlite3_prepare_v2(database, query, -1, &row, NULL) == SQLITE_OK) {
		sqlite3_bind_text(row, 1, (const char *)text.data, (int)text.size, SQLITE_STATIC);
		sqlite3_bind_text(row, 2, search->container->id, -1, SQLITE_STATIC);
		if (sqlite3_step(row) == SQLITE_ROW)
			take(search, row);
	}
}

#define COLUMN(row, index) \
	(const char *)sqlite3_column_text(row, index), (size_t)sqlite3_column_bytes(row, index)

static void take_names(const struct search *search, sqlite3_stmt *row)
{
	struct container *own = search->container;
	take_name(own->name, sizeof(own->name), COLUMN(row, 0));
	take_name(own->pod, sizeof(own->pod), COLUMN(row, 1));
	take_name(own->namespace, sizeof(own->namespace), COLUMN(row, 2));
}

static void read_names(const struct search *search, const char *path, const char *query)
{
	if (!*search->container->name)
		ask_json(search, path, query, take_names);
}

/* The kubelet's links are called POD_NAMESPACE_NAME-ID.log, and its folders NAMESPACE_POD_UID. */
static void ask_kubelet(const struct search *search, const char *folder, const char *ending)
{
	AUTO(closedir) DIR *dir = list_below(search->root_fd, folder);
	struct formatted pattern = formatted("?*_?*%s", ending);
	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		if (fnmatch(pattern.text, entry->d_name, 0) != 0)
			continue;
		const char *first = entry->d_name, *second = strchr(first, '_') + 1;
		const char *third = strchrnul(second, '_'),
			   *end = first + strlen(first) - strlen(ending);
		bool is_link = *ending == '-';
		if (!*third || (is_link && third >= end))
			continue;
		size_t first_length = (size_t)(second - 1 - first),
		       second_length = (size_t)(third - second);
		TAKE_NAME(pod, is_link ? first : second, is_link ? first_length : second_length);
		TAKE_NAME(namespace, is_link ? second : first,
			  is_link ? second_length : first_length);
		if (is_link)
			TAKE_NAME(name, third + 1, (size_t)(end - third - 1));
		return;
	}
}

/* The cgroup has podUID, under systemd with _ in place of -. */
static void find_pod(const struct search *search, const char *cgroup_path)
{
	for (const char *at = cgroup_path; !*search->container->pod && (at = strstr(at, "pod"));) {
		char uid[1 + POD_UID_BYTES + 1];
		at += strlen("pod");
		size_t length = strspn(at, "0123456789abcdef_-");
		snprintf(uid, sizeof(uid), "_%.*s", (int)length, at);
		for (char *mark = uid; (mark = strchr(mark + 1, '_'));)
			*mark = '-';
		/* That of a static pod has no dashes. */
		if (length >= POD_UID_BYTES - 4)
			ask_kubelet(search, "/var/log/pods", uid);
	}
}

static void ask_containerd(const struct search *search, const char *tasks)
{
	AUTO(closedir) DIR *namespaces = list_below(search->root_fd, tasks);
	for (const struct dirent *entry; namespaces && (entry = readdir(namespaces));)
		if (entry->d_name[0] != '.')
			read_names(search,
				   formatted("%s/%s/%s/config.json", tasks, entry->d_name,
					     search->container->id)
					   .text,
				   OF_CONTAINERD);
}

static void ask_docker(const struct search *search, const char *folder)
{
	read_names(search,
		   formatted("%s/containers/%s/config.v2.json", folder, search->container->id).text,
		   OF_DOCKER);
}

static void take_dockers_folder(const struct search *search, sqlite3_stmt *row)
{
	if (sqlite3_column_text(row, 0))
		ask_docker(search, (const char *)sqlite3_column_text(row, 0));
}

/* CRI-O and Podman share this storage, which has a folder for each of its drivers. */
static void ask_storage(const struct search *search, const char *storage)
{
	AUTO(closedir) DIR *dir = list_below(search->root_fd, storage);
	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		if (fnmatch("*-containers", entry->d_name, 0) != 0)
			continue;
		struct formatted folder = formatted("%s/%s", storage, entry->d_name);
		read_names(
			search,
			formatted("%s/%s/userdata/config.json", folder.text, search->container->id)
				.text,
			OF_CRI_O);
		read_names(search, formatted("%s/containers.json", folder.text).text, OF_PODMAN);
		read_names(search, formatted("%s/volatile-containers.json", folder.text).text,
			   OF_PODMAN);
	}
}

/* A container without root lies below its user's slice. */
static void ask_users_runtimes(const struct search *search, const char *cgroup_path)
{
	const char *slice = strstr(cgroup_path, "/user-");
	AUTO_CLOSE int fd = slice ? open_in_root(search->root_fd, "/etc/passwd", 0) : -1;
	AUTO(fclose) FILE *users = fd < 0 ? NULL : fopen(fd_path(fd).text, "re");
	for (const struct passwd *user; users && (user = fgetpwent(users));) {
		struct formatted own = formatted("/user-%u.slice/", user->pw_uid);
		if (strncmp(slice, own.text, strlen(own.text)) != 0)
			continue;
		ask_docker(search, formatted("%s/.local/share/docker", user->pw_dir).text);
		ask_storage(search,
			    formatted("%s/.local/share/containers/storage", user->pw_dir).text);
	}
}

void container_find_names(int root_fd, const char *cgroup_path, struct container *container)
{
	const struct search *search = &(struct search){root_fd, container};
	if (container->id[strspn(container->id, NAME_LETTERS)])
		return;
	ask_kubelet(search, "/var/log/containers", formatted("-%s.log", container->id).text);
	ask_containerd(search, "/run" TASKS);
	ask_containerd(search, "/run/k3s" TASKS);
	ask_docker(search, "/var/lib/docker");
	ask_docker(search, "/var/snap/docker/common/var-lib-docker");
	ask_json(search, "/etc/docker/daemon.json", DOCKERS_FOLDER, take_dockers_folder);
	ask_storage(search, "/run/containers/storage");
	ask_storage(search, "/var/lib/containers/storage");
	ask_users_runtimes(search, cgroup_path);
	find_pod(search, cgroup_path);
}
