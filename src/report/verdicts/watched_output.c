#include "watched_output.h"

#include "profiles.h"
#include "reports.h"

#define SERVICES_SHOWN 10

static void show_services(const struct state *state)
{
	AUTO_VEC service_list services = {0};
	if (!state_profile(state, LATENCY_REQUEST) ||
	    !profile_services(state, LATENCY_REQUEST, &services))
		return;
	if (!services.count)
		row("Services", "none has answered a request on TCP or a Unix socket");
	for (size_t i = 0; i < LESSER(services.count, SERVICES_SHOWN); i++) {
		const struct service_facts *facts = &services.items[i].facts;
		row(i ? "" : "Services", "%s: %s, 99%% under %s; %s%s",
		    service_text(&services.items[i]).message,
		    counted_text(buckets_count(facts->buckets), "request").text,
		    duration_text(buckets_quantile_ns(facts->buckets, 0.99)).text,
		    facts->threshold_ns ? "slow from " : "no rule covers it",
		    facts->threshold_ns ? duration_text(facts->threshold_ns).text : "");
	}
	if (services.count > SERVICES_SHOWN)
		row("", "and %zu more, which `lookback top --kind request` lists",
		    services.count - SERVICES_SHOWN);
}

static void show_kinds(const char *label, unsigned kinds)
{
	struct error text = {""};
	each_profiled_kind(kind)
		if (kinds & KIND_BIT(kind))
			error_set(&text, "%s%s%s", text.message, *text.message ? ", " : "",
				  kind_facts(kind)->name);
	if (*text.message)
		row(label, "%s", text.message);
}

void show_watched(const struct summary *summary, const struct state *state)
{
	unsigned measured = 0, ruled = 0;
	each_profiled_kind(kind) {
		measured |= state_profile(state, kind) ? KIND_BIT(kind) : 0;
		ruled |= slow_least(&summary->rules, KIND_BIT(kind)) == UINT64_MAX ? 0
										   : KIND_BIT(kind);
	}
	output_raw(&results, "\n");
	row("Scope", "%s", or_unknown(summary->scope));
	row_of_rules(&summary->rules);
	show_services(state);
	show_kinds("No rule", measured & ~ruled);
	show_kinds("Untimed", ~measured);
	row("Unseen", "requests over UDP, and delays after a reply's first byte");
}
