#include "probe_store.h"

#include "cache_text.h"
#include "clocks.h"
#include "fileio.h"

#include <pwd.h>
#include <sys/file.h>
#include <sys/stat.h>

#define PROBES_NAME "probes"
#define LOCK_NAME ".lookback.lock"
#define LINKS_NAME ".build-id"
/* For builds without an id. perf does not look there. */
#define OTHER_LINKS_NAME ".no-build-id"
#define LINK_PREFIX "../../"

struct store_path {
	char text[PATH_MAX + 512];
};

/* Root hands these files to the kernel, so it trusts only those that no other user can write. */
static int check_owner(const struct probe_store *store, int fd, const char *within,
		       struct error *err)
{
	struct stat status;
	if (geteuid() != 0 || (fstat(fd, &status) == 0 && status.st_uid == 0 &&
			       !(status.st_mode & (S_IWGRP | S_IWOTH))))
		return 0;
	return fail(
		err, -EPERM,
		"others than root can write %s%s%s, and so could choose what root probes; bring its probes over with `lookback probe archive` and `import`",
		store->path, *within ? "/" : "", within);
}

int probe_store_open(const char *dir, bool makes, struct probe_store *store, struct error *err)
{
	const char *home = getenv("HOME");
	const struct passwd *user = dir || (home && *home) ? NULL : getpwuid(geteuid());
	home = user ? user->pw_dir : home && *home ? home : geteuid() ? NULL : "/root";
	if (!dir && !home)
		return fail(err, -ENOENT, "HOME is not set; name the probe cache with --cache-dir");
	*store = (struct probe_store){.fd = -1};
	if (asprintf(&store->path, "%s%s", dir ? dir : home, dir ? "" : "/.debug") < 0) {
		store->path = NULL;
		return fail_memory(err);
	}
	int r = makes ? make_folders(store->path, 0755) : 0;
	if (r < 0)
		return fail_code(err, r, "cannot create the probe cache %s", store->path);
	store->fd = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (store->fd < 0)
		return errno == ENOENT
			       ? 0
			       : fail_errno(err, "cannot open the probe cache %s", store->path);
	return check_owner(store, store->fd, "", err);
}

void probe_store_close(struct probe_store *store)
{
	if (!store->path)
		return;
	close_fd(&store->fd);
	free(TAKE(store->path));
}

/* Returns a descriptor. It follows no link and no "..", so it stays in the store. */
static int open_folder(const struct probe_store *store, const char *path, bool makes,
		       struct error *err)
{
	struct store_path walked;
	snprintf(walked.text, sizeof(walked.text), "%s", path);
	AUTO_CLOSE int fd = fcntl(store->fd, F_DUPFD_CLOEXEC, 0);
	for (char *name = walked.text, *end; *name; name = end + 1) {
		end = strchrnul(name, '/');
		bool is_last = !*end;
		*end = '\0';
		if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
			return fail(err, -EINVAL, "'%s' is no place in the probe cache", path);
		if (makes)
			mkdirat(fd, name, 0755);
		int next = store->fd < 0 ? -1
					 : openat(fd, name,
						  O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		if (next < 0)
			return fail_code(err, store->fd < 0 ? -ENOENT : negative_errno(),
					 "cannot %s %s/%s", makes ? "create" : "open", store->path,
					 walked.text);
		close_fd(&fd);
		fd = next;
		if (check_owner(store, fd, walked.text, err) < 0)
			return -EPERM;
		if (is_last)
			break;
		*end = '/';
	}
	return take_fd(&fd);
}

static struct store_path folder_of(const struct build *build)
{
	struct store_path path;
	snprintf(path.text, sizeof(path.text), "%s/%s", build->path + (*build->path == '/'),
		 build->id.text);
	return path;
}

static struct store_path link_of(const struct build_id *id)
{
	const char *digits = id->text + (build_id_is_real(id) ? 0 : strlen(NO_ID_PREFIX));
	struct store_path path;
	snprintf(path.text, sizeof(path.text), "%s/%.2s/%s",
		 build_id_is_real(id) ? LINKS_NAME : OTHER_LINKS_NAME, digits,
		 digits[2] ? digits + 2 : "-");
	return path;
}

static bool read_link(int dir_fd, const char *name, struct build *ret)
{
	struct store_path target = {""};
	if (readlinkat(dir_fd, name, target.text, sizeof(target.text) - 1) < 0 ||
	    strncmp(target.text, LINK_PREFIX, strlen(LINK_PREFIX)) != 0)
		return false;
	char *path = target.text + strlen(LINK_PREFIX), *id = strrchr(path, '/');
	if (!id || !build_id_parse(id + 1, &ret->id))
		return false;
	*id = '\0';
	snprintf(ret->path, sizeof(ret->path), "%s%s", strcmp(path, KERNEL_PATH) == 0 ? "" : "/",
		 path);
	return true;
}

/* 0 if it has no probes. */
static uint64_t written_ns(const struct probe_store *store, const struct build *build)
{
	struct store_path path;
	struct stat status;
	snprintf(path.text, sizeof(path.text), "%s/" PROBES_NAME, folder_of(build).text);
	return fstatat(store->fd, path.text, &status, 0) == 0 && status.st_size
		       ? timespec_ns(status.st_mtim) | 1
		       : 0;
}

bool probe_store_find(const struct probe_store *store, const struct build_id *id, struct build *ret)
{
	/* A kernel's probes are under this path, even if the link leads to its vmlinux. */
	*ret = (struct build){.id = *id, .path = KERNEL_PATH};
	return *id->text && (written_ns(store, ret) ||
			     (read_link(store->fd, link_of(id).text, ret) &&
			      strcmp(ret->id.text, id->text) == 0 && written_ns(store, ret)));
}

static bool add_listed(const struct probe_store *store, const struct build *build,
		       stored_builds *builds)
{
	struct stored_build stored = {.written_ns = written_ns(store, build)};
	if (!stored.written_ns)
		return true;
	stored.id = strdup(build->id.text);
	stored.path = strdup(build->path);
	if (stored.id && stored.path && vec_push(builds, stored))
		return true;
	free(stored.id);
	free(stored.path);
	return false;
}

static bool list_links(const struct probe_store *store, const char *links, stored_builds *builds)
{
	AUTO(closedir) DIR *top = list_folder(store->fd, links);
	for (const struct dirent *first; top && (first = readdir(top));) {
		AUTO(closedir)
		DIR *dir = *first->d_name == '.' ? NULL : list_folder(dirfd(top), first->d_name);
		struct build build;
		for (const struct dirent *rest; dir && (rest = readdir(dir));)
			if (read_link(dirfd(dir), rest->d_name, &build) &&
			    build_kind(&build) != BUILD_KERNEL &&
			    !add_listed(store, &build, builds))
				return false;
	}
	return true;
}

static int newest_first(const void *left, const void *right)
{
	return COMPARE(((const struct stored_build *)right)->written_ns,
		       ((const struct stored_build *)left)->written_ns);
}

bool probe_store_list(const struct probe_store *store, stored_builds *builds)
{
	AUTO(closedir) DIR *kernels = list_folder(store->fd, KERNEL_PATH);
	struct build kernel = {.path = KERNEL_PATH};
	for (const struct dirent *entry; kernels && (entry = readdir(kernels));)
		if (build_id_parse(entry->d_name, &kernel.id) &&
		    !add_listed(store, &kernel, builds))
			return false;
	bool has_memory = list_links(store, LINKS_NAME, builds) &&
			  list_links(store, OTHER_LINKS_NAME, builds);
	vec_sort(builds, newest_first);
	return has_memory;
}

void stored_builds_clear(stored_builds *builds)
{
	vec_each(build, builds) {
		free(build->id);
		free(build->path);
	}
	vec_clear(builds);
}

struct build stored_build_whole(const struct stored_build *stored)
{
	struct build build;
	snprintf(build.id.text, sizeof(build.id.text), "%s", stored->id);
	snprintf(build.path, sizeof(build.path), "%s", stored->path);
	return build;
}

int probe_store_read(const struct probe_store *store, const struct build *build, struct bytes *text,
		     struct error *err)
{
	struct store_path path = folder_of(build);
	AUTO_CLOSE int dir_fd = open_folder(store, path.text, false, err);
	if (dir_fd < 0)
		return dir_fd;
	AUTO_CLOSE int fd =
		openat(dir_fd, PROBES_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return fail_errno(err, "cannot read %s/%s/" PROBES_NAME, store->path, path.text);
	if (check_owner(store, fd, path.text, err) < 0)
		return -EPERM;
	if ((uint64_t)status.st_size > CACHE_MAX_BYTES)
		return fail(err, -EFBIG, "%s/%s/" PROBES_NAME " has more than %s", store->path,
			    path.text, size_text(CACHE_MAX_BYTES).text);
	uint8_t *room =
		vec_grow(text->data, &text->capacity, text->size + (size_t)status.st_size + 1, 1);
	if (!room)
		return fail_memory(err);
	text->data = room;
	ssize_t got = read_at(fd, room + text->size, (size_t)status.st_size, 0);
	if (got < 0)
		return fail_code(err, (int)got, "cannot read %s/%s/" PROBES_NAME, store->path,
				 path.text);
	text->size += (size_t)got;
	room[text->size] = '\0';
	return 0;
}

/* Merges what the build has under one path, if anything, into `text`. */
static int merge_stored(const struct probe_store *store, const struct build *from,
			const struct build *to, struct bytes *text, struct error *err)
{
	AUTO_VALUE(bytes_clear) struct bytes stored = {0};
	AUTO_VALUE(bytes_clear) struct bytes before = *text;
	*text = (struct bytes){0};
	int r = probe_store_read(store, from, &stored, err);
	if (r < 0 && r != -ENOENT)
		return r;
	cache_text_merge(before.data ? (char *)before.data : "",
			 stored.data ? (char *)stored.data : "", to, text);
	return text->failed ? fail_memory(err) : 0;
}

/* perf finds its copies of the file by the link, which is about to lead elsewhere. */
static void link_perf_files(const struct probe_store *store, const struct build *from, int to_fd)
{
	AUTO_CLOSE int from_fd = open_folder(store, folder_of(from).text, false, NULL);
	AUTO(closedir) DIR *dir = from_fd < 0 ? NULL : list_folder(from_fd, ".");
	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		if (strncmp(entry->d_name, PROBES_NAME, strlen(PROBES_NAME)) != 0)
			(void)!linkat(from_fd, entry->d_name, to_fd, entry->d_name, 0);
}

static int point_link(const struct probe_store *store, const struct build *build, struct error *err)
{
	struct store_path link = link_of(&build->id), target;
	char *name = strrchr(link.text, '/');
	*name++ = '\0';
	AUTO_CLOSE int dir_fd = open_folder(store, link.text, true, err);
	if (dir_fd < 0)
		return dir_fd;
	snprintf(target.text, sizeof(target.text), LINK_PREFIX "%s", folder_of(build).text);
	unlinkat(dir_fd, LOCK_NAME, 0);
	if (symlinkat(target.text, dir_fd, LOCK_NAME) < 0 ||
	    renameat(dir_fd, LOCK_NAME, dir_fd, name) < 0)
		return fail_errno(err, "cannot write in %s/%s", store->path, link.text);
	return 0;
}

int probe_store_add(const struct probe_store *store, const struct build *build, const char *text,
		    struct error *err)
{
	if (strncmp(build->path, "/" LINKS_NAME, strlen("/" LINKS_NAME)) == 0 ||
	    strncmp(build->path, "/" OTHER_LINKS_NAME, strlen("/" OTHER_LINKS_NAME)) == 0 ||
	    strncmp(build->path, "/" KERNEL_PATH, strlen("/" KERNEL_PATH)) == 0)
		return fail(err, -EINVAL, "'%s' is no place in the probe cache", build->path);
	AUTO_CLOSE int lock_fd =
		openat(store->fd, LOCK_NAME, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (lock_fd < 0 || flock(lock_fd, LOCK_EX) < 0)
		return fail_errno(err, "cannot write in the probe cache %s", store->path);
	AUTO_CLOSE int dir_fd = open_folder(store, folder_of(build).text, true, err);
	if (dir_fd < 0)
		return dir_fd;
	struct build linked;
	bool has_link = read_link(store->fd, link_of(&build->id).text, &linked);
	bool moves = has_link && build_kind(build) != BUILD_KERNEL &&
		     strcmp(linked.path, build->path) != 0;
	AUTO_VALUE(bytes_clear) struct bytes old = {0};
	AUTO_VALUE(bytes_clear) struct bytes merged = {0};
	int r = merge_stored(store, build, build, &old, err);
	if (r == 0 && moves)
		r = merge_stored(store, &linked, build, &old, err);
	if (r < 0)
		return r;
	cache_text_merge((char *)old.data, text, build, &merged);
	r = merged.failed ? -ENOMEM
	    : merged.size > CACHE_MAX_BYTES
		    ? -EFBIG
		    : replace_file(dir_fd, PROBES_NAME, merged.data, merged.size, 0644);
	if (r < 0)
		return fail_code(err, r, "cannot write %s/%s/" PROBES_NAME, store->path,
				 folder_of(build).text);
	if (moves)
		link_perf_files(store, &linked, dir_fd);
	return has_link && !moves ? 0 : point_link(store, build, err);
}
