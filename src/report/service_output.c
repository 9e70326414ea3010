#include "service_output.h"

#include "console.h"
#include "profiles.h"
#include "units.h"

#define BAR_COLUMNS 40

void show_histogram(const uint64_t buckets[HISTOGRAM_BUCKETS])
{
	unsigned first = HISTOGRAM_BUCKETS, last = 0;
	uint64_t most = 0;
	for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
		first = buckets[bucket] ? LESSER(first, bucket) : first;
		last = buckets[bucket] ? bucket : last;
		most = GREATER(most, buckets[bucket]);
	}
	for (unsigned bucket = first; bucket <= last; bucket++) {
		uint64_t count = buckets[bucket];
		int columns =
			count ? 1 + (int)((BAR_COLUMNS - 1) * (double)count / (double)most) : 0;
		output_line(&results, "  from %8s %13s%s%.*s",
			    duration_text(bucket ? 1ULL << bucket : 0).text, count_text(count).text,
			    count ? "  " : "", columns, "########################################");
	}
}

void json_histogram(struct json *json, const uint64_t buckets[HISTOGRAM_BUCKETS])
{
	json_open(json, "histogram", "[");
	for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
		if (!buckets[bucket])
			continue;
		json_open(json, NULL, "{");
		json_number(json, "from_ns", bucket ? 1ULL << bucket : 0);
		json_number_if(json, "below_ns", bucket + 1 < HISTOGRAM_BUCKETS, 2ULL << bucket);
		json_number(json, "count", buckets[bucket]);
		json_close(json, "}");
	}
	json_close(json, "]");
}

static void show_service(const struct recorded_service *service)
{
	const struct service_facts *facts = &service->facts;
	struct error rest = {""};
	if (facts->threshold_ns)
		error_set(&rest, "; slow from %s", duration_text(facts->threshold_ns).text);
	if (facts->held)
		error_set(&rest, "%s; %s held back, as long polls are", rest.message,
			  count_text(facts->held).text);
	output_raw(&results, "\n");
	output_line(&results, "  %s: %s; half under %s, 99%% under %s%s",
		    service_text(service).message, count_text(buckets_count(facts->buckets)).text,
		    duration_text(buckets_quantile_ns(facts->buckets, 0.5)).text,
		    duration_text(buckets_quantile_ns(facts->buckets, 0.99)).text, rest.message);
	show_histogram(facts->buckets);
}

bool show_services_text(const struct state *state, enum latency_kind kind, uint64_t most)
{
	AUTO_VEC service_list services = {0};
	if (!profile_services(state, kind, &services))
		return false;
	for (size_t i = 0; i < LESSER(services.count, most); i++)
		show_service(&services.items[i]);
	return true;
}

bool json_services(struct json *json, const struct state *state, enum latency_kind kind,
		   uint64_t most)
{
	AUTO_VEC service_list services = {0};
	if (!profile_services(state, kind, &services))
		return false;
	json_open(json, "services", "[");
	for (size_t i = 0; i < LESSER(services.count, most); i++) {
		const struct recorded_service *service = &services.items[i];
		const struct service_facts *facts = &service->facts;
		json_open(json, NULL, "{");
		json_string(json, "key", service_text(service).message);
		json_string(json, "process", service->process);
		json_number_if(json, "port", facts->port, facts->port);
		json_text(json, "socket", service->path);
		json_text(json, "container", service->container);
		json_number(json, "count", buckets_count(facts->buckets));
		json_number(json, "total_ns", facts->total_ns);
		json_number(json, "held", facts->held);
		json_number_if(json, "usual_ns", facts->usual_ns, facts->usual_ns);
		json_number_if(json, "threshold_ns", facts->threshold_ns, facts->threshold_ns);
		json_histogram(json, facts->buckets);
		json_close(json, "}");
	}
	json_close(json, "]");
	return true;
}
