#include "programs.h"

#include "app_folder.h"
#include "clocks.h"
#include "console.h"
#include "control.h"
#include "fileio.h"
#include "job_queue.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define GREETINGS_PER_USER_MAX 4096
#define USERS_MAX 256
#define SWEEP_AFTER_GREETINGS 32
#define SWEEP_CHECK_NS NS_PER_S
/* No message says that a program has ended, so the folder is also swept at this interval. */
#define SWEEP_INTERVAL_NS (10 * NS_PER_S)

struct user {
	uint32_t uid, greetings;
};

struct programs {
	const struct recorder_parts *parts;
	struct programs_listener listener;
	int folder_fd;
	struct control *socket;
	VEC(struct greeting) greetings;
	VEC(struct user) users;
	struct job_queue sweeps;
	uint64_t swept_ns, folder_changed_ns, greeted_since_sweep;
	uint64_t retired, without_ring, changes;
};

/* NULL if too many others are active. */
static struct user *find_user(struct programs *programs, uint32_t uid)
{
	struct user *idle = NULL;
	vec_each(user, &programs->users) {
		if (user->uid == uid)
			return user;
		if (!user->greetings)
			idle = user;
	}
	if (!idle && programs->users.count < USERS_MAX &&
	    vec_push(&programs->users, (struct user){0}))
		idle = &programs->users.items[programs->users.count - 1];
	if (idle)
		*idle = (struct user){uid};
	return idle;
}

static int run_sweep(void *context, const struct job *job, struct bytes *result, struct error *err)
{
	(void)job;
	(void)err;
	pairs_add_number(result, "retired",
			 app_folder_sweep(((const struct programs *)context)->folder_fd));
	return 0;
}

static int start_sweep(void *context, struct job *job, struct error *err)
{
	return job_start_worker(job, &((const struct programs *)context)->folder_fd, 1, err);
}

static void finish_sweep(void *context, struct job *job, const struct bytes *result)
{
	(void)job;
	struct programs *programs = context;
	programs->retired += pairs_number(result, "retired");
	size_t kept = 0;
	vec_each(greeting, &programs->greetings) {
		if (faccessat(programs->folder_fd, ring_file_name(greeting->ring_id).text, F_OK,
			      AT_SYMLINK_NOFOLLOW) == 0) {
			programs->greetings.items[kept++] = *greeting;
			continue;
		}
		struct user *user = find_user(programs, greeting->uid);
		if (user)
			user->greetings--;
	}
	programs->changes += programs->greetings.count != kept;
	programs->greetings.count = kept;
}

static const struct job_kind sweep_kind = {
	.worker = {.name = "lookback-sweep", .capabilities = CAN_WRITE_FILES | CAN(FOWNER)},
	.start = start_sweep,
	.run = run_sweep,
	.finish = finish_sweep,
	.failure = "rings were not swept",
};

static void sweep(struct programs *programs)
{
	if (job_queue_length(&programs->sweeps))
		return;
	programs->swept_ns = monotonic_ns();
	programs->greeted_since_sweep = 0;
	job_queue_add(&programs->sweeps, &(struct bytes){0}, -1);
}

static void on_sweep_check(void *context)
{
	struct programs *programs = context;
	struct stat folder;
	if (job_queue_length(&programs->sweeps) || fstat(programs->folder_fd, &folder) < 0)
		return;
	bool changed = timespec_ns(folder.st_ctim) != programs->folder_changed_ns;
	programs->folder_changed_ns = timespec_ns(folder.st_ctim);
	if (changed ||
	    (programs->greetings.count && monotonic_ns() - programs->swept_ns >= SWEEP_INTERVAL_NS))
		sweep(programs);
}

static bool add_greeting(struct programs *programs, const struct greeting *greeting)
{
	vec_each(known, &programs->greetings)
		if (memcmp(known, greeting, sizeof(*known)) == 0)
			return true;
	struct user *user = find_user(programs, greeting->uid);
	if (!greeting->ring_id || !user || user->greetings >= GREETINGS_PER_USER_MAX ||
	    !vec_push(&programs->greetings, *greeting))
		return false;
	user->greetings++;
	programs->changes++;
	return true;
}

void programs_remember(struct programs *programs, const struct greeting *greetings, size_t count)
{
	for (size_t i = 0; i < count; i++)
		add_greeting(programs, &greetings[i]);
}

static void on_ring(struct programs *programs, const struct ucred *peer, const char *name)
{
	struct greeting greeting = {.ring_id = name ? ring_file_id(name) : 0,
				    .pid = (uint32_t)peer->pid,
				    .uid = peer->uid};
	if (add_greeting(programs, &greeting))
		programs->listener.on_ring(programs->listener.context, &greeting);
	if (++programs->greeted_since_sweep >= SWEEP_AFTER_GREETINGS)
		sweep(programs);
}

static void on_trigger(struct programs *programs, const struct ucred *peer,
		       const struct bytes *message)
{
	const char *span = pairs_text(message, "span"), *text = pairs_text(message, "reason");
	struct stall stall = {.kind = LATENCY_SPAN,
			      .pid = (uint32_t)peer->pid,
			      .tid = (uint32_t)pairs_number(message, "tid")};
	uint64_t now_ns = monotonic_ns();
	stall.start_ns = LESSER(pairs_number(message, "start_ns"), now_ns);
	stall.duration_ns = LESSER(pairs_number(message, "duration_ns"), now_ns - stall.start_ns);
	snprintf(stall.name, sizeof(stall.name), "%s", span ? span : "");
	char reason[APP_STRING_MAX_BYTES + 1];
	snprintf(reason, sizeof(reason), "%s", text && *text ? text : "lookback_trigger");
	programs->listener.on_trigger(programs->listener.context, stall.pid, peer->uid,
				      span ? NULL : reason, span ? &stall : NULL);
}

static void on_no_ring(struct programs *programs, const struct ucred *peer)
{
	if (!programs->without_ring++)
		say("warning: pid %d cannot make its ring, so its events are not recorded; is the runtime folder full?",
		    peer->pid);
}

static void on_message(void *context, const struct bytes *message, int client_fd)
{
	AUTO_CLOSE int fd = client_fd;
	struct ucred peer;
	socklen_t size = sizeof(peer);
	const char *command = pairs_text(message, "command");
	if (!command || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
		return;
	if (strcmp(command, "ring") == 0)
		on_ring(context, &peer, pairs_text(message, "name"));
	else if (strcmp(command, "trigger") == 0)
		on_trigger(context, &peer, message);
	else if (strcmp(command, "no-ring") == 0)
		on_no_ring(context, &peer);
}

/* Programs read them when they find us, so they are written before the socket is made. */
static int publish_thresholds(const struct recorder_parts *parts, struct error *err)
{
	_Static_assert(RULES_MAX <= APP_THRESHOLDS, "every rule must fit a ring");
	const struct slow_rules *rules = &parts->config->capture.latency.rules;
	struct app_threshold thresholds[RULES_MAX];
	size_t count = 0;
	for (const struct slow_rule *rule = rules->items; rule < rules->items + rules->count;
	     rule++)
		if (rule->kind == LATENCY_SPAN)
			thresholds[count++] = (struct app_threshold){
				.name_hash = *rule->name ? app_name_hash(rule->name) : 0,
				.ns = rule->ns};
	unlinkat(parts->runtime.fd, APP_THRESHOLDS_NAME, 0);
	if (!count)
		return 0;
	AUTO_CLOSE int fd = openat(parts->runtime.fd, APP_THRESHOLDS_NAME,
				   O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0 || write_all(fd, thresholds, count * sizeof(*thresholds)) < 0 ||
	    fchmod(fd, 0644) < 0)
		return fail_errno(err, "cannot write the thresholds in the runtime folder");
	return 0;
}

int programs_apply_rules(const struct programs *programs, struct error *err)
{
	int r = publish_thresholds(programs->parts, err);
	/* To a program this is a new recorder, whose thresholds it reads within a second. */
	utimensat(programs->parts->runtime.fd, APP_SOCKET_NAME, NULL, AT_SYMLINK_NOFOLLOW);
	return r;
}

DEFINE_AUTO(struct programs *, programs_free)

int programs_start(const struct recorder_parts *parts, struct programs_listener listener,
		   struct programs **ret, struct error *err)
{
	AUTO(programs_free) struct programs *programs = calloc(1, sizeof(*programs));
	if (!programs)
		return fail_memory(err);
	programs->parts = parts;
	programs->listener = listener;
	programs->sweeps =
		(struct job_queue){.loop = parts->loop, .kind = &sweep_kind, .context = programs};
	programs->folder_fd = app_folder_open(parts->runtime.fd, err);
	if (programs->folder_fd < 0)
		return programs->folder_fd;
	struct control_setup socket = {.loop = parts->loop,
				       .dir_fd = parts->runtime.fd,
				       .name = APP_SOCKET_NAME,
				       .open_to_all = geteuid() == 0,
				       .handler = on_message,
				       .context = programs};
	int r = publish_thresholds(parts, err);
	if (r == 0)
		r = control_listen(&socket, &programs->socket, err);
	if (r == 0)
		r = loop_every(parts->loop, SWEEP_CHECK_NS, on_sweep_check, programs, err);
	if (r < 0)
		return r;
	*ret = TAKE(programs);
	return 0;
}

void programs_free(struct programs *programs)
{
	if (!programs)
		return;
	loop_cancel(programs->parts->loop, programs);
	control_free(programs->socket);
	job_queue_clear(&programs->sweeps);
	close_fd(&programs->folder_fd);
	vec_clear(&programs->greetings);
	vec_clear(&programs->users);
	free(programs);
}

void programs_catch_up(struct programs *programs)
{
	control_catch_up(programs->socket);
}

struct programs_view programs_view(const struct programs *programs)
{
	return (struct programs_view){.folder_fd = programs->folder_fd,
				      .greetings = programs->greetings.items,
				      .greeting_count = programs->greetings.count,
				      .retired = programs->retired,
				      .without_ring = programs->without_ring,
				      .changes = programs->changes};
}
