#include "tracker.h"

#include "bpf_shared.h"
#include "bpf_symbols.h"
#include "build_ids.h"
#include "clocks.h"
#include "elf_file.h"
#include "inner_ids.skel.h"
#include "kernel_access.h"
#include "memberships.h"
#include "module_history.h"
#include "namespaces.h"
#include "seed.h"
#include "side_band.h"
#include "skipped_runs.h"
#include "wall_clock.h"
#include "worker.h"

#include <poll.h>

/* The kernel's buffers for reports: this much in all, within these bounds for each CPU. */
#define BANDS_BYTES (2 * MIB)
#define BAND_MIN_BYTES (128 * KIB)
#define BAND_MAX_BYTES MIB
/* The kernel gives a report its time a moment before it can be read. */
#define REPORT_DELAY_NS NS_PER_MS
/* Past this, recording starts while the mappings of running processes still come in. */
#define FIRST_SEED_WAIT_NS (2 * NS_PER_S)
#define RESEED_INTERVAL_NS (500 * NS_PER_MS)

struct tracker {
	struct loop *loop;
	struct shared_array pages;
	struct state_log *log;
	uint64_t secret, needed_from_ns, settled_ns;
	struct wall_clock clock;
	bool clock_jumped;

	struct scope *scope;
	bool with_mappings;
	VEC(struct side_band) bands; /* by CPU */
	size_t band_bytes;
	struct held_files held;
	struct build_ids build_ids;
	struct inner_ids_bpf *inner_ids;
	struct ring_buffer *inner_id_reports;
	struct memberships *memberships;
	struct module_history *modules;
	struct shared_array settled; /* `settled_ns`, for workers */
	struct worker seeder;
	bool needs_seed;
	uint64_t seeded_ns, unwatched_from_ns;
	uint64_t gaps, lost;
};

static void add_record(struct tracker *tracker, const struct state_record *record)
{
	if (record->type == STATE_GAP) {
		tracker->needs_seed = true;
		tracker->gaps++;
		tracker->lost += record->gap.lost;
	}
	if (record->type == STATE_SPACE && record->space.source_pid)
		scope_note_fork(tracker->scope, record->space.source_pid, record->space.pid);
	state_log_add(tracker->log, record);
}

static void add_gap(struct tracker *tracker, uint64_t from_ns)
{
	add_record(tracker, &(struct state_record){.type = STATE_GAP,
						   .time_ns = from_ns,
						   .gap = {monotonic_ns(), 0}});
}

static bool is_wanted(const struct tracker *tracker, const struct state_record *record)
{
	if (record->type == STATE_SPACE)
		return tracker->with_mappings;
	return record->type != STATE_MAPPING ||
	       (tracker->with_mappings &&
		(scope_learns_forks_late(tracker->scope) ||
		 scope_wants_mappings(tracker->scope, record->mapping.pid)));
}

static void add_build_id(struct tracker *tracker, struct state_record *file,
			 struct state_record *mapped)
{
	struct code_mapping mapping = {.time_ns = mapped->time_ns,
				       .pid = mapped->mapping.pid,
				       .start = mapped->mapping.start,
				       .bytes = mapped->mapping.bytes,
				       .offset = mapped->mapping.offset,
				       .identity = file->file,
				       .path = file->text[0]};
	if (build_ids_find(&tracker->build_ids, &mapping))
		code_mapping_records(&mapping, tracker->secret, file, mapped);
}

/* A file's record comes right before its mapping, and is kept only if that is. */
static void add_records(struct tracker *tracker, const void *data, size_t size)
{
	struct cursor records = cursor_over(data, size);
	struct state_record record, file = {0};
	while (state_record_next(&records, &record) > 0) {
		if (record.type != STATE_FILE && is_wanted(tracker, &record)) {
			if (file.file.inode && record.type == STATE_MAPPING)
				add_build_id(tracker, &file, &record);
			if (file.type)
				add_record(tracker, &file);
			add_record(tracker, &record);
			held_files_note(&tracker->held, &record, file.text[0]);
		}
		file = record.type == STATE_FILE ? record : (struct state_record){0};
	}
}

static void commit(struct tracker *tracker, uint64_t settled_ns)
{
	if (state_log_commit(tracker->log, tracker->needed_from_ns, settled_ns, NULL) < 0)
		add_gap(tracker, tracker->settled_ns);
	else
		tracker->settled_ns = settled_ns;
	/* Pairs with the load in state_pages_settled_ns(). */
	__atomic_store_n((uint64_t *)tracker->settled.data, tracker->settled_ns, __ATOMIC_RELEASE);
}

static int run_seeder(void *context, int fd)
{
	const struct tracker *tracker = context;
	return seed_mappings(tracker->scope, tracker->secret, fd);
}

static void stop_seeder(struct tracker *tracker)
{
	if (tracker->seeder.pid)
		loop_forget(tracker->loop, tracker->seeder.fd);
	worker_abandon(&tracker->seeder);
}

static void on_seed(void *context)
{
	struct tracker *tracker = context;
	uint8_t message[WORKER_MESSAGE_MAX_BYTES];
	ssize_t size = worker_receive(&tracker->seeder, message, sizeof(message));
	if (size > 0) {
		add_records(tracker, message, (size_t)size);
		commit(tracker, tracker->settled_ns);
	} else if (size == 0) {
		loop_forget(tracker->loop, tracker->seeder.fd);
		worker_finish(&tracker->seeder, NULL);
	}
}

static void seed(struct tracker *tracker)
{
	AUTO_VALUE(bytes_clear) struct bytes records = {0};
	seed_tasks(&records);
	memberships_seed(tracker->memberships, &records);
	bpf_symbols_seed(&records);
	add_records(tracker, records.data, records.size);
	tracker->needs_seed = records.failed;
	tracker->seeded_ns = monotonic_ns();
	if (!tracker->with_mappings)
		return;
	/* What an earlier seeder has yet to say may date from before the gap. */
	stop_seeder(tracker);
	struct worker_job job = {.name = "lookback-seed",
				 .run = run_seeder,
				 .context = tracker,
				 .capabilities = CAN_INSPECT};
	if (worker_start(&job, &tracker->seeder, NULL) < 0 ||
	    loop_watch(tracker->loop, tracker->seeder.fd, on_seed, tracker, NULL) < 0) {
		stop_seeder(tracker);
		tracker->needs_seed = true;
	}
}

/* With a gap, if memory ran out while they were gathered. */
static void add_reports(struct tracker *tracker, const struct bytes *records)
{
	add_records(tracker, records->data, records->size);
	if (records->failed)
		add_gap(tracker, tracker->settled_ns);
}

static void drain(struct tracker *tracker, struct side_band *band)
{
	AUTO_VALUE(bytes_clear) struct bytes records = {0};
	side_band_drain(band, tracker->secret, &records);
	add_reports(tracker, &records);
}

static void update(void *context)
{
	struct tracker *tracker = context;
	uint64_t now_ns = monotonic_ns();
	struct state_record pair;
	if (wall_clock_check(&tracker->clock, &pair)) {
		state_log_add(tracker->log, &pair);
		tracker->clock_jumped = true;
	}
	vec_each(band, &tracker->bands)
		drain(tracker, band);
	if (tracker->inner_id_reports)
		ring_buffer__consume(tracker->inner_id_reports);
	AUTO_VALUE(bytes_clear) struct bytes reports = {0};
	memberships_drain(tracker->memberships, &reports);
	module_history_drain(tracker->modules, &reports);
	add_reports(tracker, &reports);
	if (tracker->scope && tracker->needs_seed &&
	    (!tracker->seeded_ns || now_ns - tracker->seeded_ns >= RESEED_INTERVAL_NS))
		seed(tracker);
	commit(tracker, now_ns - REPORT_DELAY_NS);
}

bool tracker_update(struct tracker *tracker)
{
	update(tracker);
	bool jumped = tracker->clock_jumped;
	tracker->clock_jumped = false;
	return jumped;
}

static void on_clock_set(void *context)
{
	struct tracker *tracker = context;
	wall_clock_rearm(&tracker->clock);
	update(tracker);
}

DEFINE_AUTO(struct tracker *, tracker_free)

int tracker_new(const struct tracker_setup *setup, struct tracker **ret, struct error *err)
{
	AUTO(tracker_free) struct tracker *tracker = calloc(1, sizeof(*tracker));
	if (!tracker)
		return fail_memory(err);
	tracker->loop = setup->loop;
	tracker->secret = random_id();
	wall_clock_init(&tracker->clock);
	/* In a BPF array, because a filtered crash dump keeps those pages. */
	size_t page_count = setup->memory_bytes / PAGE_BYTES / 2 * 2;
	int r = setup->has_bpf ? pins_array(setup->pins, "lb_state", PAGE_BYTES, page_count,
					    &tracker->pages)
			       : -EPERM;
	if (r < 0)
		r = shared_array_plain(page_count * PAGE_BYTES, &tracker->pages);
	if (r < 0)
		return fail_code(err, r, "cannot allocate %s of state",
				 size_text(setup->memory_bytes).text);
	if (shared_array_plain(sizeof(uint64_t), &tracker->settled) < 0)
		return fail_memory(err);
	r = state_log_new(tracker->pages.data, page_count, &setup->identity, &tracker->log, err);
	if (r == 0 && tracker->clock.fd >= 0)
		r = loop_watch(tracker->loop, tracker->clock.fd, on_clock_set, tracker, err);
	if (r < 0)
		return r;
	/* With adopted pins, this is how far the dead recorder's state reaches. */
	tracker->settled_ns = state_log_settled_ns(tracker->log);
	tracker->unwatched_from_ns = tracker->settled_ns;
	struct state_record kernel = {
		.type = STATE_FILE, .file.id = KERNEL_FILE_ID, .text = {"[kernel]"}};
	kernel_build_id(&kernel.file);
	state_log_add(tracker->log, &kernel);
	tracker_update(tracker);
	*ret = TAKE(tracker);
	return 0;
}

static void close_band(struct tracker *tracker, struct side_band *band)
{
	if (band->mapping)
		loop_forget(tracker->loop, band->fd);
	side_band_close(band);
}

static void stop_following(struct tracker *tracker)
{
	stop_seeder(tracker);
	vec_each(band, &tracker->bands)
		close_band(tracker, band);
	vec_clear(&tracker->bands);
	ring_buffer__free(TAKE(tracker->inner_id_reports));
	inner_ids_bpf__destroy(TAKE(tracker->inner_ids));
	memberships_free(TAKE(tracker->memberships));
	tracker->scope = NULL;
}

void tracker_free(struct tracker *tracker)
{
	if (!tracker)
		return;
	stop_following(tracker);
	loop_forget(tracker->loop, tracker->clock.fd);
	close_fd(&tracker->clock.fd);
	held_files_clear(&tracker->held);
	build_ids_clear(&tracker->build_ids);
	state_log_free(tracker->log);
	shared_array_free(&tracker->pages);
	shared_array_free(&tracker->settled);
	loop_forget(tracker->loop, module_history_fd(tracker->modules));
	module_history_free(tracker->modules);
	free(tracker);
}

static int open_band(struct tracker *tracker, uint32_t cpu, struct error *err)
{
	struct side_band *band = &tracker->bands.items[cpu];
	int r = side_band_open(band, cpu, tracker->band_bytes, false);
	/* The CPU is offline again, which the next refresh will report. */
	if (r == -ENODEV)
		return 0;
	if (r < 0)
		return fail_code(err, r, "cannot open a perf event on CPU %u", cpu);
	return loop_watch(tracker->loop, band->fd, update, tracker, err);
}

static int on_inner_id(void *tracker, void *data, size_t size)
{
	(void)size;
	const struct inner_id *report = data;
	add_record(tracker, &(struct state_record){.type = STATE_INNER_TID,
						   .time_ns = report->time_ns,
						   .inner = {report->tid, report->inner_tid}});
	return 0;
}

/* Where the kernel refuses this, the events of programs in pid namespaces have no tid. */
static void follow_inner_ids(struct tracker *tracker)
{
	struct inner_ids_bpf *bpf = tracker->inner_ids = inner_ids_bpf__open();
	if (bpf && give_pid_namespace(bpf) == 0 && inner_ids_bpf__load(bpf) == 0 &&
	    inner_ids_bpf__attach(bpf) == 0)
		tracker->inner_id_reports = ring_buffer__new(bpf_map__fd(bpf->maps.lb_inner_ids),
							     on_inner_id, tracker, NULL);
	if (!tracker->inner_id_reports)
		inner_ids_bpf__destroy(TAKE(tracker->inner_ids));
}

int tracker_follow_tasks(struct tracker *tracker, const struct cpus *cpus, struct scope *scope,
			 bool with_mappings, struct error *err)
{
	tracker->scope = scope;
	tracker->with_mappings = with_mappings;
	for (tracker->band_bytes = BAND_MAX_BYTES;
	     tracker->band_bytes > BAND_MIN_BYTES &&
	     tracker->band_bytes * cpus->online > BANDS_BYTES;)
		tracker->band_bytes /= 2;
	for (uint32_t cpu = 0; cpu < cpus->possible; cpu++) {
		int r = vec_push(&tracker->bands, (struct side_band){0}) ? 0 : fail_memory(err);
		if (r == 0 && cpus->generations[cpu])
			r = open_band(tracker, cpu, err);
		if (r < 0) {
			stop_following(tracker);
			return r;
		}
	}
	if (tracker->unwatched_from_ns)
		add_gap(tracker, tracker->unwatched_from_ns);
	follow_inner_ids(tracker);
	tracker->memberships = memberships_new(scope, tracker->loop, update, tracker);
	tracker->needs_seed = true;
	update(tracker);
	uint64_t deadline_ns = monotonic_ns() + FIRST_SEED_WAIT_NS;
	while (tracker->seeder.pid &&
	       poll(&(struct pollfd){tracker->seeder.fd, POLLIN}, 1, ms_until(deadline_ns)) > 0) {
		on_seed(tracker);
		update(tracker);
	}
	/* The scope may depend on the names of containers. */
	do
		update(tracker);
	while (memberships_search_fd(tracker->memberships) >= 0 &&
	       poll(&(struct pollfd){memberships_search_fd(tracker->memberships), POLLIN}, 1,
		    ms_until(deadline_ns)) > 0);
	return 0;
}

void tracker_follow_modules(struct tracker *tracker)
{
	tracker->modules = module_history_new();
	/* Without the watch, they are taken in at the next tick. */
	if (tracker->modules)
		loop_watch(tracker->loop, module_history_fd(tracker->modules), update, tracker,
			   NULL);
}

struct state_pages tracker_pages(const struct tracker *tracker)
{
	return (struct state_pages){.pages = tracker->pages.data,
				    .count = tracker->pages.bytes / PAGE_BYTES,
				    .settled_ns = tracker->settled.data};
}

int tracker_set_cpu(struct tracker *tracker, uint32_t cpu, bool online, uint64_t unsure_from_ns,
		    struct error *err)
{
	if (!tracker->scope)
		return 0;
	drain(tracker, &tracker->bands.items[cpu]);
	close_band(tracker, &tracker->bands.items[cpu]);
	if (!online)
		return 0;
	int r = open_band(tracker, cpu, err);
	add_gap(tracker, unsure_from_ns);
	tracker->seeded_ns = 0;
	/* With one CPU unwatched, any name could be out of date. */
	if (r < 0)
		stop_following(tracker);
	return r;
}

void tracker_forget_before(struct tracker *tracker, uint64_t time_ns)
{
	tracker->needed_from_ns = time_ns;
	held_files_expire(&tracker->held);
}

void tracker_read(const struct tracker *tracker, struct bytes *records)
{
	state_log_read(tracker->log, records);
}

const struct held_files *tracker_held_files(const struct tracker *tracker)
{
	return &tracker->held;
}

struct tracker_figures tracker_figures(const struct tracker *tracker)
{
	uint64_t buffer_bytes = 0;
	vec_each(band, &tracker->bands)
		buffer_bytes += band->mapping ? band->data_bytes : 0;
	return (struct tracker_figures){
		.buffer_bytes = buffer_bytes,
		.capacity_bytes = tracker->pages.bytes,
		.used_bytes = state_log_used_bytes(tracker->log),
		.gaps = tracker->gaps,
		.lost = tracker->lost,
	};
}

void tracker_count_skipped(const struct tracker *tracker, struct summary *summary)
{
	if (tracker->inner_ids)
		skipped_runs_add(tracker->inner_ids->obj, NULL, summary);
	memberships_count_skipped(tracker->memberships, summary);
	module_history_count_skipped(tracker->modules, summary);
}

const struct memberships *tracker_memberships(const struct tracker *tracker)
{
	return tracker->memberships;
}
