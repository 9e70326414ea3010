/* What lets a recording outlive its recorder: its pins and its facts. */
#include "capture.h"
#include "capture_inside.h"
#include "clocks.h"
#include "elf_file.h"
#include "pairs.h"
#include "profile_tables.h"
#include "seed.h"

#include <limits.h>
#include <sys/stat.h>

/* All that the maps depend on: the build, the settings, and what those come to on this machine. */
static uint64_t fingerprint(const struct capture *capture)
{
	const struct budget *budget = &capture->budget;
	const struct capture_config *config = capture->config;
	const struct latency_config *latency = &config->latency;
	AUTO_VALUE(elf_file_close) struct elf_file self = {0};
	struct file_identity build = {0};
	/* Not /proc/self/exe, which in the self-contained archive is the loader. */
	struct code_mapping mapping;
	char path[PATH_MAX];
	if (!seed_find_mapping((uint32_t)getpid(), (uintptr_t)fingerprint, &mapping, path,
			       sizeof(path)) ||
	    elf_file_open(path, &self) < 0 || !elf_build_id(&self, &build))
		return random_id();
	struct stat namespace = {0};
	stat("/proc/self/ns/pid", &namespace);
	uint64_t numbers[] = {config->settings_hash,
			      budget->state_bytes,
			      latency->kinds,
			      namespace.st_ino,
			      latency->kinds_asked & KIND_BIT(LATENCY_IRQOFF),
			      slow_least(&latency->rules, KIND_BIT(LATENCY_IRQOFF))};
	uint64_t hash = hash_bytes(hash_words(numbers, ARRAY_SIZE(numbers)), build.build_id,
				   sizeof(build.build_id));
	hash = hash_bytes(hash, budget->pages_per_cpu, sizeof(budget->pages_per_cpu));
	hash = hash_text(hash, capture->cpus.online_list);
	/* In any order: the kernel lists a boot's events in its own, until they are taken over. */
	uint64_t sum = hash;
	vec_each(traced, &capture->plan.traced)
		sum += hash_text(hash_text(hash, traced->name), traced->filter);
	return sum;
}

int capture_open_pins(struct capture *capture, const char *runtime_dir, struct error *err)
{
	int r = runtime_dir ? pins_open(runtime_dir, fingerprint(capture), &capture->pins, err) : 0;
	capture->facts.pins = capture->pins;
	fact_store_adopt(&capture->facts);
	const struct page *adopted = capture->facts.held[FACT_SUMMARY].data;
	if (adopted) {
		AUTO_VALUE(bytes_clear) struct bytes pairs = {0};
		fact_store_get(&capture->facts, FACT_SUMMARY, &pairs);
		struct summary summary = summary_decode(&pairs);
		capture->state_identity.ring_id = adopted->header.ring_id;
		capture->run_id = summary.run_id;
		capture->started_ns = summary.started_ns;
	}
	capture->facts.identity = capture->state_identity;
	return r;
}

struct summary capture_summary(const struct capture *capture)
{
	struct summary summary = {
		.hostname = capture->machine.nodename,
		.boot_id = capture->boot_id,
		.kernel = capture->machine.release,
		.machine = capture->machine.machine,
		.machine_page_bytes = (uint64_t)getpagesize(),
		.version = LOOKBACK_VERSION,
		.scope = capture->scope_text,
		.started_ns = capture->started_ns,
		.complete_from_ns = capture->started_ns,
		.rules = capture->config->latency.rules,
		.run_id = capture->run_id,
		.unprivileged = capture->access == -EPERM,
		.streamed = capture->plan.streamed,
		.sample_hz = capture->setup.sample_hz,
	};
	for (size_t i = 0; i < capture->notice_count; i++)
		summary_add_notice(&summary, capture->notices[i].text.message);
	return summary;
}

void capture_describe(const struct capture *capture, struct bytes *records)
{
	const struct latency *latency = capture->setup.latency;
	const struct latency_config *config = &capture->config->latency;
	profiles_describe(
		latency, config,
		GREATER(capture->profiles_since_ns, latency ? latency->control->reset_ns : 0),
		records);
	each_source(source, capture, describe)
		source->type->describe(source->state, records);
}

void capture_publish_facts(struct capture *capture)
{
	AUTO_VALUE(bytes_clear) struct bytes pairs = {0};
	AUTO_VALUE(bytes_clear) struct bytes records = {0};
	struct summary summary = capture_summary(capture);
	const struct latency *latency = capture->setup.latency;
	/* To put recordings in order. */
	summary.end_wall_ns = clock_ns(CLOCK_REALTIME);
	summary_encode(&summary, &pairs);
	pairs_add_number(&pairs, FACT_EPOCH_KEY, latency ? latency->control->epoch : 0);
	pairs_add_number(&pairs, FACT_TRACED_KEY, event_plan_records(&capture->plan));
	capture_describe(capture, &records);
	if (pairs.failed || records.failed)
		return;
	fact_store_put(&capture->facts, FACT_RECORDS, records.data, records.size, 1);
	fact_store_put(&capture->facts, FACT_SUMMARY, pairs.data, pairs.size, 1);
}

void capture_put_fact(struct capture *capture, enum fact_kind kind, const void *data, size_t size,
		      size_t item_bytes)
{
	fact_store_put(&capture->facts, kind, data, size, item_bytes);
}

const struct fact_store *capture_facts(const struct capture *capture)
{
	return &capture->facts;
}
