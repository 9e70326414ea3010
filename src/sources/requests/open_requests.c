#include "open_requests.h"

#include "clocks.h"
#include "scheduler.skel.h"
#include "services.h"

#include <bpf/bpf.h>

/* Each look is a system call. The next visit begins where this limit has ended the last. */
#define LOOKS_MAX 256

struct visit {
	uint64_t least_ns, now_ns, next_ns;
	bool takes_all; /* also those whose next_look_ns has not come */
	size_t most;
	open_request_visitor visit;
	void *context;
};

static bool is_due(struct visit *visit, uint64_t since_ns, uint64_t next_look_ns)
{
	if (!since_ns || next_look_ns == NEVER_NS)
		return false;
	uint64_t due_ns = GREATER(since_ns + visit->least_ns, visit->takes_all ? 0 : next_look_ns);
	visit->next_ns = LESSER(visit->next_ns, due_ns);
	return due_ns <= visit->now_ns && visit->most;
}

static void offer(struct visit *visit, enum latency_kind kind, uint32_t index, uint64_t since_ns)
{
	visit->most--;
	visit->visit(visit->context,
		     (struct task_occurrence){.what.kind = kind, .table_index = index}, since_ns);
}

static void visit_requests(const struct latency *latency, struct visit *visit)
{
	static uint32_t next;
	const volatile struct open_request *all = latency->requests.open.data;
	/* It is cleared first, so that a request that opens during the scan sets it again. */
	__u32 *has_many = &latency->control->has_many_open_requests;
	uint32_t count = __atomic_exchange_n(has_many, 0, __ATOMIC_SEQ_CST) ? OPEN_REQUESTS_MAX
									    : OPEN_REQUESTS_FIRST;
	for (uint32_t done = 0, first = next; done < count; done++) {
		uint32_t index = (first + done) % count;
		uint64_t since_ns = all[index].request.since_ns;
		if (since_ns && index >= OPEN_REQUESTS_FIRST && !*has_many)
			__atomic_store_n(has_many, 1, __ATOMIC_RELAXED);
		if (is_due(visit, since_ns, all[index].next_look_ns)) {
			offer(visit, LATENCY_REQUEST, index, since_ns);
			next = index + 1;
		}
	}
}

static void visit_loops(const struct latency *latency, struct visit *visit)
{
	const volatile struct server_thread *all = latency->requests.threads.data;
	for (uint32_t index = 0; index < SERVER_THREADS_MAX && visit->most; index++) {
		if (!latency->control->has_loops[index / 64]) {
			index += 63;
			continue;
		}
		uint64_t since_ns = all[index].progress_ns;
		if (all[index].is_loop && is_due(visit, since_ns, 0))
			offer(visit, LATENCY_LOOP, index, since_ns);
	}
}

static uint64_t visit_kind(const struct latency *latency, enum latency_kind kind,
			   struct visit visit)
{
	visit.now_ns = monotonic_ns();
	visit.next_ns = NEVER_NS;
	if (latency->settings.kinds & KIND_BIT(kind))
		(kind == LATENCY_LOOP ? visit_loops : visit_requests)(latency, &visit);
	return visit.next_ns;
}

uint64_t open_requests_visit(const struct latency *latency, enum latency_kind kind,
			     uint64_t least_ns, open_request_visitor visit, void *context)
{
	return visit_kind(latency, kind,
			  (struct visit){.least_ns = least_ns,
					 .most = LOOKS_MAX,
					 .visit = visit,
					 .context = context});
}

static struct request_look look_at(const struct latency *latency, const struct task_occurrence *who,
				   uint64_t since_ns, bool writes_record)
{
	struct request_look look = {.since_ns = since_ns,
				    .kind = who->what.kind,
				    .index = who->table_index,
				    .writes_record = writes_record,
				    .threshold_ns = NEVER_NS};
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &look, .ctx_size_in = sizeof(look));
	bpf_prog_test_run_opts(bpf_program__fd(latency->bpf->progs.lb_request_look), &run);
	return look;
}

uint64_t open_request_confirm(const struct latency *latency, struct task_occurrence *who,
			      uint64_t since_ns)
{
	struct request_look look = look_at(latency, who, since_ns, false);
	const struct service *service =
		look.threshold_ns == NEVER_NS
			? NULL
			: service_entry(&latency->requests,
					(look.service_number - 1) % SERVICES_MAX);
	if (!service)
		return UINT64_MAX;
	who->what.pid = look.pid;
	who->what.tid = look.tid;
	who->what.flags = look.may_be_held ? OCCURRENCE_MAY_BE_HELD : 0;
	who->uid = look.uid;
	memcpy(who->what.name, service->process, COMM_BYTES);
	memcpy(who->comm, service->process, COMM_BYTES);
	return look.threshold_ns;
}

static void record(void *latency, struct task_occurrence who, uint64_t since_ns)
{
	look_at(latency, &who, since_ns, true);
}

void open_requests_record(const struct latency *latency)
{
	each_profiled_kind(kind)
		if (kind_is(kind, KIND_HAS_SERVICES))
			visit_kind(latency, kind,
				   (struct visit){.least_ns = latency->control->ring_floor_ns[kind],
						  .takes_all = true,
						  .most = 4 * LOOKS_MAX,
						  .visit = record,
						  .context = (void *)latency});
}
