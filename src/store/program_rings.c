#include "program_rings.h"

#include "idmap.h"

#include <inttypes.h>
#include <sys/stat.h>

/* A reader may have to hold all of a snapshot's rings at once. Users share the total evenly. */
#define TOTAL_MAX_BYTES (192 * MIB)
#define USER_MAX_BYTES (128 * MIB)
#define USER_MAX_RINGS 1024
/* Definitions count this many times over, to keep them well within a snapshot's limit. */
#define DEFINITIONS_WEIGHT 8
#define FOUND_MEMORY_SHARE 5

struct gathering {
	struct program_rings *rings;
	const struct programs_view *programs;
	struct ring_identity identity;
	struct summary *summary;
	uint64_t pid_namespace;
};

/* Prefers the pid that the kernel gave. A ring's own counts only if its owner is trusted. */
static uint32_t find_owner(const struct gathering *gathering, const struct ring_file *file,
			   const struct app_ring *ring)
{
	const struct programs_view *programs = gathering->programs;
	for (size_t i = 0; i < programs->greeting_count; i++) {
		const struct greeting *greeting = &programs->greetings[i];
		/* A server makes its ring as root, and greets the next recorder as another user. */
		if (greeting->ring_id == file->id && greeting->pid &&
		    (greeting->uid == file->uid || (file->uid == 0 && greeting->pid == ring->pid)))
			return greeting->pid;
	}
	bool trusted = file->uid == 0 || file->uid == geteuid();
	return trusted && ring->pid_namespace == gathering->pid_namespace ? ring->pid : ID_UNKNOWN;
}

static void count_in_summary(struct program_rings *rings, struct summary *summary,
			     uint64_t capacity_bytes, const struct app_ring *ring)
{
	struct stream_summary *stream = &summary->streams[STREAM_APP];
	stream->rings++;
	stream->capacity_bytes += capacity_bytes;
	stream->ring_bytes += ring->page_count * PAGE_BYTES;
	stream->events += ring->events;
	stream->overwritten += ring->overwritten;
	stream->lost += ring->lost;
	summary->triggers_suppressed += ring->triggers_suppressed;
	stream->complete_from_ns = GREATER(stream->complete_from_ns, ring->complete_from_ns);
	uint64_t *oldest_ns = &rings->oldest_ns;
	for (size_t i = 0; i < ring->page_count; i++)
		if (!*oldest_ns || ring->pages[i].header.base_time < *oldest_ns)
			*oldest_ns = ring->pages[i].header.base_time;
}

uint64_t program_rings_id(const struct program_rings *rings, const struct ring_file *file)
{
	uint64_t name[2] = {file->id, file->uid};
	return hash_bytes(rings->secret, name, sizeof(name)) << 16;
}

/* Takes over the ring. Returns how many bytes it counts for in its user's share. */
static uint64_t add_ring(struct program_rings *rings, struct summary *summary,
			 struct gathered_ring *gathered, struct program_facts facts,
			 uint64_t capacity_bytes, struct error *problem)
{
	struct app_ring *ring = &gathered->ring;
	if (ring->damaged_pages && !*problem->message)
		error_set(problem, "%" PRIu64 " of its pages are damaged", ring->damaged_pages);
	if (!vec_push(&rings->all, *gathered)) {
		app_ring_clear(ring);
		return capacity_bytes;
	}
	facts.events = ring->events;
	facts.overwritten = ring->overwritten;
	facts.lost = ring->lost;
	facts.pid = gathered->pid;
	state_record_append(&rings->records, &(struct state_record){.type = STATE_PROGRAM,
								    .program = facts,
								    .text = {problem->message}});
	bytes_append(&rings->records, ring->definitions.data, ring->definitions.size);
	count_in_summary(rings, summary, capacity_bytes, ring);
	return (ring->page_count + 1) * PAGE_BYTES + ring->definitions.size * DEFINITIONS_WEIGHT;
}

/* Returns what it costs of its user's share. */
static uint64_t gather(struct gathering *gathering, const struct ring_file *file)
{
	struct program_rings *rings = gathering->rings;
	struct gathered_ring gathered = {
		.ring = {.filter = rings->filter, .is_recovered = rings->is_recovered}};
	struct app_ring *ring = &gathered.ring;
	struct error problem = {""};
	/* We choose the id, since a ring's own could be another ring's. */
	gathering->identity.ring_id = program_rings_id(rings, file);
	app_folder_read(gathering->programs->folder_fd, file, &gathering->identity, ring, &problem);
	gathered.pid = find_owner(gathering, file, ring);
	gathered.in_namespace =
		gathered.pid != ring->pid ||
		(ring->pid_namespace && ring->pid_namespace != gathering->pid_namespace);
	enum program_fate fate = file->running	? PROGRAM_RUNNING
				 : file->exited ? PROGRAM_EXITED
						: PROGRAM_VANISHED;
	struct program_facts facts = {
		.ring_id = gathering->identity.ring_id, .uid = file->uid, .fate = fate};
	return add_ring(rings, gathering->summary, &gathered, facts, file->bytes, &problem);
}

bool program_rings_add_found(struct program_rings *rings, const struct found_ring *found,
			     const struct greeting *owner, const struct ring_identity *identity,
			     struct summary *summary)
{
	/* A crash kernel has little memory. */
	uint64_t memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
	uint64_t bytes = found->bytes;
	if (rings->found_bytes + bytes > LESSER(TOTAL_MAX_BYTES, memory_bytes / FOUND_MEMORY_SHARE))
		return false;
	rings->secret = identity->ring_id;
	struct ring_file file = {.id = found->id, .uid = owner ? owner->uid : ID_UNKNOWN};
	struct ring_identity own = *identity;
	own.ring_id = program_rings_id(rings, &file);
	struct gathered_ring gathered = {.ring.is_recovered = true};
	struct error problem = {""};
	if (found->read(found->context, &own, &gathered.ring, &problem) < 0)
		app_ring_clear(&gathered.ring);
	gathered.pid = owner && owner->pid				    ? owner->pid
		       : gathered.ring.pid && gathered.ring.pid < TID_LIMIT ? gathered.ring.pid
									    : ID_UNKNOWN;
	gathered.in_namespace = gathered.pid != gathered.ring.pid;
	struct program_facts facts = {.ring_id = own.ring_id,
				      .uid = file.uid,
				      .fate = PROGRAM_FATE_UNKNOWN,
				      .flags = PROGRAM_UNVERIFIED};
	rings->found_bytes += add_ring(rings, summary, &gathered, facts, bytes, &problem);
	return true;
}

uint64_t program_rings_share(const ring_files *files)
{
	uint64_t users = 1;
	for (size_t i = 1; i < files->count; i++)
		users += files->items[i].uid != files->items[i - 1].uid;
	return LESSER(USER_MAX_BYTES, TOTAL_MAX_BYTES / users);
}

void program_rings_gather(struct program_rings *rings, const struct programs_view *programs,
			  const struct ring_identity *identity, struct summary *summary)
{
	struct stat own_namespace = {0};
	stat("/proc/self/ns/pid", &own_namespace);
	rings->secret = identity->ring_id;
	struct gathering gathering = {.rings = rings,
				      .programs = programs,
				      .identity = *identity,
				      .summary = summary,
				      .pid_namespace = own_namespace.st_ino};

	ring_files files = {0};
	app_folder_list(programs->folder_fd, programs->greetings, programs->greeting_count, &files);

	uint64_t share_bytes = program_rings_share(&files), bytes = 0, count = 0, left_out = 0;
	vec_each(file, &files) {
		if (file > files.items && file->uid != file[-1].uid)
			bytes = count = 0;
		if (rings->wants_file && !rings->wants_file(rings->filter->context, file))
			continue;
		if (rings->without_events)
			file->bytes = LESSER(file->bytes, sizeof(struct app_ring_file));
		if (++count > USER_MAX_RINGS || bytes + file->bytes > share_bytes)
			left_out++;
		else
			bytes += gather(&gathering, file);
	}
	vec_clear(&files);
	error_set(&rings->notices[0],
		  "%s programs' rings are left out: one user's may take %s, in %d files",
		  count_text(left_out).text, size_text(share_bytes).text, USER_MAX_RINGS);
	error_set(&rings->notices[1], "no events of %s programs: they could not make their rings",
		  count_text(programs->without_ring).text);
	if (left_out)
		summary_add_notice(summary, rings->notices[0].message);
	if (programs->without_ring)
		summary_add_notice(summary, rings->notices[1].message);
}

uint32_t program_host_tid(const struct gathered_ring *gathered, const struct state *state,
			  uint32_t inner_tid, uint64_t time_ns)
{
	if (gathered->pid == ID_UNKNOWN)
		return ID_UNKNOWN;
	if (inner_tid == gathered->ring.pid)
		return gathered->pid;
	if (gathered->in_namespace)
		return state_outer_tid(state, gathered->pid, inner_tid, time_ns);
	const struct thread *thread = state_thread(state, inner_tid, time_ns);
	return inner_tid && inner_tid < TID_LIMIT && (!thread || thread->pid == gathered->pid)
		       ? inner_tid
		       : ID_UNKNOWN;
}

void program_rings_translate(struct program_rings *rings, const struct state *state)
{
	vec_each(gathered, &rings->all) {
		struct app_ring *ring = &gathered->ring;
		for (size_t first = 0, count; first < ring->page_count; first += count) {
			count = app_ring_run(ring, first);
			const struct page *last = &ring->pages[first + count - 1];
			uint32_t tid =
				state ? program_host_tid(gathered, state, last->header.writer,
							 page_span(last).last_time)
				      : ID_UNKNOWN;
			/* This keeps runs apart, and gives a run the same id in the next file. */
			uint32_t writer[2] = {last->header.writer, last->header.chain};
			uint32_t chain =
				(uint32_t)hash_bytes(rings->secret, writer, sizeof(writer));
			for (size_t i = first; i < first + count; i++) {
				ring->pages[i].header.writer = tid;
				ring->pages[i].header.chain = chain;
			}
		}
	}
}

void program_rings_clear(struct program_rings *rings)
{
	vec_each(gathered, &rings->all)
		app_ring_clear(&gathered->ring);
	vec_clear(&rings->all);
	bytes_clear(&rings->records);
}
