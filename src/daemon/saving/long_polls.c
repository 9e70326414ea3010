#include "long_polls.h"

#include "formatted.h"
#include "latency_programs.h"
#include "pairs.h"
#include "services.h"

#include <inttypes.h>

void long_polls_note(const struct findings *findings, struct bytes *result)
{
	vec_each(each, &findings->stalls) {
		const struct slow_request *request = &each->found.request;
		if (!each->is_like_long_poll)
			continue;
		pairs_add(result, "long_poll",
			  formatted("%" PRIu64 " %u %" PRIu64 " %" PRIu64, request->service_key,
				    request->facts.detail.wait_site, each->wait_returns[0],
				    each->wait_returns[1])
				  .text);
		if (each->found.is_trigger)
			pairs_add(result, "trigger_is_long_poll", "1");
	}
}

bool long_polls_learn(const struct recorder_parts *parts, const struct bytes *result)
{
	const struct latency *latency =
		parts->capture ? capture_sources(parts->capture)->latency : NULL;
	struct cursor pairs = cursor_over(result->data, result->size);
	bool has_learned = false;
	for (const char *text; latency && (text = pairs_next(&pairs, "long_poll"));) {
		char *rest;
		uint64_t key = strtoull(text, &rest, 10);
		struct idle_site site = {.hash = strtoull(rest, &rest, 10)};
		for (size_t i = 0; i < ARRAY_SIZE(site.returns); i++)
			site.returns[i] = strtoull(rest, &rest, 10);
		has_learned |= services_learn_idle_site(&latency->requests, key, site);
	}
	return has_learned && pairs_text(result, "trigger_is_long_poll");
}
