#include "persistence.h"

#include "buffer_drain.h"
#include "clocks.h"
#include "console.h"
#include "fileio.h"
#include "mirror.h"
#include "mirror_kernel.h"
#include "programs.h"
#include "startup_recovery.h"

/* Owners of further new rings are noted at the next tick, so that a fork storm costs little. */
#define NOTES_PER_TICK 8
#define TICK_NS (100 * NS_PER_MS)
#define RETRY_FIRST_NS (10 * NS_PER_S)
#define RETRY_MAX_NS (3600 * NS_PER_S)
#define NOTHING_SURVIVES "warning: nothing will survive a reboot: "
#define ONLY_MIRROR_SURVIVES \
	"warning: kernel events will survive a reboot only up to the last mirror: "

struct persistence {
	const struct recorder_parts *parts;
	struct persist_dir persist;
	struct persistent_buffer buffer;
	struct mirror mirror;
	struct startup_recovery boots, leftovers;
	uint64_t run_id, owners_noted, notes_this_tick;
	uint64_t retry_ns, retry_pause_ns;
	bool has_pins, is_pinned, is_adopted;
	bool has_unsaved_boots, has_leftovers;
	bool is_buffering, keeps_off_buffer, buffers_events;
};

static void plan_retry(struct persistence *persistence)
{
	persistence->retry_pause_ns =
		LESSER(GREATER(2 * persistence->retry_pause_ns, RETRY_FIRST_NS), RETRY_MAX_NS);
	persistence->retry_ns = monotonic_ns() + persistence->retry_pause_ns;
}

static void on_boots_done(void *context, bool is_all_saved)
{
	struct persistence *persistence = context;
	persistence->has_unsaved_boots = !is_all_saved;
	plan_retry(persistence);
}

static void on_leftovers_done(void *context, bool is_all_saved)
{
	struct persistence *persistence = context;
	persistence->has_leftovers = !is_all_saved;
	plan_retry(persistence);
	if (is_all_saved)
		pins_remove_leftovers(capture_sources(persistence->parts->capture)->pins);
	if (is_all_saved && persistence->persist.path)
		mirrors_remove_others(persistence->persist.boot_fd, persistence->run_id, false);
}

/*
 * Whether another boot's folder claims ftrace's persistent buffer. A folder that is locked may be
 * that of another machine, which has a buffer of its own.
 */
static bool is_buffer_claimed(const struct persist_dir *persist, bool counts_locked)
{
	AUTO_VALUE(boot_folders_clear) boot_folders boots = {0};
	if (!boot_folders_list(persist->path, &boots) && counts_locked)
		return true;
	vec_each(boot, &boots) {
		if (strcmp(boot->path, persist->boot_path) == 0)
			continue;
		AUTO_CLOSE int lock_fd = counts_locked ? -1 : boot_folder_lock(boot->path);
		AUTO_CLOSE int fd = open(boot->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
		if ((counts_locked || lock_fd >= 0) && buffer_is_claimed(fd))
			return true;
	}
	return false;
}

static int open_persist(struct persistence *persistence, struct error *err)
{
	int r = persist_dir_open(persistence->parts->config->persist_dir, &persistence->persist,
				 err);
	if (r < 0)
		return r;
	struct error problem;
	if (persistence->persist.medium == MEDIUM_MEMORY)
		say(NOTHING_SURVIVES "%s is in memory", persistence->persist.path);
	else if (persistent_buffer_open(&persistence->buffer, &problem) == -EBUSY)
		say(ONLY_MIRROR_SURVIVES "%s", problem.message);
	r = startup_recovery_boots(&persistence->boots, err);
	if (r == 0 && !startup_recovery_await(&persistence->boots)) {
		/* The worker may still be reading the buffer, so we must not record to it. */
		persistent_buffer_close(&persistence->buffer);
		say("warning: the last boot is still being saved; recording begins meanwhile");
	} else if (r == 0 && persistence->buffer.is_open &&
		   is_buffer_claimed(&persistence->persist, false)) {
		persistence->keeps_off_buffer = true;
		say(ONLY_MIRROR_SURVIVES
		    "ftrace's persistent buffer still holds an earlier boot's; restart the daemon once that is saved");
	}
	return r;
}

int persistence_prepare(const struct recorder_parts *parts, struct persistence **ret,
			struct error *err)
{
	struct persistence *persistence = *ret = calloc(1, sizeof(*persistence));
	if (!persistence)
		return fail_memory(err);
	persistence->parts = parts;
	persistence->boots = (struct startup_recovery){.parts = parts,
						       .persist = &persistence->persist,
						       .buffer = &persistence->buffer,
						       .on_done = on_boots_done,
						       .context = persistence};
	persistence->leftovers = persistence->boots;
	persistence->leftovers.on_done = on_leftovers_done;
	int r = parts->config->persist_dir ? open_persist(persistence, err) : 0;
	if (r == 0)
		persist_dir_link_rings(&persistence->persist, parts->runtime.fd);
	return r;
}

static void note_owners(struct persistence *persistence)
{
	struct programs_view view = programs_view(persistence->parts->programs);
	if (view.changes == persistence->owners_noted)
		return;
	capture_put_fact(persistence->parts->capture, FACT_OWNERS, view.greetings,
			 view.greeting_count * sizeof(*view.greetings), sizeof(*view.greetings));
	persistence->owners_noted = view.changes;
}

void persistence_note_ring(struct persistence *persistence)
{
	if (persistence->parts->capture && persistence->notes_this_tick++ < NOTES_PER_TICK)
		note_owners(persistence);
}

static void on_tick(void *context)
{
	struct persistence *persistence = context;
	persistence->notes_this_tick = 0;
	note_owners(persistence);
	mirror_check(&persistence->mirror);
	if (monotonic_ns() < persistence->retry_ns)
		return;
	if (persistence->has_unsaved_boots && !persistence->boots.worker.pid &&
	    startup_recovery_boots(&persistence->boots, NULL) < 0)
		plan_retry(persistence);
	if (persistence->has_leftovers && !persistence->leftovers.worker.pid &&
	    startup_recovery_leftovers(&persistence->leftovers, NULL) < 0)
		plan_retry(persistence);
}

static int start_buffer(struct persistence *persistence, const struct capture_view *view,
			struct error *err)
{
	if (is_buffer_claimed(&persistence->persist, true))
		return fail(err, -EBUSY, "ftrace's persistent buffer still has an earlier boot's");
	/* One instance cannot limit -e to a scope and also record all scheduling. */
	persistence->buffers_events = strcmp(view->summary.scope, "all") == 0;
	AUTO_VALUE(bytes_clear) struct bytes definitions = {0};
	persistent_buffer_empty(&persistence->buffer);
	int r = buffer_claim(persistence->persist.boot_fd, &view->state_identity, err);
	if (r == 0)
		r = persistent_buffer_start(
			&persistence->buffer,
			persistence->buffers_events
				? capture_sources(persistence->parts->capture)->plan
				: NULL,
			&definitions, err);
	if (r < 0)
		persistent_buffer_empty(&persistence->buffer);
	else
		capture_put_fact(persistence->parts->capture, FACT_BUFFER, definitions.data,
				 definitions.size, 1);
	persistence->is_buffering = r == 0;
	return r;
}

static void start_persist(struct persistence *persistence, const struct capture_view *view)
{
	const struct persist_dir *persist = &persistence->persist;
	struct error err;
	if (persistence->buffer.is_open && !persistence->keeps_off_buffer &&
	    start_buffer(persistence, view, &err) < 0)
		say(ONLY_MIRROR_SURVIVES "%s", err.message);
	if (mirror_start(&persistence->mirror, persistence->parts, persist, &err) < 0)
		say(NOTHING_SURVIVES "%s", err.message);
	persistence->has_leftovers |=
		mirrors_remove_others(persist->boot_fd, persistence->run_id, true);
}

void persistence_start(struct persistence *persistence)
{
	struct capture *capture = persistence->parts->capture;
	AUTO_VALUE(bytes_clear) struct bytes owners = {0};
	fact_store_get(capture_facts(capture), FACT_OWNERS, &owners);
	programs_remember(persistence->parts->programs, (const struct greeting *)owners.data,
			  owners.size / sizeof(struct greeting));

	struct pins *pins = capture_sources(capture)->pins;
	struct error err;
	persistence->has_pins = pins;
	persistence->is_adopted = pins_are_adopted(pins);
	persistence->is_pinned = pins && pins_commit(pins, &err) == 0;
	if (pins && !persistence->is_pinned)
		say("warning: the rings will not outlive this process: %s", err.message);
	if (pins_thin_leftovers(pins))
		say("warning: too many recorders in a row have left a history that is not "
		    "saved; only the first and the latest three are kept");
	persistence->has_leftovers = pins_have_leftovers(pins);

	AUTO_VALUE(capture_view_clear) struct capture_view view = {0};
	if (capture_view(capture, &view, &err) < 0 ||
	    loop_every(persistence->parts->loop, TICK_NS, on_tick, persistence, &err) < 0) {
		say(NOTHING_SURVIVES "%s", err.message);
		return;
	}
	persistence->run_id = view.summary.run_id;
	persistence->leftovers.live_ring_id =
		pins_have_earlier_runs(pins) ? 0 : view.state_identity.ring_id;
	if (persistence->persist.path)
		start_persist(persistence, &view);
	on_tick(persistence);
}

void persistence_describe(const struct persistence *persistence, struct bytes *reply)
{
	const struct mirror *mirror = &persistence->mirror;
	pairs_add_number(reply, "survival.pinned", persistence->is_pinned);
	pairs_add_number(reply, "survival.adopted", persistence->is_adopted);
	pairs_add_number(reply, "survival.unsaved",
			 persistence->has_leftovers || persistence->has_unsaved_boots);
	if (!mirror->parts)
		return;
	pairs_add(reply, "survival.dir", persistence->persist.path);
	pairs_add(reply, "survival.medium", medium_name(persistence->persist.medium));
	pairs_add_number(reply, "survival.interval_ns",
			 persistence->parts->config->mirror_interval_ns);
	pairs_add_number(reply, "survival.mirrored_ns", mirror->whole_ns);
	pairs_add_number(reply, "survival.failures", mirror->failures);
	if (*mirror->last_error.message)
		pairs_add(reply, "survival.error", mirror->last_error.message);
	if (persistence->persist.medium == MEDIUM_MEMORY)
		return;
	pairs_add(reply, "survival.programs", mirror->rings_fd < 0 ? "last_event" : "last_mirror");
	pairs_add(reply, "survival.scheduling",
		  persistence->is_buffering ? "last_event" : "last_mirror");
	pairs_add(reply, "survival.events",
		  persistence->is_buffering && persistence->buffers_events ? "last_event"
									   : "last_mirror");
}

bool persistence_stop(struct persistence *persistence)
{
	loop_cancel(persistence->parts->loop, persistence);
	mirror_stop(&persistence->mirror);
	return !persistence->boots.worker.pid && !persistence->leftovers.worker.pid;
}

void persistence_free(struct persistence *persistence, enum ending ending)
{
	if (!persistence)
		return;
	worker_abandon(&persistence->boots.worker);
	worker_abandon(&persistence->leftovers.worker);
	persistence_stop(persistence);
	if (ending != ENDING_LEAVE && persistence->has_pins)
		pins_remove_all(persistence->parts->runtime.path);
	if (ending != ENDING_LEAVE && persistence->is_buffering)
		persistent_buffer_empty(&persistence->buffer);
	if (ending == ENDING_SAVED && persistence->persist.path && !persistence->has_leftovers)
		boot_folder_remove(persistence->persist.boot_path);
	persistent_buffer_close(&persistence->buffer);
	persist_dir_close(&persistence->persist);
	free(persistence);
}

bool persistence_clear_abandoned(const char *runtime_dir)
{
	AUTO_VALUE(persistent_buffer_close) struct persistent_buffer buffer = {0};
	bool was_on =
		persistent_buffer_open(&buffer, NULL) == 0 && persistent_buffer_is_on(&buffer);
	if (was_on)
		persistent_buffer_empty(&buffer);
	return pins_remove_all(runtime_dir) || was_on;
}
