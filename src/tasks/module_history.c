#include "module_history.h"

#include "bpf_shared.h"
#include "clocks.h"
#include "module_history.skel.h"
#include "skipped_runs.h"
#include "state_record.h"

/* Threads that load or unload a module at one time. */
#define CHANGES_MAX 64

/* A thread's latest load or unload. */
struct module_change {
	struct module_report module;
	uint64_t loaded_ns;
	VEC(struct module_report) functions; /* of a load, until it is known when they are freed */
};

struct module_history {
	struct module_history_bpf *bpf;
	struct ring_buffer *reports;
	struct bytes *records;
	uint64_t since_ns;
	struct module_change changes[CHANGES_MAX];
	VEC(struct module_report) loaded;
};

static void add_function(struct module_history *history, const struct module_change *change,
			 const struct module_report *function, uint64_t until_ns)
{
	state_record_append(history->records,
			    &(struct state_record){.type = STATE_PAST_SYMBOL,
						   .time_ns = change->loaded_ns,
						   .past_symbol = {.start = function->start,
								   .bytes = function->bytes,
								   .until_ns = until_ns},
						   .text = {function->name, change->module.name}});
}

/* Returns when the module was loaded, as far as that is known. */
static uint64_t note_change(struct module_history *history, const struct module_report *report)
{
	bool is_loaded = report->type == MODULE_LOADED;
	state_record_append(history->records, &(struct state_record){.type = STATE_MODULE,
								     .time_ns = report->time_ns,
								     .module = {is_loaded},
								     .text = {report->name}});
	uint64_t loaded_ns = history->since_ns;
	vec_each(known, &history->loaded) {
		if (strcmp(known->name, report->name) == 0) {
			loaded_ns = known->time_ns;
			*known = history->loaded.items[--history->loaded.count];
		}
	}
	if (is_loaded)
		(void)vec_push(&history->loaded, *report);
	return is_loaded ? report->time_ns : loaded_ns;
}

static int on_report(void *context, void *data, size_t size)
{
	(void)size;
	struct module_history *history = context;
	const struct module_report *report = data;
	struct module_change *change = history->changes;
	for (struct module_change *at = change;
	     at < history->changes + CHANGES_MAX && change->module.tid != report->tid; at++)
		if (at->module.tid == report->tid || at->module.time_ns < change->module.time_ns)
			change = at;

	if (report->type == MODULE_LOADED || report->type == MODULE_FREED) {
		vec_clear(&change->functions);
		*change = (struct module_change){.module = *report,
						 .loaded_ns = note_change(history, report)};
	} else if (change->module.tid != report->tid) {
		return 0;
	} else if (report->type == MODULE_INITIALISED) {
		vec_each(function, &change->functions)
			add_function(history, change, function, report->time_ns);
		vec_clear(&change->functions);
	} else if (change->module.type == MODULE_FREED) {
		add_function(history, change, report, change->module.time_ns);
	} else {
		(void)vec_push(&change->functions, *report);
	}
	return 0;
}

struct module_history *module_history_new(void)
{
	struct module_history *history = calloc(1, sizeof(*history));
	if (!history)
		return NULL;
	history->bpf = module_history_bpf__open_and_load();
	if (history->bpf && module_history_bpf__attach(history->bpf) == 0)
		history->reports = ring_buffer__new(bpf_map__fd(history->bpf->maps.lb_modules),
						    on_report, history, NULL);
	history->since_ns = monotonic_ns();
	if (history->reports)
		return history;
	module_history_free(history);
	return NULL;
}

void module_history_free(struct module_history *history)
{
	if (!history)
		return;
	ring_buffer__free(history->reports);
	module_history_bpf__destroy(history->bpf);
	for (size_t i = 0; i < CHANGES_MAX; i++)
		vec_clear(&history->changes[i].functions);
	vec_clear(&history->loaded);
	free(history);
}

void module_history_drain(struct module_history *history, struct bytes *records)
{
	if (!history)
		return;
	history->records = records;
	ring_buffer__consume(history->reports);
}

int module_history_fd(const struct module_history *history)
{
	return history ? ring_buffer__epoll_fd(history->reports) : -1;
}

void module_history_count_skipped(const struct module_history *history, struct summary *summary)
{
	if (history)
		skipped_runs_add(history->bpf->obj, NULL, summary);
}
