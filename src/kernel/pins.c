#include "pins.h"

#include "clocks.h"
#include "fileio.h"
#include "formatted.h"
#include "idmap.h"
#include "units.h"

#include <bpf/bpf.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define SHARED_MOUNT "/sys/fs/bpf"
/* In the runtime folder, where the machine has no such mount. */
#define OWN_MOUNT "%s/pins"
/* A folder among the pins. It says that all of them are there, and fit for adoption. */
#define READY_NAME "ready"
#define NEW_NAME "new"
#define LINK_PREFIX "link_"
#define PROGRAM_PREFIX "program_"
/* Marks the pins that only their own daemon can write to. That daemon's random id follows. */
#define PER_RUN_PREFIX "per_run_"
#define STEM_LENGTH (sizeof(PER_RUN_PREFIX) - 1 + 16)
#define LATEST_KEPT 3

struct waiting_pin {
	struct short_text name;
	int fd; /* or the negative errno of the failure to copy it */
};

struct pins {
	const char *runtime_dir;
	struct short_text own_name;
	int root_fd, own_fd; /* negative until there are such folders */
	bool is_adopted, is_committed, may_be_adopted;
	VEC(struct waiting_pin) waiting;
	struct short_text run_stem; /* how the names of our per-run pins begin */
};

/* A dead daemon's folder of pins, or one of its per-run pins in the adopted folder. */
struct leftover {
	struct short_text name;
	uint64_t time_ns;
};
typedef VEC(struct leftover) leftovers;

static bool is_bpf_folder(const char *path)
{
	struct statfs system;
	return statfs(path, &system) == 0 && (uint32_t)system.f_type == BPF_FS_MAGIC;
}

/* The path stays the same if a service manager removes the runtime folder and makes it again. */
static struct formatted root_path(const char *runtime_dir)
{
	struct formatted path = formatted(OWN_MOUNT, runtime_dir);
	if (is_bpf_folder(path.text) || !is_bpf_folder(SHARED_MOUNT))
		return path;
	AUTO_FREE char *real = realpath(runtime_dir, NULL);
	const char *key = real ? real : runtime_dir;
	return formatted(SHARED_MOUNT "/lookback-%016" PRIx64, hash_bytes(0, key, strlen(key)));
}

static int open_root(const char *runtime_dir)
{
	struct formatted path = root_path(runtime_dir);
	struct stat status;
	AUTO_CLOSE int fd =
		is_bpf_folder(path.text)
			? open(path.text, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
			: -1;
	/* Anybody can make a folder in the shared mount. */
	return fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == geteuid() ? take_fd(&fd)
										: -ENOENT;
}

static struct formatted path_in(int dir_fd, const char *name)
{
	return formatted("%s/%s", fd_path(dir_fd).text, name);
}

static const char *next_name(DIR *dir)
{
	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		if (!strchr(entry->d_name, '.'))
			return entry->d_name;
	return NULL;
}

int pins_open(const char *runtime_dir, uint64_t fingerprint, struct pins **ret, struct error *err)
{
	struct pins *pins = calloc(1, sizeof(*pins));
	if (!pins)
		return fail_memory(err);
	pins->runtime_dir = runtime_dir;
	snprintf(pins->own_name.text, sizeof(pins->own_name.text), "%016" PRIx64, fingerprint);
	pins->may_be_adopted = true;
	pins->root_fd = open_root(runtime_dir);
	pins->own_fd =
		openat(pins->root_fd, pins->own_name.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	pins->is_adopted = faccessat(pins->own_fd, READY_NAME, F_OK, 0) == 0;
	snprintf(pins->run_stem.text, sizeof(pins->run_stem.text), PER_RUN_PREFIX "%016" PRIx64,
		 random_id());
	*ret = pins;
	return 0;
}

void pins_free(struct pins *pins)
{
	if (!pins)
		return;
	vec_each(pin, &pins->waiting)
		close_fd(&pin->fd);
	vec_clear(&pins->waiting);
	close_fd(&pins->root_fd);
	close_fd(&pins->own_fd);
	free(pins);
}

bool pins_are_adopted(const struct pins *pins)
{
	return pins && pins->is_adopted;
}

bool pins_need_mounting(const struct pins *pins)
{
	return pins && is_bpf_folder(formatted(OWN_MOUNT, pins->runtime_dir).text);
}

/* The BPF file system allows no dot in a name. */
static struct short_text plain_name(const char *name)
{
	struct short_text plain;
	snprintf(plain.text, sizeof(plain.text), "%s", name);
	for (char *dot; (dot = strchr(plain.text, '.'));)
		*dot = '_';
	return plain;
}

int pins_get(const struct pins *pins, const char *name)
{
	return pins_are_adopted(pins)
		       ? bpf_obj_get(path_in(pins->own_fd, plain_name(name).text).text)
		       : -ENOENT;
}

int pins_get_program(const struct pins *pins, const char *name)
{
	return pins_get(pins, formatted(PROGRAM_PREFIX "%s", name).text);
}

static int pin_now(const struct pins *pins, const char *name, int fd)
{
	unlinkat(pins->own_fd, NEW_NAME, 0);
	int r = bpf_obj_pin(fd, path_in(pins->own_fd, NEW_NAME).text);
	return r == 0 && renameat(pins->own_fd, NEW_NAME, pins->own_fd, name) < 0 ? negative_errno()
										  : r;
}

void pins_put(struct pins *pins, const char *name, int fd)
{
	if (!pins || fd < 0)
		return;
	struct waiting_pin pin = {plain_name(name),
				  pins->is_committed ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 3)};
	if (!pins->is_committed && pin.fd < 0)
		pin.fd = negative_errno();
	if (pins->is_committed ? pin_now(pins, pin.name.text, fd) < 0
			       : !vec_push(&pins->waiting, pin)) {
		close_fd(&pin.fd);
		pins_forbid_adoption(pins);
	}
}

void pins_put_per_run(struct pins *pins, const char *name, int fd)
{
	char whole[sizeof(struct short_text)];
	if (pins &&
	    snprintf(whole, sizeof(whole), "%s_%s", pins->run_stem.text, name) < (int)sizeof(whole))
		pins_put(pins, whole, fd);
}

int pins_array(struct pins *pins, const char *name, size_t item_bytes, size_t count,
	       struct shared_array *ret)
{
	if (shared_array_adopt(pins_get(pins, name), ret) == 0)
		return 0;
	int r = shared_array_new(name, item_bytes, count, 0, ret);
	if (r == 0)
		pins_put(pins, name, ret->fd);
	return r;
}

static bool is_constant(const struct bpf_map *map)
{
	return bpf_map__map_flags(map) & BPF_F_RDONLY_PROG;
}

int pins_reuse_maps(const struct pins *pins, struct bpf_object *object)
{
	struct bpf_map *map;
	bpf_object__for_each_map(map, object) {
		/* One that has a descriptor already is the scope's. */
		AUTO_CLOSE int fd = is_constant(map) || bpf_map__fd(map) >= 0
					    ? -1
					    : pins_get(pins, bpf_map__name(map));
		int r = fd < 0 ? 0 : bpf_map__reuse_fd(map, fd);
		if (r < 0)
			return r;
	}
	return 0;
}

void pins_put_skeleton(struct pins *pins, const struct bpf_object_skeleton *skeleton)
{
	struct bpf_map *map;
	if (!pins_are_adopted(pins))
		bpf_object__for_each_map(map, *skeleton->obj)
			/* Newer libbpf gives a map that it has not made the descriptor of a
			 * placeholder. */
			if (!is_constant(map) && bpf_map__autocreate(map))
				pins_put(pins, bpf_map__name(map), bpf_map__fd(map));
	for (int i = 0; i < skeleton->prog_cnt; i++) {
		const struct bpf_prog_skeleton *program = &skeleton->progs[i];
		if (!*program->link)
			continue;
		pins_put(pins, formatted(LINK_PREFIX "%s", program->name).text,
			 bpf_link__fd(*program->link));
		/* The program counts skipped runs, and its link yields it only to root. */
		if (!pins_are_adopted(pins))
			pins_put(pins, formatted(PROGRAM_PREFIX "%s", program->name).text,
				 bpf_program__fd(*program->prog));
	}
}

void pins_forbid_adoption(struct pins *pins)
{
	if (!pins)
		return;
	pins->may_be_adopted = false;
	if (pins->is_committed)
		unlinkat(pins->own_fd, READY_NAME, AT_REMOVEDIR);
}

static int make_root(struct pins *pins, struct error *err)
{
	struct formatted path = root_path(pins->runtime_dir);
	(void)mkdir(path.text, 0700);
	if (!is_bpf_folder(path.text) &&
	    mount("lookback", path.text, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=700") < 0) {
		int r = fail_errno(err, "no BPF file system is mounted on " SHARED_MOUNT
					", and mounting one failed");
		rmdir(path.text);
		return r;
	}
	pins->root_fd = open_root(pins->runtime_dir);
	return pins->root_fd < 0 ? fail(err, -EPERM, "%s is not ours", path.text) : 0;
}

static int make_own(struct pins *pins, struct error *err)
{
	int r = pins->root_fd < 0 ? make_root(pins, err) : 0;
	if (r < 0)
		return r;
	renameat(pins->root_fd, pins->own_name.text, pins->root_fd,
		 formatted("%016" PRIx64, random_id()).text);
	close_fd(&pins->own_fd);
	if (mkdirat(pins->root_fd, pins->own_name.text, 0700) == 0)
		pins->own_fd = openat(pins->root_fd, pins->own_name.text,
				      O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return pins->own_fd < 0 ? fail_errno(err, "cannot make a folder for the pins") : 0;
}

int pins_commit(struct pins *pins, struct error *err)
{
	int r = !pins || pins->is_adopted ? 0 : make_own(pins, err);
	if (r < 0 || !pins)
		return r;
	vec_each(pin, &pins->waiting) {
		if (r == 0 &&
		    (r = pin->fd < 0 ? pin->fd : pin_now(pins, pin->name.text, pin->fd)) < 0)
			error_set_errno(err, -r, "cannot pin %s", pin->name.text);
		close_fd(&pin->fd);
	}
	vec_clear(&pins->waiting);
	pins->is_committed = true;
	if (r == 0 && pins->may_be_adopted)
		mkdirat(pins->own_fd, READY_NAME, 0700);
	return r;
}

static bool are_of_same_run(const char *name, const char *other)
{
	return strncmp(name, other, STEM_LENGTH) == 0;
}

static int compare_times(const void *left, const void *right)
{
	const struct leftover *a = left, *b = right;
	return COMPARE(a->time_ns, b->time_ns);
}

/* Those whose names have the prefix, and are not `own`, oldest first. */
static leftovers list_leftovers(int dir_fd, const char *prefix, const struct short_text *own)
{
	leftovers found = {0};
	AUTO(closedir) DIR *dir = list_folder(dir_fd, ".");
	struct stat status;
	for (const char *name; (name = next_name(dir));) {
		if (strncmp(name, prefix, strlen(prefix)) == 0 &&
		    !are_of_same_run(name, own->text) && fstatat(dir_fd, name, &status, 0) == 0)
			(void)vec_push(&found, (struct leftover){plain_name(name),
								 timespec_ns(status.st_mtim)});
	}
	vec_sort(&found, compare_times);
	return found;
}

static leftovers list_folders(const struct pins *pins)
{
	return list_leftovers(pins->root_fd, "", &pins->own_name);
}

static leftovers list_earlier_runs(const struct pins *pins)
{
	return list_leftovers(pins->own_fd, PER_RUN_PREFIX, &pins->run_stem);
}

static bool has_any(leftovers list)
{
	free(list.items);
	return list.count;
}

bool pins_have_earlier_runs(const struct pins *pins)
{
	return pins && has_any(list_earlier_runs(pins));
}

bool pins_have_leftovers(const struct pins *pins)
{
	return pins_have_earlier_runs(pins) || (pins && has_any(list_folders(pins)));
}

static void remove_folder(int root_fd, const char *folder)
{
	AUTO(closedir) DIR *dir = list_folder(root_fd, folder);
	if (dir)
		unlinkat(dirfd(dir), READY_NAME, AT_REMOVEDIR);
	for (const char *name; dir && (name = next_name(dir));)
		unlinkat(dirfd(dir), name, 0);
	unlinkat(root_fd, folder, AT_REMOVEDIR);
}

static bool begins_next_run(const leftovers *list, size_t i)
{
	return !i || !are_of_same_run(list->items[i].name.text, list->items[i - 1].name.text);
}

/* Keeps the pins of the `first` and the `latest` runs. Frees the list. True if it removed any. */
static bool remove_between(int dir_fd, leftovers list, size_t first, size_t latest)
{
	size_t runs = 0;
	for (size_t i = 0; i < list.count; i++)
		runs += begins_next_run(&list, i);
	for (size_t i = 0, run = 0; i < list.count; i++) {
		run += begins_next_run(&list, i);
		const char *name = list.items[i].name.text;
		if (run > first && run + latest <= runs && unlinkat(dir_fd, name, 0) < 0)
			remove_folder(dir_fd, name);
	}
	vec_clear(&list);
	return runs > first + latest;
}

static bool remove_leftovers(const struct pins *pins, size_t first, size_t latest)
{
	bool had_folders = pins && remove_between(pins->root_fd, list_folders(pins), first, latest);
	return (pins && remove_between(pins->own_fd, list_earlier_runs(pins), first, latest)) ||
	       had_folders;
}

void pins_remove_leftovers(struct pins *pins)
{
	remove_leftovers(pins, 0, 0);
}

bool pins_thin_leftovers(struct pins *pins)
{
	return remove_leftovers(pins, 1, LATEST_KEPT);
}

void pins_visit_pages(const char *runtime_dir,
		      void (*visit)(void *context, const struct page *pages, size_t count),
		      void *context)
{
	AUTO_CLOSE int root_fd = open_root(runtime_dir);
	AUTO(closedir) DIR *root = list_folder(root_fd, ".");
	for (const char *folder; (folder = next_name(root));) {
		AUTO(closedir) DIR *dir = list_folder(root_fd, folder);
		for (const char *name; (name = next_name(dir));) {
			AUTO_VALUE(shared_array_free) struct shared_array array = {0};
			if (strncmp(name, LINK_PREFIX, strlen(LINK_PREFIX)) != 0 &&
			    strncmp(name, PROGRAM_PREFIX, strlen(PROGRAM_PREFIX)) != 0 &&
			    shared_array_adopt(bpf_obj_get(path_in(dirfd(dir), name).text),
					       &array) == 0)
				visit(context, array.data, array.bytes / PAGE_BYTES);
		}
	}
}

bool pins_remove_all(const char *runtime_dir)
{
	AUTO_CLOSE int root_fd = open_root(runtime_dir);
	AUTO(closedir) DIR *root = list_folder(root_fd, ".");
	for (const char *folder; (folder = next_name(root));)
		remove_folder(root_fd, folder);
	if (root_fd >= 0) {
		struct formatted path = root_path(runtime_dir);
		umount2(path.text, MNT_DETACH | UMOUNT_NOFOLLOW);
		rmdir(path.text);
	}
	return root_fd >= 0;
}
