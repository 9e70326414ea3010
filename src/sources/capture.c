#include "capture.h"

#include "capture_inside.h"
#include "clocks.h"
#include "descriptors.h"
#include "fileio.h"
#include "formatted.h"
#include "kernel_access.h"
#include "namespaces.h"
#include "profile_tables.h"

#include <malloc.h>

/* Enough to learn what the kernel offers. With fewer, libbpf takes features to be missing. */
#define PROBING_DESCRIPTORS 64
#define TICK_NS (100 * NS_PER_MS)
#define SLOW_TICK_NS (5 * NS_PER_S)

void capture_notice(void *context, unsigned features, const char *what_is_lost,
		    const struct error *cause)
{
	struct capture *capture = context;
	struct error text;
	error_set(&text, "%s: %s", what_is_lost, cause->message);
	bool is_known = false;
	for (size_t i = 0; i < capture->notice_count; i++)
		is_known |= strcmp(capture->notices[i].text.message, text.message) == 0;
	if (!is_known && capture->notice_count < SUMMARY_NOTICES_MAX)
		capture->notices[capture->notice_count++] =
			(struct notice){.features = features, .text = text};
	if (capture->config->notify)
		capture->config->notify(capture->config->context, features, text.message);
}

static void drop_notices(struct capture *capture, enum feature feature)
{
	size_t kept = 0;
	for (size_t i = 0; i < capture->notice_count; i++)
		if (!(capture->notices[i].features & feature))
			capture->notices[kept++] = capture->notices[i];
	capture->notice_count = kept;
}

static void on_cpu(void *context, uint32_t cpu, bool online)
{
	struct capture *capture = context;
	struct error err;
	if (tracker_set_cpu(capture->tracker, cpu, online, capture->cpus_checked_ns, &err) < 0)
		capture_notice(capture, FEATURE_TASKS, "no task names or mappings from now on",
			       &err);
	each_source(source, capture, set_cpu)
		if (source->type->set_cpu(source->state, cpu, online, &err) < 0)
			capture_notice(
				capture, source->type->features,
				formatted("no %s from CPU %u", source->type->events, cpu).text,
				&err);
	capture->ring_changes += online;
}

/* The kernel counts its announcements of devices, among them CPUs and modules. */
static bool devices_changed(struct capture *capture)
{
	char count[sizeof(capture->uevent_count)] = "";
	reread_text(capture->uevent_fd, count, sizeof(count));
	bool changed = strcmp(count, capture->uevent_count) != 0;
	memcpy(capture->uevent_count, count, sizeof(count));
	return changed;
}

void capture_refresh(struct capture *capture, bool thorough)
{
	uint64_t now_ns = monotonic_ns();
	/* A suspend shows as a jump of the clock, and restarts the CPUs unannounced. */
	thorough |= tracker_update(capture->tracker);
	if (!capture->scope)
		return;
	thorough |= devices_changed(capture);
	cpus_refresh(&capture->cpus, thorough, on_cpu, capture);
	capture->cpus_checked_ns = now_ns;
	scope_refresh(capture->scope);
	if (!scope_lacks_container(capture->scope))
		drop_notices(capture, FEATURE_CONTAINER);
	each_source(source, capture, refresh)
		source->type->refresh(source->state, &capture->setup);
	symbol_cache_refresh(&capture->symbols, thorough);
	if (thorough)
		tracker_update(capture->tracker);
}

static void on_tick(void *context)
{
	capture_refresh(context, false);
}

static void on_slow_tick(void *context)
{
	struct capture *capture = context;
	capture_refresh(capture, true);
	AUTO_VALUE(capture_view_clear) struct capture_view view = {0};
	if (capture_view(capture, &view, NULL) == 0)
		tracker_forget_before(capture->tracker, capture_view_measure(&view));
}

static void describe_machine(struct capture *capture)
{
	uname(&capture->machine);
	capture->run_id = random_id();
	read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id", capture->boot_id,
		  sizeof(capture->boot_id));
	struct ring_identity *identity = &capture->state_identity;
	*identity = (struct ring_identity){.ring_id = (random_id() | 1) << RECORDING_SHIFT,
					   .stream = STREAM_STATE};
	boot_id_parse(capture->boot_id, identity->boot_id);

	const struct scope_request *scope = &capture->config->scope;
	AUTO(fclose)
	FILE *text = fmemopen(capture->scope_text, sizeof(capture->scope_text) - 1, "w");
	for (size_t i = 0; text && i < scope->pid_count; i++)
		fprintf(text, i ? ",%u" : "pid %u", scope->pids[i]);
	if (text && scope->cgroup)
		fprintf(text, "%scgroup %s", scope->pid_count ? " and " : "", scope->cgroup);
	if (text && scope->container)
		fprintf(text, "%scontainer %s", scope->pid_count || scope->cgroup ? " and " : "",
			scope->container);
	if (text && !scope->pid_count && !scope_can_be_joined(scope))
		fputs("all", text);
}

static bool list_all_rings(const void *capture, ring_views *views)
{
	return capture_rings(capture, RINGS_FILLED_AT_ONCE, views, NULL);
}

/* `layout` is NULL if the kernel cannot be recorded. */
static int open_sources(struct capture *capture, const struct kernel_layout *layout,
			struct error *err)
{
	capture->setup = (struct source_setup){
		.config = capture->config,
		.plan = &capture->plan,
		.budget = &capture->budget,
		.loop = capture->loop,
		.cpus = &capture->cpus,
		.layout = layout,
		.scope = capture->scope,
		.tracker = capture->tracker,
		.identity = capture->state_identity,
		.pins = capture->pins,
		.breakpoints = &capture->breakpoints,
		.boot = &capture->boot,
		.programs = capture->setup.programs,
		.notice = capture_notice,
		.all_rings = list_all_rings,
		.context = capture,
	};
	int r = 0;
	for (size_t i = 0; r == 0 && i < SOURCE_COUNT; i++) {
		const struct source_type *type = capture->sources[i].type;
		if (layout ? type->needs_btf && !layout->btf : !type->works_without_kernel)
			continue;
		r = type->open(&capture->setup, &capture->sources[i].state, err);
		if (r == 0 || type->is_required || r == -ENOMEM || r == -E2BIG ||
		    is_descriptor_shortage(r))
			continue;
		capture_notice(capture, type->features, formatted("no %s", type->events).text, err);
		r = 0;
	}
	capture->setup.layout = NULL;
	return r;
}

static int start_kernel_side(struct capture *capture, struct error *err)
{
	const struct budget *budget = &capture->budget;
	const struct capture_config *config = capture->config;
	tracing_sweep();
	if (kernel_symbols_check(err) < 0)
		capture_notice(capture, FEATURE_KERNEL_SYMBOLS, "no names for kernel frames", err);
	else
		symbol_cache_init(&capture->symbols, capture->loop, &capture->facts);
	AUTO_VALUE(kernel_layout_clear) struct kernel_layout layout;
	int r = kernel_layout_learn(&layout, err);
	if (has_own_pid_namespace() && !own_pid_namespace.level) {
		capture_notice(capture, FEATURE_ALL, "no kernel events in this pid namespace", err);
		return open_sources(capture, NULL, err);
	}
	if (!layout.btf)
		capture_notice(capture, scheduler_source.features, "no scheduler events", err);
	else if (r < 0)
		capture_notice(capture, FEATURE_WAKE_CONTEXT,
			       "wake-ups will not say whether an interrupt did them", err);
	r = scope_new(&config->scope, layout.btf, capture->pins, &capture->scope, err);
	if (r < 0) {
		capture_notice(capture, FEATURE_ALL, "no kernel events", err);
		return capture->plan.traced.count ? r : open_sources(capture, NULL, err);
	}
	bool has_stacks = false;
	vec_each(traced, &capture->plan.traced)
		has_stacks |= traced->with_stack;
	/* Names first, so that the very first event has one. */
	if (tracker_follow_tasks(capture->tracker, &capture->cpus, capture->scope,
				 budget->pages_per_cpu[STREAM_SAMPLES] ||
					 budget->wait_stack_pages || has_stacks,
				 err) < 0)
		capture_notice(capture, FEATURE_TASKS, "no task names or mappings", err);
	if (scope_lacks_container(capture->scope))
		capture_notice(
			capture, FEATURE_CONTAINER, "nothing is in the scope of --container yet",
			layout.irq.hardirq_mask
				? &(struct error){"no running container, pod or unit has that name"}
				: &(struct error){
					  "cgroups cannot be followed where the kernel's memory cannot be read, as under lockdown"});
	return open_sources(capture, &layout, err);
}

int capture_start(const struct capture_config *config, const struct capture_setup *setup,
		  struct capture **ret, struct error *err)
{
	struct loop *loop = setup->loop;
	AUTO(capture_free) struct capture *capture = calloc(1, sizeof(*capture));
	if (!capture)
		return fail_memory(err);
	capture->config = config;
	capture->loop = loop;
	capture->setup.programs = setup->programs;
	capture->uevent_fd = open("/sys/kernel/uevent_seqnum", O_RDONLY | O_CLOEXEC);
	capture->cpus_checked_ns = monotonic_ns();
	namespaces_join_host();
	describe_machine(capture);
	struct error denial;
	capture->access = kernel_access_check(&denial);
	bool allowed = capture->access == 0;
	int r = allowed ? descriptors_require(PROBING_DESCRIPTORS, err) : 0;
	if (r == 0)
		r = capture_plan_make(capture, allowed ? NULL : &denial, err);
	if (r == 0)
		r = capture_open_pins(capture, allowed ? setup->pins_dir : NULL, err);
	if (r < 0)
		return r;
	struct tracker_setup tracker = {.loop = loop,
					.memory_bytes = allowed ? capture->budget.state_bytes
								: STATE_MEMORY_MIN_BYTES,
					.identity = capture->state_identity,
					.has_bpf = allowed,
					.pins = capture->pins};
	r = tracker_new(&tracker, &capture->tracker, err);
	if (r == 0 && !allowed)
		capture_notice(capture, FEATURE_ALL, "no kernel events", &denial);
	if (r == 0)
		r = allowed ? start_kernel_side(capture, err) : open_sources(capture, NULL, err);
	/* Reading the kernel's BTF took megabytes, which a worker would keep. */
	malloc_trim(0);
	each_source(source, capture, start)
		if (r == 0)
			r = source->type->start(source->state, &capture->setup, err);
	if (r == 0)
		r = loop_every(loop, TICK_NS, on_tick, capture, err);
	if (r == 0)
		r = loop_every(loop, SLOW_TICK_NS, on_slow_tick, capture, err);
	if (r < 0)
		return r;
	if (!capture->started_ns)
		capture->started_ns = monotonic_ns();
	capture->profiles_since_ns = capture->started_ns;
	capture_publish_facts(capture);
	*ret = TAKE(capture);
	return 0;
}

void capture_free(struct capture *capture)
{
	if (!capture)
		return;
	loop_cancel(capture->loop, capture);
	for (size_t i = SOURCE_COUNT; i--;)
		if (capture->sources[i].state && capture->sources[i].type->close)
			capture->sources[i].type->close(capture->sources[i].state);
	breakpoints_clear(&capture->breakpoints, -1);
	symbol_cache_clear(&capture->symbols);
	tracker_free(capture->tracker);
	scope_free(capture->scope);
	fact_store_clear(&capture->facts);
	pins_free(capture->pins);
	capture_plan_clear(capture);
	close_fd(&capture->uevent_fd);
	free(capture);
}

const char *capture_rule_notice(const struct capture *capture, size_t *position)
{
	while (*position < capture->notice_count) {
		const struct notice *notice = &capture->notices[(*position)++];
		if (notice->features & FEATURE_RULES)
			return notice->text.message;
	}
	return NULL;
}

void capture_apply_rules(struct capture *capture)
{
	drop_notices(capture, FEATURE_RULES);
	each_source(source, capture, apply_rules)
		source->type->apply_rules(source->state, &capture->setup);
	capture_publish_facts(capture);
}

bool capture_can_go_on(const struct capture *capture)
{
	if (!capture->scope)
		return true;
	/* A CPU that comes online needs new perf events and BPF maps. */
	return perf_is_allowed() && kernel_access_check(NULL) == 0 &&
	       !pins_need_mounting(capture->pins);
}

void capture_reset_profiles(struct capture *capture)
{
	if (capture->setup.latency)
		profiles_reset(capture->setup.latency);
	capture->profiles_since_ns = monotonic_ns();
	capture_publish_facts(capture);
}

const struct source_setup *capture_sources(const struct capture *capture)
{
	return &capture->setup;
}

const struct boot_buffer *capture_boot(const struct capture *capture)
{
	return capture->boot.is_untaken ? &capture->boot : NULL;
}

uint64_t capture_ring_changes(const struct capture *capture)
{
	return capture->ring_changes;
}

bool capture_is_in_scope(const struct capture *capture, uint32_t pid)
{
	return !capture->scope || scope_has_process(capture->scope, pid);
}
