#include "latency_rules.h"

#include "formatted.h"
#include "kernel_symbols.h"
#include "units.h"

#define SLEEP_FLOOR_NS (10 * NS_PER_MS)
#define SLEEP_FLOOR_MIN_NS NS_PER_MS
/* A timer is often this late for no reason worth knowing. */
#define LATE_TICK_FLOOR_NS NS_PER_MS
#define BREACH_INTERVAL_MAX_NS (100 * NS_PER_MS)
#define BREACH_INTERVAL_MIN_NS NS_PER_MS
/* A long run's stack is copied this often, unless a threshold calls for more. */
#define RUN_STACK_INTERVAL_NS (40 * NS_PER_MS)

static void warn_of_device(const char *name, const struct source_setup *setup)
{
	struct error cause = {"no whole disk with a request queue has that name; see `lsblk -d`"};
	if (access(formatted("/sys/block/%s/mq", name).text, F_OK) < 0)
		setup->notice(setup->context, FEATURE_RULES,
			      formatted("no trigger for io:%s so far", name).text, &cause);
}

/* BPF programs know a function by its addresses. */
static struct slow_rule with_addresses(struct slow_rule rule, struct bytes *symbols)
{
	uint64_t start, end;
	if (*rule.name && kind_is(rule.kind, KIND_NAMES_FUNCTION) &&
	    (symbols->size || kernel_symbols_read(symbols, NULL) == 0) && !symbols->failed &&
	    kernel_symbols_find_name(symbols->data, rule.name, &start, &end)) {
		rule.function_start = start;
		rule.function_end = end;
	}
	return rule;
}

static void set_floors(struct latency_control *control, const struct latency_settings *settings,
		       const struct slow_rules *rules)
{
	each_profiled_kind(kind) {
		uint64_t least_ns = control->least_ns[kind] = slow_least(rules, KIND_BIT(kind));
		bool by_ticks = kind == LATENCY_IRQOFF && settings->has_late_ticks;
		control->table_floor_ns[kind] =
			LESSER(by_ticks ? LATE_TICK_FLOOR_NS
					: kind_facts(kind)->table_floor_us * NS_PER_US,
			       least_ns);
		/* A service's occurrence is not even looked at below this floor. */
		control->ring_floor_ns[kind] =
			LESSER(kind_facts(kind)->ring_floor_us * NS_PER_US,
			       kind_is(kind, KIND_HAS_SERVICES) ? least_ns : NEVER_NS);
	}
	/* A stall of the least length must still leave a few pieces of evidence. */
	uint64_t piece_ns = slow_least(rules, ~0U) / 4;
	control->sleep_floor_ns = GREATER(LESSER(piece_ns, SLEEP_FLOOR_NS), SLEEP_FLOOR_MIN_NS);
	control->ring_floor_ns[LATENCY_BLOCKED] = control->sleep_floor_ns;
	control->run_stack_stride =
		(uint32_t)(GREATER(LESSER(piece_ns, RUN_STACK_INTERVAL_NS), SLEEP_FLOOR_NS) /
			   settings->tick_ns);
}

void latency_rules_apply(struct latency_control *control, const struct latency_settings *settings,
			 const struct source_setup *setup)
{
	const struct latency_config *config = &setup->config->latency;
	const struct slow_rules *rules = &config->rules;
	set_floors(control, settings, rules);
	control->on_crash = config->on_crash;
	control->breach_interval_ns = GREATER(LESSER(config->cooldown_ns, BREACH_INTERVAL_MAX_NS),
					      BREACH_INTERVAL_MIN_NS);
	for (size_t i = 0; i < FUNCTION_SPANS_MAX; i++)
		control->span_ns[i] =
			slow_threshold(rules, LATENCY_SPAN, config->spans.items[i].name);
	for (const struct slow_rule *rule = rules->items; rule < rules->items + rules->count;
	     rule++)
		if (rule->kind == LATENCY_IO && *rule->name)
			warn_of_device(rule->name, setup);
	AUTO_VALUE(bytes_clear) struct bytes symbols = {0};
	uint64_t version = control->rules_version + 1;
	struct slow_rules *unused = &control->rule_sets[version % 2];
	/* Whoever still reads that set, and sees a store below, also sees the last version's. */
	__atomic_thread_fence(__ATOMIC_RELEASE);
	uint32_t count = 0;
	for (int named = 1; named >= 0; named--)
		for (const struct slow_rule *rule = rules->items;
		     rule < rules->items + rules->count; rule++)
			if (rule->kind != LATENCY_SPAN && (*rule->name != '\0') == named)
				unused->items[count++] = with_addresses(*rule, &symbols);
	unused->count = count;
	/* Pairs with the loads of the version in report_is_slow() and latency_threshold(). */
	__atomic_store_n(&control->rules_version, version, __ATOMIC_RELEASE);
}
