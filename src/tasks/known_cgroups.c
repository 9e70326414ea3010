#include "known_cgroups.h"

#include "clocks.h"
#include "container_files.h"
#include "fileio.h"
#include "formatted.h"

/* Then all are forgotten, and each is learnt again when a process enters it. */
#define KNOWN_MAX 8192
/* A runtime may write its files only after the container has begun. Each pause is four times the
 * last.
 */
#define SEARCHES 5
#define FIRST_PAUSE_NS (125 * NS_PER_MS)
#define SEARCH_GAP_NS (100 * NS_PER_MS)
#define SEARCH_MAX_NS (20 * NS_PER_S)

static struct cgroup_names names_of(const struct known_cgroup *cgroup)
{
	return cgroup_names((struct recorded_cgroup){cgroup->path, cgroup->found});
}

static void append_definition(const struct known_cgroup *cgroup, struct bytes *records)
{
	state_record_append(records, &(struct state_record){.type = STATE_CGROUP,
							    .cgroup = {cgroup->id},
							    .text = {cgroup->path, cgroup->found}});
}

static struct formatted found_text(const struct container *container)
{
	return formatted("%s\n%s\n%s\n%s\n", container->id, container->name, container->pod,
			 container->namespace);
}

static void judge(const struct known_cgroups *known, struct known_cgroup *cgroup)
{
	struct cgroup_names names = names_of(cgroup);
	cgroup->is_wanted = known->wanted && place_is_called(place_names_of(&names), known->wanted);
	if (!names.has_random_id || *names.container.name)
		cgroup->searches_left = 0;
}

static void forget_all(struct known_cgroups *known)
{
	vec_each(cgroup, &known->all) {
		free(cgroup->path);
		free(cgroup->found);
	}
	vec_clear(&known->all);
	idmap_clear(&known->by_id);
}

/* runc, crun and containerd take any word for an id, and make it the cgroup's name. */
static char *found_by_folder(const char *path)
{
	struct cgroup_names names = cgroup_names((struct recorded_cgroup){path});
	AUTO_CLOSE int root_fd = *names.container.id ? -1 : host_root_open();
	if (root_fd < 0 || !container_is_folder(root_fd, path))
		return NULL;
	const char *id = strrchr(path, '/') + 1;
	return strdup(formatted("%s\n%s\n\n\n", id, id).text);
}

static struct known_cgroup *learn(struct known_cgroups *known, const char *path)
{
	uint64_t id = cgroup_id_of(path);
	struct known_cgroup *cgroup = vec_at(&known->all, idmap_get(&known->by_id, id));
	if (cgroup)
		return cgroup;
	if (known->all.count == KNOWN_MAX)
		forget_all(known);
	struct known_cgroup new = {id, .searches_left = SEARCHES, .defined_in = UINT64_MAX};
	if (!idmap_push(&known->by_id, id, &known->all, new))
		return NULL;
	cgroup = &known->all.items[known->all.count - 1];
	cgroup->path = strdup(path);
	cgroup->found = found_by_folder(path);
	judge(known, cgroup);
	/* Whoever may make cgroups could otherwise keep a searcher running. */
	if (cgroup->searches_left)
		known->next_search_ns =
			LESSER(known->next_search_ns, known->search_began_ns + SEARCH_GAP_NS);
	return cgroup;
}

bool known_cgroups_enter(struct known_cgroups *known, struct membership membership,
			 struct bytes *records)
{
	struct known_cgroup *cgroup = learn(known, membership.path);
	if (!cgroup || !cgroup->path) {
		records->failed = true;
		return false;
	}
	/* The state may have dropped it since an earlier batch. */
	if (cgroup->defined_in != known->batch)
		append_definition(cgroup, records);
	cgroup->defined_in = known->batch;
	state_record_append(records, &(struct state_record){.type = STATE_MEMBER,
							    .time_ns = membership.time_ns,
							    .member = {cgroup->id, membership.pid,
								       membership.was_seen}});
	return cgroup->is_wanted;
}

static bool is_due(const struct known_cgroups *known, const struct known_cgroup *cgroup)
{
	return cgroup->searches_left && cgroup->search_ns <= known->search_began_ns;
}

static int run_searcher(void *context, int fd)
{
	const struct known_cgroups *known = context;
	AUTO_CLOSE int root_fd = host_root_open();
	vec_each(cgroup, &known->all) {
		if (!is_due(known, cgroup))
			continue;
		struct container container = names_of(cgroup).container;
		container_find_names(root_fd, cgroup->path, &container);
		if (!*container.name && !*container.pod)
			continue;
		AUTO_VALUE(bytes_clear) struct bytes record = {0};
		struct formatted found = found_text(&container);
		append_definition(&(struct known_cgroup){cgroup->id, cgroup->path, found.text},
				  &record);
		int r = record.failed ? -ENOMEM : worker_send(fd, record.data, record.size);
		if (r < 0)
			return r;
	}
	return 0;
}

static void start_search(struct known_cgroups *known, uint64_t now_ns)
{
	bool has_any = false;
	known->search_began_ns = now_ns;
	vec_each(cgroup, &known->all)
		has_any |= is_due(known, cgroup);
	struct worker_job job = {.name = "lookback-cgroup",
				 .run = run_searcher,
				 .context = known,
				 .capabilities = CAN_INSPECT};
	if (has_any && worker_start(&job, &known->searcher, NULL) == 0)
		worker_watch(&known->searcher, known->loop, known->on_found, known->context, NULL);
	known->next_search_ns = UINT64_MAX;
	vec_each(cgroup, &known->all) {
		if (is_due(known, cgroup))
			cgroup->search_ns = now_ns + (FIRST_PAUSE_NS
						      << 2 * (SEARCHES - cgroup->searches_left--));
		if (cgroup->searches_left)
			known->next_search_ns = LESSER(known->next_search_ns, cgroup->search_ns);
	}
}

/* Returns whether it has become a wanted one. */
static bool take_found(struct known_cgroups *known, const void *message, size_t size,
		       struct bytes *records)
{
	struct cursor cursor = cursor_over(message, size);
	struct state_record record;
	if (state_record_next(&cursor, &record) <= 0 || record.type != STATE_CGROUP)
		return false;
	struct known_cgroup *cgroup =
		vec_at(&known->all, idmap_get(&known->by_id, record.cgroup.id));
	state_record_append(records, &record);
	if (!cgroup)
		return false;
	bool was_wanted = cgroup->is_wanted;
	free(cgroup->found);
	cgroup->found = strdup(record.text[1]);
	judge(known, cgroup);
	return cgroup->is_wanted && !was_wanted;
}

bool known_cgroups_update(struct known_cgroups *known, struct bytes *records)
{
	bool has_new_wanted = false;
	uint8_t message[PAGE_BYTES];
	for (ssize_t size; known->searcher.pid && (size = worker_receive(&known->searcher, message,
									 sizeof(message))) >= 0;) {
		if (size)
			has_new_wanted |= take_found(known, message, (size_t)size, records);
		else
			worker_finish(&known->searcher, NULL);
	}
	uint64_t now_ns = monotonic_ns();
	if (now_ns - known->search_began_ns > SEARCH_MAX_NS)
		worker_abandon(&known->searcher);
	if (!known->searcher.pid && now_ns >= known->next_search_ns)
		start_search(known, now_ns);
	known->batch++;
	return has_new_wanted;
}

void known_cgroups_clear(struct known_cgroups *known)
{
	worker_abandon(&known->searcher);
	forget_all(known);
}
