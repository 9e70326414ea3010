/* What a config comes to on this machine, before anything is started. */
#include "capture.h"
#include "capture_inside.h"

static const struct source_type *const source_types[SOURCE_COUNT] = {
#define SOURCE(name) &name##_source,
#include "source_rows.h"
};

static int plan_events(struct capture *capture, const struct error *denial, struct error *err)
{
	const struct capture_config *config = capture->config;
	vec_each(request, &config->events.all)
		if (!vec_push(&capture->requests.all, *request))
			return fail_memory(err);
	int r = config->takes_boot ? boot_buffer_find(&capture->boot, &capture->requests, err) : 0;
	if (r == 0)
		r = event_plan_make(&capture->requests, &config->probes, &capture->plan, err);
	if (r == 0 && denial && capture->plan.traced.count)
		return fail(err, -EPERM, "cannot record %s: %s", capture->plan.traced.items->name,
			    denial->message);
	if (r == 0 && config->takes_boot && !capture->plan.traced.count)
		return fail(
			err, -ENOENT,
			"--boot: the kernel's parameters name no event that it has; see `lookback boot`");
	if (r == 0 && config->takes_boot && !capture->boot.is_untaken)
		capture_notice(
			capture, 0, "no events from the boot",
			&(struct error){
				"its buffer has been taken over already, or resized; the same events are recorded from now on"});
	return r;
}

int capture_plan_make(struct capture *capture, const struct error *denial, struct error *err)
{
	const struct capture_config *config = capture->config;
	int r = scope_request_check(&config->scope, err);
	if (r == 0)
		r = plan_events(capture, denial, err);
	for (size_t i = 0; r == 0 && i < SOURCE_COUNT; i++) {
		capture->sources[i].type = source_types[i];
		r = source_types[i]->check ? source_types[i]->check(config, &capture->plan, err)
					   : 0;
	}
	if (r == 0)
		r = cpus_init(&capture->cpus, err);
	capture->budget = (struct budget){
		.config = config, .plan = &capture->plan, .cpu_count = capture->cpus.online};
	if (r == 0)
		r = budget_begin(&capture->budget, err);
	if (r < 0)
		return r;
	for (size_t i = 0; i < SOURCE_COUNT; i++)
		if (source_types[i]->take_memory)
			source_types[i]->take_memory(&capture->budget);
	budget_finish(&capture->budget);
	return 0;
}

void capture_plan_clear(struct capture *capture)
{
	boot_buffer_clear(&capture->boot);
	event_plan_clear(&capture->plan);
	vec_clear(&capture->requests.all);
	cpus_clear(&capture->cpus);
}

int capture_check(const struct capture_config *config, struct error *err)
{
	struct capture_config quiet = *config;
	quiet.notify = NULL;
	struct capture capture = {.config = &quiet};
	int r = capture_plan_make(&capture, NULL, err);
	capture_plan_clear(&capture);
	return r;
}
