/* Made-up requests: which are one stall, and whose time each stage is. */
#include "made_up_history.h"

#include "attribution.h"

enum { READER = VICTIM, WORKER = HOLDER, UPSTREAM = CULPRIT };

/* Times are in milliseconds. A stage that is left out is empty. */
struct made_up {
	unsigned start, read, aside, resume, end;
	uint32_t tid, service;
	bool is_loop;
	struct request_detail detail;
};

static void add(struct history *history, struct made_up request)
{
	struct request_detail detail = request.detail;
	detail.read_ns = MS(request.read);
	detail.aside_ns = MS(request.aside ? request.aside : request.end);
	detail.resume_ns = MS(request.resume ? request.resume : request.end);
	detail.threshold_ns = MS(100);
	detail.reader_tid = detail.reader_tid ? detail.reader_tid : request.tid;
	struct event event = {.time_ns = MS(request.end), .tid = request.tid};
	event.occurrence =
		(struct occurrence){.kind = request.is_loop ? LATENCY_LOOP : LATENCY_REQUEST,
				    .duration_ns = MS(request.end - request.start),
				    .key = request.service,
				    .pid = PROCESS,
				    .tid = request.tid};
	event.type = EVENT_LATENCY + event.occurrence.kind;
	event.detail = cursor_over(&detail, sizeof(detail));
	assert_true(evidence_add(&history->evidence, &event));
}

#define ADD(history, ...) add(&(history), (struct made_up){__VA_ARGS__})

/* Returns the number of stalls. The first request is then the leader of the longest. */
static size_t group(struct history *history)
{
	slow_requests *all = &history->evidence.requests;
	slow_requests_group(all, MS(HISTORY_TO));
	size_t count = 0;
	vec_each(each, all)
		count += &all->items[each->leader] == each;
	return count;
}

/* The time that goes to causes of this name, in this thread. */
static uint64_t share_ms(struct history *history, const char *cause, uint32_t tid)
{
	AUTO_VALUE(attribution_clear) struct attribution result = {0};
	assert_true(
		attribute_request(&result, &history->evidence, history->evidence.requests.items));
	uint64_t ns = 0;
	vec_each(share, &result.shares)
		if (share->claim.cause && strcmp(share->claim.cause->name, cause) == 0 &&
		    result.shares.items[share->parent].claim.other_tid == tid)
			ns += share->ns;
	return ns / NS_PER_MS;
}

static void test_those_that_one_thread_held_up_are_one_stall_with_its_loop(void **state)
{
	HISTORY(history);
	ADD(history, .start = 200, .end = 601, .tid = READER, .service = 9, .is_loop = true);
	ADD(history, .start = 201, .read = 201, .end = 600, .tid = READER);
	for (unsigned i = 0; i < 50; i++)
		ADD(history, .start = 202 + 7 * i, .read = 600, .end = 601, .tid = READER,
		    .service = i % 2);
	assert_int_equal(group(&history), 1);
	const struct slow_request *leader = history.evidence.requests.items;
	assert_int_equal(leader->stall.kind, LATENCY_REQUEST);
	assert_int_equal(leader->stall.start_ns, MS(201));
	assert_int_equal(leader->victims, 50);
}

static void test_the_slow_one_is_no_victim_even_if_its_victims_took_longer(void **state)
{
	for (unsigned read_ms = 200; read_ms <= 400; read_ms += 200) {
		HISTORY(history);
		ADD(history, .start = read_ms, .read = read_ms, .end = 600, .tid = READER);
		for (unsigned i = 0; i < 3; i++)
			ADD(history, .start = 201 + i, .read = 601, .end = 610, .tid = READER);
		assert_int_equal(group(&history), 1);
		assert_int_equal(history.evidence.requests.items->victims, 3);
		assert_int_equal(request_was_queued(history.evidence.requests.items),
				 read_ms == 400);
	}
}

static void test_in_other_threads_only_those_that_end_with_it_are(void **state)
{
	HISTORY(history);
	ADD(history, .start = 200, .read = 200, .end = 600, .tid = READER);
	ADD(history, .start = 300, .read = 300, .end = 605, .tid = WORKER);
	ADD(history, .start = 250, .read = 250, .end = 450, .tid = BYSTANDER);
	ADD(history, .start = 310, .read = 310, .end = 600, .tid = UPSTREAM, .service = 1);
	ADD(history, .start = 320, .read = 320, .end = 600, .tid = READER,
	    .detail.flags = REQUEST_IS_HELD);
	assert_int_equal(group(&history), 4);
	assert_int_equal(history.evidence.requests.items->victims, 1);
}

static void test_an_open_record_gives_way_to_the_end_and_to_time(void **state)
{
	HISTORY(history);
	ADD(history, .start = 200, .end = 800, .tid = READER, .detail.outcome = REQUEST_OPEN);
	ADD(history, .start = 200, .end = 900, .tid = READER);
	ADD(history, .start = 110, .end = 300, .tid = WORKER, .detail.outcome = REQUEST_OPEN);
	assert_int_equal(group(&history), 1);
	assert_int_equal(history.evidence.requests.count, 1);
	assert_int_equal(history.evidence.requests.items->stall.duration_ns, MS(700));
}

static void test_each_stage_goes_to_the_thread_that_had_the_request(void **state)
{
	HISTORY(history);
	switch_at(&history, 150, 0, IDLE, TASK_STATE_RUNNING, READER);
	switch_at(&history, 150, 1, IDLE, TASK_STATE_RUNNING, WORKER);
	ADD(history, .start = 200, .read = 300, .aside = 310, .resume = 690, .end = 700,
	    .tid = READER, .detail.helper_tid = WORKER);
	history_finish(&history);
	group(&history);
	assert_int_equal(share_ms(&history, "running", READER), 120);
	assert_int_equal(share_ms(&history, "running", WORKER), 380);
}

static void check_upstream(struct request_detail there, const char *cause, uint32_t tid)
{
	HISTORY(history);
	switch_at(&history, 150, 1, IDLE, TASK_STATE_RUNNING, UPSTREAM);
	ADD(history, .start = 200, .read = 200, .aside = 201, .resume = 601, .end = 602,
	    .tid = READER,
	    .detail = {.upstream = {.family = FAMILY_IPV4, .port = 80}, .upstream_connection = 7});
	bool is_held = there.flags & REQUEST_IS_HELD;
	ADD(history, .start = 201, .read = 201, .aside = is_held ? 201 : 0, .end = 601,
	    .tid = UPSTREAM, .service = 1, .detail = there);
	history_finish(&history);
	assert_int_equal(group(&history), 2);
	assert_int_equal(share_ms(&history, cause, tid), 400);
}

static void test_a_call_is_followed_only_into_its_own_request(void **state)
{
	check_upstream((struct request_detail){.connection = 7}, "running", UPSTREAM);
	check_upstream((struct request_detail){.connection = 8}, "network", READER);
	check_upstream((struct request_detail){.connection = 7, .flags = REQUEST_IS_HELD}, "idle",
		       READER);
}

static void test_addresses_are_written_as_people_write_them(void **state)
{
	struct endpoint mapped = {.family = FAMILY_IPV6, .port = 80};
	memcpy(mapped.address, "\0\0\0\0\0\0\0\0\0\0\xff\xff\x0a\0\0\x07", 16);
	assert_string_equal(endpoint_text(&mapped).text, "10.0.0.7:80");
	mapped.address[0] = 0x80fe;
	assert_string_equal(endpoint_text(&mapped).text, "[fe80::ffff:a00:7]:80");
	assert_string_equal(endpoint_text(&(struct endpoint){0}).text, "");
}

static void test_the_last_of_hundreds_of_stalls_still_has_its_victim(void **state)
{
	HISTORY(history);
	for (unsigned at = 100; at < 1000; at += 3) {
		ADD(history, .start = at, .read = at, .end = at + 2, .tid = READER);
		ADD(history, .start = at + 1, .read = at + 2, .end = at + 2, .tid = READER);
	}
	assert_int_equal(group(&history), 300);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_last_of_hundreds_of_stalls_still_has_its_victim),
		cmocka_unit_test(test_those_that_one_thread_held_up_are_one_stall_with_its_loop),
		cmocka_unit_test(test_the_slow_one_is_no_victim_even_if_its_victims_took_longer),
		cmocka_unit_test(test_in_other_threads_only_those_that_end_with_it_are),
		cmocka_unit_test(test_an_open_record_gives_way_to_the_end_and_to_time),
		cmocka_unit_test(test_each_stage_goes_to_the_thread_that_had_the_request),
		cmocka_unit_test(test_a_call_is_followed_only_into_its_own_request),
		cmocka_unit_test(test_addresses_are_written_as_people_write_them),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
