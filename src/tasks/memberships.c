#include "memberships.h"

#include "bpf_shared.h"
#include "cgroup_moves.skel.h"
#include "clocks.h"
#include "fileio.h"
#include "formatted.h"
#include "known_cgroups.h"
#include "namespaces.h"
#include "skipped_runs.h"

struct memberships {
	struct scope *scope;
	struct known_cgroups known;
	struct cgroup_moves_bpf *bpf;
	struct ring_buffer *moves;
	struct bytes *records; /* while the moves are taken in */
	int version_1_hierarchy;
	uint64_t lost, drained_ns;
	bool has_new_wanted;
};

/* A line of /proc/PID/cgroup is ID:CONTROLLERS:PATH. */
struct hierarchy {
	int id;
	const char *controllers, *path;
};

static bool next_hierarchy(char **lines, struct hierarchy *ret)
{
	char *line = strsep(lines, "\n");
	const char *id = strsep(&line, ":");
	ret->controllers = strsep(&line, ":");
	ret->path = line;
	ret->id = id ? (int)strtol(id, NULL, 10) : 0;
	return line;
}

/* With version 1, systemd's own hierarchy says the most, and else that of the CPUs' limits. */
static int choose_hierarchy(void)
{
	char text[4 * PATH_MAX], *lines = text;
	int best = 0;
	struct hierarchy each;
	if (read_text(AT_FDCWD, "/proc/self/cgroup", text, sizeof(text)) < 0)
		return 0;
	while (next_hierarchy(&lines, &each)) {
		if (strcmp(each.controllers, "name=systemd") == 0)
			return each.id;
		best = strstr(formatted(",%s,", each.controllers).text, ",cpu,") ? each.id : best;
	}
	return best;
}

static void enter(struct memberships *all, struct membership membership, struct bytes *records)
{
	bool is_wanted = known_cgroups_enter(&all->known, membership, records);
	all->has_new_wanted |= is_wanted && !scope_has_process(all->scope, membership.pid);
	scope_note_container(all->scope, membership.pid, is_wanted);
}

struct cgroup_lines {
	char text[4 * PATH_MAX];
};

/* Points into `room`. NULL if there is no such process. */
static const char *read_path(const struct memberships *all, uint32_t pid, struct cgroup_lines *room)
{
	char *lines = room->text;
	if (read_text(AT_FDCWD, formatted("/proc/%u/cgroup", pid).text, lines, sizeof(room->text)) <
	    0)
		return NULL;
	const char *best = "/";
	for (struct hierarchy each; next_hierarchy(&lines, &each);)
		if ((!each.id || each.id == all->version_1_hierarchy) &&
		    strlen(each.path) > strlen(best))
			best = each.path;
	return best;
}

static void read_process(struct memberships *all, uint32_t pid, struct bytes *records)
{
	/* Before the read, so that a move during it is replayed on top. */
	uint64_t time_ns = monotonic_ns();
	struct cgroup_lines room;
	const char *path = read_path(all, pid, &room);
	if (path)
		enter(all, (struct membership){pid, path, time_ns, true}, records);
}

uint64_t memberships_cgroup_of(const struct memberships *all, uint32_t pid)
{
	struct cgroup_lines room;
	const char *path = all ? read_path(all, pid, &room) : NULL;
	return path ? cgroup_id_of(path) : 0;
}

struct container_text memberships_container(const struct memberships *all, uint64_t cgroup_id)
{
	const struct known_cgroup *cgroup =
		all ? vec_at(&all->known.all, idmap_get(&all->known.by_id, cgroup_id)) : NULL;
	return cgroup ? cgroup_container_text((struct recorded_cgroup){cgroup->path, cgroup->found},
					      true)
		      : (struct container_text){""};
}

void memberships_seed(struct memberships *all, struct bytes *records)
{
	/* Without the reports, what is read now could be wrong at any later time. */
	AUTO(closedir) DIR *proc = all && all->moves ? list_folder(AT_FDCWD, "/proc") : NULL;
	for (uint32_t pid; proc && (pid = next_numbered(proc));)
		read_process(all, pid, records);
	if (proc)
		all->known.batch++;
}

static int on_move(void *context, void *data, size_t size)
{
	(void)size;
	struct memberships *all = context;
	const struct cgroup_move *move = data;
	char room[sizeof(move->folders) + 1], *path = room + sizeof(room) - 1;
	*path = '\0';
	for (const char *folder = move->folders; folder < move->folders + move->used_bytes;
	     folder += strlen(folder) + 1) {
		path -= strlen(folder);
		memcpy(path, folder, strlen(folder));
		*--path = '/';
	}
	enter(all, (struct membership){move->pid, *path ? path : "/", move->time_ns}, all->records);
	return 0;
}

static void follow_moves(struct memberships *all)
{
	struct cgroup_moves_bpf *bpf = all->bpf = cgroup_moves_bpf__open();
	if (!bpf)
		return;
	give_pid_namespace(bpf);
	bpf->rodata->version_1_hierarchy = all->version_1_hierarchy;
	if (cgroup_moves_bpf__load(bpf) == 0 && cgroup_moves_bpf__attach(bpf) == 0)
		all->moves = ring_buffer__new(bpf_map__fd(bpf->maps.lb_cgroup_moves), on_move, all,
					      NULL);
	/* Without the watch, they are taken in at the next tick. */
	if (all->moves)
		loop_watch(all->known.loop, ring_buffer__epoll_fd(all->moves), all->known.on_found,
			   all->known.context, NULL);
	else
		cgroup_moves_bpf__destroy(TAKE(all->bpf));
}

struct memberships *memberships_new(struct scope *scope, struct loop *loop, loop_callback on_news,
				    void *context)
{
	struct memberships *all = calloc(1, sizeof(*all));
	if (!all)
		return NULL;
	all->scope = scope;
	all->known = (struct known_cgroups){scope_container(scope), loop, on_news, context};
	all->version_1_hierarchy = choose_hierarchy();
	all->drained_ns = monotonic_ns();
	follow_moves(all);
	return all;
}

void memberships_free(struct memberships *all)
{
	if (!all)
		return;
	if (all->moves)
		loop_forget(all->known.loop, ring_buffer__epoll_fd(all->moves));
	ring_buffer__free(all->moves);
	cgroup_moves_bpf__destroy(all->bpf);
	known_cgroups_clear(&all->known);
	free(all);
}

void memberships_drain(struct memberships *all, struct bytes *records)
{
	if (!all || !all->moves)
		return;
	uint64_t now_ns = monotonic_ns();
	all->records = records;
	ring_buffer__consume(all->moves);
	uint64_t lost = __atomic_load_n(&all->bpf->bss->lost_moves, __ATOMIC_RELAXED);
	if (lost != all->lost)
		state_record_append(
			records, &(struct state_record){.type = STATE_GAP,
							.time_ns = all->drained_ns,
							.gap = {monotonic_ns(), lost - all->lost}});
	all->lost = lost;
	all->drained_ns = now_ns;
	all->has_new_wanted |= known_cgroups_update(&all->known, records);
	/* A process may have had children before it was put into the scope. */
	for (int pass = 0; pass < 4 && all->has_new_wanted; pass++) {
		AUTO_VALUE(bytes_clear) struct bytes unchanged = {0};
		all->has_new_wanted = false;
		memberships_seed(all, &unchanged);
	}
}

int memberships_search_fd(const struct memberships *all)
{
	return all && all->known.wanted && all->known.searcher.pid ? all->known.searcher.fd : -1;
}

void memberships_count_skipped(const struct memberships *all, struct summary *summary)
{
	if (all && all->bpf)
		skipped_runs_add(all->bpf->obj, NULL, summary);
}
