#include "latency_programs.h"

#include "formatted.h"
#include "latency_rules.h"
#include "scheduler.skel.h"
#include "units.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/sysinfo.h>

#define SLOTS_MIN 16384
#define SLOTS_MAX 262144
#define SLOTS_PER_CPU 1024
#define TICK_MAX_NS (10 * NS_PER_MS)
#define TICK_MIN_NS NS_PER_MS

/* A program belongs to a kind if its name begins with "lb_", the kind's name and "_". Else 0. */
static unsigned kind_bit_of(const struct bpf_program *program)
{
	each_profiled_kind(kind) {
		struct formatted prefix = formatted("lb_%s_", kind_facts(kind)->name);
		if (strncmp(bpf_program__name(program), prefix.text, strlen(prefix.text)) == 0)
			return KIND_BIT(kind);
	}
	return 0;
}

/*
 * Leaves out the programs of other kinds, and those that lack their tracepoint. Returns the kinds
 * that can be measured: those with a program left, and those that need none of their own.
 */
static unsigned choose_programs(struct bpf_object *object, const struct kernel_layout *layout,
				unsigned kinds)
{
	unsigned with_programs = 0, found = 0;
	struct bpf_program *program;
	bpf_object__for_each_program(program, object) {
		unsigned bit = kind_bit_of(program);
		if (!bit)
			continue;
		bool is_used = kinds & bit;
		if (is_used && bpf_program__expected_attach_type(program) == BPF_TRACE_RAW_TP)
			is_used = kernel_has_tracepoint(
				layout, strchr(bpf_program__section_name(program), '/') + 1);
		bpf_program__set_autoload(program, is_used);
		with_programs |= bit;
		found |= is_used ? bit : 0;
	}
	return found | (kinds & ~with_programs);
}

static uint32_t count_slots(const struct cpus *cpus)
{
	struct sysinfo system = {0};
	sysinfo(&system);
	uint32_t count = SLOTS_MIN;
	while (count < SLOTS_MAX &&
	       (count < 2U * system.procs || count < SLOTS_PER_CPU * cpus->online))
		count *= 2;
	return count;
}

static struct latency_settings choose_settings(const struct source_setup *setup,
					       struct bpf_object *object, unsigned kinds)
{
	const struct latency_config *config = &setup->config->latency;
	const struct kernel_layout *layout = setup->layout;
	struct scope_maps maps = scope_maps(setup->scope);
	unsigned traced = kinds;
	/* Every spinlock turns interrupts off, so measuring that exactly costs much. */
	if (!(config->kinds_asked & KIND_BIT(LATENCY_IRQOFF)))
		traced &= ~KIND_BIT(LATENCY_IRQOFF);
	if (!kernel_has_tracepoint(layout, "preempt_disable"))
		traced &= ~KIND_BIT(LATENCY_PREEMPTOFF);
	traced = choose_programs(object, layout, traced);
	bool can_read_kernel = layout->irq.hardirq_mask;
	bool has_late_ticks = can_read_kernel && (kinds & ~traced & KIND_BIT(LATENCY_IRQOFF));
	uint64_t tick_ns = slow_least(&config->rules, KIND_BIT(LATENCY_IRQOFF)) / 8;
	return (struct latency_settings){
		.irq = layout->irq,
		.task = layout->task,
		.kinds = traced | (has_late_ticks ? KIND_BIT(LATENCY_IRQOFF) : 0),
		.all = maps.pids_fd < 0 && maps.cgroup_fd < 0,
		.by_pid = maps.pids_fd >= 0,
		.by_cgroup = maps.cgroup_fd >= 0,
		.cpu_count = setup->cpus->possible,
		.page_bytes = (uint64_t)getpagesize(),
		.counter_type_id = layout->counter_type_id,
		.can_read_kernel = can_read_kernel,
		.takes_user_stacks =
			can_read_kernel && setup->budget->pages_per_cpu[STREAM_RAW_STACKS],
		.has_late_ticks = has_late_ticks,
		.is_virtual = is_virtual_machine(),
		.steal_from_queue = layout->steal_from_queue,
		.timers_from_queue = {layout->timers_from_queue[0], layout->timers_from_queue[1]},
		.tick_ns = has_late_ticks ? LESSER(GREATER(tick_ns, TICK_MIN_NS), TICK_MAX_NS)
					  : TICK_MAX_NS,
	};
}

static void choose_call_programs(struct scheduler_bpf *bpf, bool used)
{
	bpf_program__set_autoload(bpf->progs.lb_call, used);
	bpf_program__set_autoload(bpf->progs.lb_call_found, used);
	struct bpf_map *maps[] = {bpf->maps.lb_call_places, bpf->maps.lb_calls,
				  bpf->maps.lb_file_sites,  bpf->maps.lb_seen_sites,
				  bpf->maps.lb_go_unwound,  bpf->maps.lb_site_asks};
	for (size_t i = 0; i < ARRAY_SIZE(maps); i++)
		bpf_map__set_autocreate(maps[i], used);
}

int latency_prepare(struct latency *latency, struct scheduler_bpf *bpf,
		    const struct source_setup *setup, bool wanted, unsigned kinds)
{
	*latency =
		(struct latency){.config = &setup->config->latency,
				 .bpf = bpf,
				 .settings = choose_settings(setup, bpf->obj, wanted ? kinds : 0)};
	latency->settings.slot_mask = wanted ? count_slots(setup->cpus) - 1 : 0;
	AUTO_VALUE(shared_array_free) struct shared_array adopted = {0};
	if (wanted && shared_array_adopt(pins_get(setup->pins, bpf_map__name(bpf->maps.lb_slots)),
					 &adopted) == 0)
		latency->settings.slot_mask =
			(uint32_t)(adopted.bytes / sizeof(struct task_slot)) - 1;
	latency->settings.counter_type_id *= wanted;
	request_programs_choose(bpf, setup->layout, &latency->settings, setup->cpus->online,
				setup->budget->pages_per_cpu[STREAM_LATENCY]);
	bpf->rodata->settings = latency->settings;
	struct bpf_program *own[] = {bpf->progs.lb_tick,     bpf->progs.lb_seed_slots,
				     bpf->progs.lb_look_at,  bpf->progs.lb_find_wait_code,
				     bpf->progs.lb_crash,    bpf->progs.lb_migrate,
				     bpf->progs.lb_slot_exec};
	for (size_t i = 0; i < ARRAY_SIZE(own); i++)
		bpf_program__set_autoload(own[i], wanted);
	bool reads_kernel = wanted && latency->settings.can_read_kernel;
	bpf_program__set_autoload(bpf->progs.lb_name_new, reads_kernel);
	bpf_program__set_autoload(bpf->progs.lb_name_changed, reads_kernel);
	bpf_program__set_autoload(bpf->progs.lb_name_changed_spare, reads_kernel);
	bpf_program__set_autoload(bpf->progs.lb_find_awaited, reads_kernel);
	bpf_program__set_autoload(bpf->progs.lb_check_io,
				  latency->settings.can_read_kernel &&
					  (latency->settings.kinds & KIND_BIT(LATENCY_IO)));
	bpf_program__set_autoattach(bpf->progs.lb_seed_slots, false);
	bpf_program__set_autoattach(bpf->progs.lb_look_at, false);
	choose_call_programs(bpf, latency_if_timing(latency));
	bpf_map__set_max_entries(bpf->maps.lb_cpus, setup->cpus->possible);
	bpf_map__set_max_entries(bpf->maps.lb_slots, latency->settings.slot_mask + 1);
	bpf_map__set_max_entries(bpf->maps.lb_slot_marks,
				 latency->settings.slot_mask / MARKS_PER_WORD + 1);
	int pids_fd = scope_maps(setup->scope).pids_fd;
	int r = pids_fd < 0 ? 0 : bpf_map__reuse_fd(bpf->maps.lb_scope, pids_fd);
	return r < 0 ? r
		     : source_size_rings(setup, &latency->tables, bpf->obj, "tables", STREAM_TABLES,
					 wanted ? CPU_TABLE_PAGES : 0);
}

struct stall latency_stall(const struct latency *latency, const struct task_occurrence *who,
			   uint64_t end_ns)
{
	const struct occurrence *what = &who->what;
	struct stall stall = {.kind = what->kind,
			      .pid = what->pid,
			      .tid = what->tid,
			      .start_ns = end_ns - what->duration_ns,
			      .duration_ns = what->duration_ns,
			      .may_be_held = what->flags & OCCURRENCE_MAY_BE_HELD};
	if (what->kind == LATENCY_SPAN)
		snprintf(stall.name, sizeof(stall.name), "%s",
			 latency->config->spans.items[what->key % FUNCTION_SPANS_MAX].name);
	else if (what->kind == LATENCY_CRASH)
		snprintf(stall.name, sizeof(stall.name), "SIG%s", sigabbrev_np((int)what->key));
	else
		snprintf(stall.name, sizeof(stall.name), "%.*s", OCCURRENCE_NAME_BYTES - 1,
			 what->name);
	return stall;
}

uint64_t latency_threshold(const struct latency *latency, const struct task_occurrence *who)
{
	const struct latency_control *control = latency->control;
	struct slow_query query = {.kind = who->what.kind,
				   .name = who->what.name,
				   .thread = who->comm,
				   .process = who->process,
				   .address = who->what.key};
	for (;;) {
		/* This and the fence pair with latency_rules_apply(). */
		uint64_t version = __atomic_load_n(&control->rules_version, __ATOMIC_ACQUIRE);
		uint64_t threshold_ns = slow_threshold_of(&control->rule_sets[version % 2], &query);
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (__atomic_load_n(&control->rules_version, __ATOMIC_RELAXED) == version)
			return threshold_ns;
	}
}

static int on_breach(void *context, void *data, size_t size)
{
	const struct latency *latency = context;
	const struct breach *breach = data;
	if (size == sizeof(*breach) && latency->on_breach) {
		struct stall stall = latency_stall(latency, &breach->who, breach->end_ns);
		latency->on_breach(latency->context, &stall, &breach->who);
	}
	return 0;
}

/* Negative if the program is not in use. */
static int open_running(const struct bpf_program *program, const struct pins *pins)
{
	int fd = pins_get_program(pins, bpf_program__name(program));
	return fd >= 0 ? fd : fcntl(bpf_program__fd(program), F_DUPFD_CLOEXEC, 0);
}

int latency_map(struct latency *latency, const struct source_setup *setup)
{
	struct scheduler_bpf *bpf = latency->bpf;
	if (!latency->settings.slot_mask)
		return 0;
	int r = shared_array_map(bpf->maps.lb_cpus, &latency->cpus);
	if (r == 0)
		r = shared_array_map(bpf->maps.lb_slots, &latency->slots);
	if (r == 0)
		r = shared_array_map(bpf->maps.lb_slot_marks, &latency->slot_marks);
	if (r == 0)
		r = shared_array_map(bpf->maps.lb_io_slots, &latency->io_slots);
	if (r == 0 && (latency->settings.kinds & KIND_BIT(LATENCY_REQUEST)))
		r = request_tables_map(bpf, &latency->requests);
	if (r == 0)
		r = bpf_rings_map(&latency->tables, setup->cpus);
	if (r < 0)
		return r;
	latency->breaches =
		ring_buffer__new(bpf_map__fd(bpf->maps.lb_breaches), on_breach, latency, NULL);
	if (!latency->breaches)
		return negative_errno();
	r = ring_buffer__add(latency->breaches, bpf_map__fd(bpf->maps.lb_lock_breaches), on_breach,
			     latency);
	if (r < 0)
		return r;
	latency->control = &bpf->bss->control;
	latency->end_fds[END_LOCK] = open_running(bpf->progs.lb_lock_end, setup->pins);
	latency->end_fds[END_LOCK_SPARE] = open_running(bpf->progs.lb_lock_end_spare, setup->pins);
	latency->end_fds[END_IO] = open_running(bpf->progs.lb_io_complete, setup->pins);
	latency->control->epoch += !latency->control->epoch;
	for (uint32_t cpu = 0; cpu < latency->settings.cpu_count; cpu++) {
		struct cpu_latency *own = (struct cpu_latency *)latency->cpus.data + cpu;
		struct ring_identity identity = latency->tables.identity;
		identity.stream = STREAM_HISTOGRAMS;
		identity.writer = cpu;
		pages_label((struct page *)own, 1, &identity);
		own->header.committed_bytes = PAGE_DATA_BYTES;
		own->header.sequence = 1;
		/* No ticks ran between two daemons, so the first one must not count as late. */
		own->tick_ns = 0;
	}
	latency->control->recorder_pid = (uint32_t)getpid();
	latency->control->cgroup_id = scope_maps(setup->scope).cgroup_id;
	LIBBPF_OPTS(bpf_test_run_opts, run);
	/* Without the kernel's symbols, callers stay unknown. */
	bpf_prog_test_run_opts(bpf_program__fd(bpf->progs.lb_find_wait_code), &run);
	latency_rules_apply(latency->control, &latency->settings, setup);
	return 0;
}

static void seed_slots(const struct latency *latency)
{
	AUTO_CLOSE int link = bpf_link_create(bpf_program__fd(latency->bpf->progs.lb_seed_slots), 0,
					      BPF_TRACE_ITER, NULL);
	AUTO_CLOSE int threads = link < 0 ? -1 : bpf_iter_create(link);
	while (read(threads, &(char){0}, 1) < 0 && errno == EAGAIN)
		continue;
}

static void notice_missing_kinds(const struct latency *latency, const struct source_setup *setup)
{
	each_profiled_kind(kind) {
		if (!(latency->config->kinds_asked & ~latency->kinds_refused &
		      ~latency->settings.kinds & KIND_BIT(kind)))
			continue;
		struct error what, cause = {"the kernel lacks its tracepoints"};
		error_set(&what, "no %s profile or trigger", kind_facts(kind)->name);
		if (kind_facts(kind)->needs)
			error_set(&cause, "it takes %s", kind_facts(kind)->needs);
		setup->notice(setup->context, FEATURE_PROFILES, what.message, &cause);
	}
}

void latency_start(struct latency *latency, const struct source_setup *setup)
{
	struct error cause;
	if (!pins_are_adopted(setup->pins))
		seed_slots(latency);
	notice_missing_kinds(latency, setup);
	latency->ticks = (struct cpu_timers){
		.program = latency->bpf->progs.lb_tick,
		.event = perf_timer(latency->settings.tick_ns, latency->settings.has_late_ticks)};
	if ((latency->settings.has_late_ticks || latency->settings.takes_user_stacks) &&
	    cpu_timers_start(&latency->ticks, setup->cpus, &cause) < 0)
		setup->notice(setup->context, FEATURE_PROFILES,
			      "no irqoff profile, and no stacks of long runs", &cause);
}

void latency_clear(struct latency *latency)
{
	cpu_timers_clear(&latency->ticks);
	for (unsigned end = 0; latency->control && end < END_PROGRAM_COUNT; end++)
		close_fd(&latency->end_fds[end]);
	ring_buffer__free(TAKE(latency->breaches));
	bpf_rings_clear(&latency->tables);
	shared_array_free(&latency->cpus);
	shared_array_free(&latency->slots);
	shared_array_free(&latency->slot_marks);
	shared_array_free(&latency->io_slots);
	request_tables_clear(&latency->requests);
}

int latency_pythons_fd(const struct latency *latency)
{
	return bpf_map__fd(latency->bpf->maps.lb_pythons);
}

void latency_fds(const struct latency *latency, int fds[LATENCY_FDS])
{
	fds[0] = latency ? bpf_program__fd(latency->bpf->progs.lb_look_at) : -1;
	fds[1] = latency ? bpf_map__fd(latency->bpf->maps.lb_calls) : -1;
	fds[2] = latency ? bpf_program__fd(latency->bpf->progs.lb_check_io) : -1;
	fds[3] = latency ? bpf_program__fd(latency->bpf->progs.lb_request_look) : -1;
	fds[4] = latency ? bpf_program__fd(latency->bpf->progs.lb_find_awaited) : -1;
	fds[5] = latency ? latency_pythons_fd(latency) : -1;
	for (unsigned end = 0; end < END_PROGRAM_COUNT; end++)
		fds[6 + end] = latency ? latency->end_fds[end] : -1;
}

int latency_breach_fd(const struct latency *latency)
{
	return ring_buffer__epoll_fd(latency->breaches);
}

void latency_drain(struct latency *latency)
{
	ring_buffer__consume(latency->breaches);
}
