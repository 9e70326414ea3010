#include "request_output.h"

#include "console.h"
#include "units.h"

#define STAGE_COUNT 4

static const struct {
	const char *words, *key;
} stages[STAGE_COUNT] = {
	{"waiting to be accepted", "accept_ns"},
	{"waiting to be read", "read_ns"},
	{"being worked on", "work_ns"},
	{"being answered", "answer_ns"},
};

static uint64_t stage_ns(const struct slow_request *request, size_t stage)
{
	const struct request_detail *detail = &request->facts.detail;
	struct interval time = stall_time(&request->stall);
	uint64_t bounds[STAGE_COUNT + 1] = {time.start_ns, detail->accept_ns, detail->read_ns,
					    detail->resume_ns, time.end_ns};
	return bounds[stage + 1] - bounds[stage];
}

struct error request_stages_text(const struct slow_request *request)
{
	struct error text = {""};
	for (size_t stage = 0; stage < STAGE_COUNT; stage++)
		if (stage_ns(request, stage))
			error_set(&text, "%s%s%s %s", text.message, *text.message ? ", " : "",
				  stages[stage].words,
				  duration_text(stage_ns(request, stage)).text);
	return text;
}

void show_request_rows(const struct slow_request *request)
{
	if (request->stall.kind != LATENCY_REQUEST)
		return;
	struct endpoint_text peer = endpoint_text(&request->facts.detail.peer);
	if (*peer.text)
		row("  Client", "%s", peer.text);
	row("  Stages", "%s", request_stages_text(request).message);
}

void json_request(struct json *json, const struct slow_request *request)
{
	static const struct slow_request none;
	const struct slow_request *own = request ? request : &none;
	const struct request_detail *detail = &own->facts.detail;
	struct endpoint_text peer = endpoint_text(&detail->peer);
	json_number_if(json, "port", detail->port, detail->port);
	json_text(json, "socket", own->facts.path);
	json_text(json, "peer", peer.text);
	json_number_if(json, "usual_ns", detail->usual_ns, detail->usual_ns);
	json_number_if(json, "victims", request, own->victims);
	if (own->stall.kind != LATENCY_REQUEST) {
		json_null(json, "request");
		return;
	}
	json_open(json, "request", "{");
	json_string(json, "outcome", request_outcome_name(detail->outcome));
	json_bool(json, "overlaps", detail->flags & REQUEST_OVERLAPS);
	json_text(json, "upstream", own->upstream.text);
	for (size_t stage = 0; stage < STAGE_COUNT; stage++)
		json_number(json, stages[stage].key, stage_ns(own, stage));
	json_close(json, "}");
}
