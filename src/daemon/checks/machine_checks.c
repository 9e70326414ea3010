#include "machine_checks.h"

#include "capture.h"
#include "clocks.h"
#include "console.h"
#include "fileio.h"
#include "host_kernel.h"
#include "persist_dir.h"
#include "persistent_buffer.h"
#include "tracefs.h"

#include <sys/statvfs.h>
#include <sys/utsname.h>

#define TRIAL_MAX_NS (2 * NS_PER_S)
#define TRIAL_BYTES_PER_CPU (512 * KIB)
#define TRIAL_HZ 500
#define CLOCK_SOURCE "/sys/devices/system/clocksource/clocksource0/current_clocksource"
#define FREE_SPACE_LOW_BYTES (100 * MIB)

struct check {
	const char *name, *title;
	unsigned feature; /* what the trial recording must have; 0 if `run` does the check */
	void (*run)(struct check *check);
	const char *dir;  /* for `run` */
	bool is_required; /* else its lack is only a warning */
	enum { CHECK_OK, CHECK_WARNING, CHECK_FAILED } status;
	struct error detail;
};

static const char *const status_names[] = {"ok", "warning", "failed"};

/* Marks a check as not passed, and returns where to say why. */
static struct error *problem_of(struct check *check)
{
	check->status = check->is_required ? CHECK_FAILED : CHECK_WARNING;
	return &check->detail;
}

static void on_notice(void *context, unsigned features, const char *message)
{
	for (struct check *check = context; check->name; check++)
		if (check->feature & features && check->status == CHECK_OK)
			error_set(problem_of(check), "%s", message);
}

static bool has_events(struct capture *capture, enum stream stream)
{
	AUTO_VALUE(capture_view_clear) struct capture_view view = {0};
	if (capture_view(capture, &view, NULL) == 0)
		capture_view_measure(&view);
	return view.summary.streams[stream].events;
}

/* This process causes the events itself: switches by sleeping, and samples by spinning. */
static void await_events(struct capture *capture, enum stream stream, struct check *check)
{
	uint64_t deadline_ns = monotonic_ns() + TRIAL_MAX_NS;
	while (check->status == CHECK_OK && !has_events(capture, stream)) {
		if (stream == STREAM_SCHED)
			usleep(1000);
		if (monotonic_ns() > deadline_ns)
			error_set(problem_of(check), "its BPF program is attached, but never runs");
	}
}

static void try_recording(struct check *checks)
{
	struct capture_config config = {
		.memory_bytes = TRIAL_BYTES_PER_CPU * (uint64_t)sysconf(_SC_NPROCESSORS_ONLN),
		.state_memory_bytes = MIB,
		.sample_hz = TRIAL_HZ,
		.scope = {.pids = {(uint32_t)getpid()}, .pid_count = 1},
		.latency.kinds = kinds_with(KIND_IS_DEFAULT),
		.notify = on_notice,
		.context = checks,
	};
	AUTO(loop_free) struct loop *loop = NULL;
	AUTO(capture_free) struct capture *capture = NULL;
	struct error err;
	if (loop_new(&loop, &err) < 0 ||
	    capture_start(&config, &(struct capture_setup){.loop = loop}, &capture, &err) < 0) {
		on_notice(checks, FEATURE_ALL, err.message);
		return;
	}
	for (struct check *check = checks; check->name; check++)
		if (check->feature & (FEATURE_SCHEDULER | FEATURE_SAMPLES))
			await_events(capture,
				     check->feature == FEATURE_SAMPLES ? STREAM_SAMPLES
								       : STREAM_SCHED,
				     check);
}

static void check_ftrace(struct check *check)
{
	struct error err;
	AUTO_VALUE(event_names_clear) struct event_names names = {0};
	AUTO_CLOSE int root_fd = tracefs_open(&err);
	if (root_fd < 0 || event_names_read(root_fd, "available_events", &names, &err) < 0)
		error_set(problem_of(check), "%s", err.message);
	else
		error_set(&check->detail, "%s tracepoints, %s", count_text(names.all.count).text,
			  faccessat(root_fd, "set_ftrace_filter", F_OK, 0) == 0
				  ? "and functions"
				  : "but no functions");
}

static void check_clock(struct check *check)
{
	char source[64] = "unknown";
	read_text(AT_FDCWD, CLOCK_SOURCE, source, sizeof(source));
	const char *flaw = is_slow_clock(source)
				   ? "takes about a microsecond to read, for every event"
			   : strstr(source, "jiffies") ? "ticks only every few milliseconds"
						       : NULL;
	if (flaw)
		error_set(problem_of(check),
			  "%s %s; see why the kernel's log rejects the " FAST_CLOCK_NAME, source,
			  flaw);
	else
		error_set(&check->detail, "%s", source);
}

/* The recorder makes missing folders, so this opens the nearest that exists, if it is writable. */
static int open_nearest(const char *dir)
{
	char path[PATH_MAX];
	snprintf(path, PATH_MAX, "%s%s", dir[0] == '/' ? "" : "./", dir);
	for (char *slash; access(path, F_OK) < 0 && (slash = strrchr(path + 1, '/'));)
		*slash = '\0';
	if (access(path, F_OK) < 0)
		path[1] = '\0';
	AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 || access(path, W_OK) < 0 ? -1 : take_fd(&fd);
}

static void check_reboot(struct check *check)
{
	AUTO_CLOSE int fd = check->dir ? open_nearest(check->dir) : -1;
	AUTO_VALUE(persistent_buffer_close) struct persistent_buffer buffer = {0};
	if (!check->dir)
		error_set(&check->detail,
			  "only in a memory dump; to check a folder, give --persist");
	else if (fd < 0)
		error_set(problem_of(check), "cannot write %s (%s)", check->dir, strerror(errno));
	else if (medium_of(fd) == MEDIUM_MEMORY)
		error_set(problem_of(check), "nothing, since %s is in memory", check->dir);
	else
		error_set(&check->detail, "programs %s; the kernel %s",
			  medium_of(fd) == MEDIUM_DAX ? "to the last event (DAX)"
						      : "to the last mirror (no DAX)",
			  persistent_buffer_open(&buffer, NULL) != -ENOENT
				  ? "to the last event (persistent buffer)"
				  : "to the last mirror (see `lookback boot --persist`)");
}

static void check_storage(struct check *check)
{
	struct statvfs space;
	AUTO_CLOSE int fd = open_nearest(check->dir);
	if (fd < 0 || fstatvfs(fd, &space) < 0) {
		error_set(problem_of(check),
			  "cannot write %s (%s); choose another folder with --dir", check->dir,
			  strerror(errno));
		return;
	}
	uint64_t free_bytes = (uint64_t)space.f_bavail * space.f_frsize;
	bool is_low = space.f_blocks && free_bytes < FREE_SPACE_LOW_BYTES;
	error_set(is_low ? problem_of(check) : &check->detail, "%s has %s free%s", check->dir,
		  size_text(free_bytes).text,
		  is_low ? "; make room, or choose another with --dir" : "");
}

static void show_json(const struct check *checks, const char *kernel, bool ok)
{
	struct json json = json_result();
	json_bool(&json, "ok", ok);
	json_string(&json, "kernel", kernel);
	json_open(&json, "checks", "[");
	for (const struct check *check = checks; check->name; check++) {
		json_open(&json, NULL, "{");
		json_string(&json, "name", check->name);
		json_string(&json, "status", status_names[check->status]);
		json_text(&json, "detail", check->detail.message);
		json_close(&json, "}");
	}
	json_close(&json, "]");
	json_close(&json, "}");
}

static void show_text(const struct check *checks, const char *kernel, bool ok)
{
	output_line(&results, "lookback %s on Linux %s", LOOKBACK_VERSION, kernel);
	output_raw(&results, "\n");
	const char *previous = "";
	for (const struct check *check = checks; check->name; check++) {
		const char *detail = check->detail.message;
		bool repeated = *detail && strcmp(detail, previous) == 0;
		output_line(&results, "%-9s%s%s%s", status_names[check->status], check->title,
			    *detail ? ": " : "", repeated ? "as above" : detail);
		previous = detail;
	}
	output_raw(&results, "\n");
	output_line(&results, "%s", ok ? "Ready to record." : "Recordings will lack what failed.");
}

bool check_machine(const char *dir, const char *persist_dir, bool is_json)
{
	struct check checks[] = {
		{.name = "scheduler",
		 .title = "Scheduler events",
		 .feature = FEATURE_SCHEDULER,
		 .is_required = true},
		{.name = "wake_context",
		 .title = "Wake-ups by interrupts",
		 .feature = FEATURE_WAKE_CONTEXT},
		{.name = "samples",
		 .title = "CPU samples",
		 .feature = FEATURE_SAMPLES,
		 .is_required = true},
		{.name = "profiles",
		 .title = "Latency profiles and triggers",
		 .feature = FEATURE_PROFILES,
		 .is_required = true},
		{.name = "tasks",
		 .title = "Task names and mappings",
		 .feature = FEATURE_TASKS,
		 .is_required = true},
		{.name = "kernel_symbols",
		 .title = "Kernel symbols",
		 .feature = FEATURE_KERNEL_SYMBOLS},
		{.name = "ftrace", .title = "Other kernel events (-e)", .run = check_ftrace},
		{.name = "clock", .title = "Clock source", .run = check_clock},
		{.name = "storage", .title = "Snapshot folder", .run = check_storage, .dir = dir},
		{.name = "reboot",
		 .title = "What survives a reboot",
		 .run = check_reboot,
		 .dir = persist_dir},
		{0},
	};
	try_recording(checks);
	bool ok = true;
	for (struct check *check = checks; check->name; check++) {
		if (check->run)
			check->run(check);
		ok &= check->status != CHECK_FAILED;
	}
	struct utsname machine;
	uname(&machine);
	(is_json ? show_json : show_text)(checks, machine.release, ok);
	return ok;
}
