/* Divides a slow request's time into stages, and judges whether the server held its reply back. */
#pragma once

#include "server_activity.bpf.h"

static __always_inline __u64 between(__u64 least, __u64 value, __u64 most)
{
	return value > most ? most : value < least ? least : value;
}

static __always_inline int was_read(const struct request *request)
{
	return request->read_ns >= request->since_ns;
}

/* When the thread that read it was no longer working on it, or UINT64_MAX. */
SUBPROGRAM __u64 request_set_aside_ns(const struct request *request,
				      const struct open_request *open, __u32 last_tid)
{
	if (!measures(LATENCY_REQUEST) || !request)
		return NEVER_NS;
	__u64 aside_ns = open ? open->aside_ns : request->read_ns;
	const struct task_slot *slot = slot_of(request->tid, 0);
	if (!slot)
		return aside_ns ? aside_ns : request->read_ns;
	if (last_tid != request->tid)
		return aside_ns			     ? aside_ns
		       : slot->state > SLOT_RUNNABLE ? slot->since_ns
						     : NEVER_NS;
	/* A loop may read many requests, work through them all, and only then answer. */
	const struct server_thread *reader = server_thread_of(request->tid, 0);
	return aside_ns && reader && reader->free_ns > request->read_ns ? aside_ns : NEVER_NS;
}

/* The report has the request's end, its outcome, and the thread that ended it. */
SUBPROGRAM int request_find_stages(const struct request *request, const struct open_request *open,
				   struct service_report *report)
{
	if (!measures(LATENCY_REQUEST) || !request || !report)
		return 0;
	struct request_detail *detail = &report->detail;
	__u64 since_ns = request->since_ns, end_ns = report->end_ns;
	detail->reader_tid = request->tid;
	detail->read_ns = was_read(request) ? between(since_ns, request->read_ns, end_ns) : end_ns;
	/* No event marks an accept. Unless a look found otherwise, the read came right after. */
	detail->accept_ns = since_ns;
	if (request->traits & REQUEST_FOUND_UNACCEPTED)
		detail->accept_ns =
			open && open->was_seen_accepted
				? between(since_ns, open->unaccepted_ns, detail->read_ns)
				: detail->read_ns;
	detail->aside_ns = between(detail->read_ns,
				   request_set_aside_ns(request, open, report->what.tid), end_ns);
	const struct server_thread *last = server_thread_of(report->what.tid, 0);
	detail->resume_ns = detail->outcome == REQUEST_ANSWERED && last && last->free_ns
				    ? between(detail->aside_ns, last->free_ns, end_ns)
				    : end_ns;
	return 0;
}

/* The thread to which it was handed, if that was at it for most of `ns` and gave it back. */
static __always_inline __u32 helper_of(const struct open_request *open,
				       const struct service_report *report, __u64 ns)
{
	__u64 resume_ns = report->detail.resume_ns;
	__u32 tid = open->helper_tid;
	const struct server_thread *helper = server_thread_of(tid, 0);
	/* At a reply, one that is still asleep elsewhere was woken for some other reason. */
	int goes_on =
		report->detail.outcome != REQUEST_ANSWERED && helper && request_of(helper) == open;
	__u64 until_ns = goes_on ? resume_ns : open->helper_until_ns;
	return until_ns >= open->helper_since_ns + ns / 2 && until_ns + ns / 4 >= resume_ns ? tid
											    : 0;
}

/* Returns whether anything accounts for the time in which it was set aside. */
SUBPROGRAM int request_find_work(const struct request *request, const struct open_request *open,
				 struct service_report *report, __u32 is_standstill)
{
	if (!measures(LATENCY_REQUEST) || !request || !report)
		return 0;
	struct request_detail *detail = &report->detail;
	__u64 from_ns = detail->aside_ns, to_ns = detail->resume_ns, ns = to_ns - from_ns;
	int was_aside = ns > report->what.duration_ns / 8;
	if (open && has_upstream(open) &&
	    open->calls_ns + (open->call_since_ns ? report->end_ns - open->call_since_ns : 0) >=
		    (was_aside ? ns : report->what.duration_ns) / 2) {
		detail->upstream = open->upstream;
		detail->upstream_connection = open->upstream_connection;
		return 1;
	}
	if (!was_aside)
		return 0;
	if (open && (detail->helper_tid = helper_of(open, report, ns)))
		return 1;
	const struct server_thread *last = server_thread_of(report->what.tid, 0);
	if (detail->outcome == REQUEST_ANSWERED && last && last->worker_tid &&
	    last->worker_since_ns <= from_ns + ns / 2) {
		detail->helper_tid = last->worker_tid;
		return 1;
	}
	const struct server_process *process = sharing_process(request->pid);
	if (!process)
		return 0;
	/*
	 * What has been computing since long before the request is not what held it up. Nor is what
	 * has ended while the request goes on waiting.
	 */
	if (process->busy_since_ns + ns > from_ns &&
	    (detail->outcome == REQUEST_ANSWERED ||
	     process->busy_until_ns + BUSY_GAP_NS >= to_ns) &&
	    between(from_ns, process->busy_until_ns, to_ns) >=
		    between(from_ns, process->busy_since_ns, to_ns) + ns / 2) {
		detail->helper_tid = process->busy_tid;
		detail->flags |= REQUEST_MOVED_FREELY;
		return 1;
	}
	/* Goroutines wait for their locks unseen, but a long poll does not silence a server. */
	return is_standstill != 0;
}

SUBPROGRAM int service_knows_site(__u32 number, __u32 site)
{
	const struct service *service = service_at(number);
	for (int i = 0; service && i < IDLE_SITES_MAX; i++)
		if (service->idle_sites[i].hash == site)
			return 1;
	return 0;
}

/* Returns whether it waited on a futex at a site that `explain` has found to be a long poll's. */
SUBPROGRAM int request_check_futex(const struct open_request *open, struct service_report *report)
{
	if (!measures(LATENCY_REQUEST) || !open || !report)
		return 0;
	struct request_detail *detail = &report->detail;
	__u64 ns = open->futex_ns;
	__u32 site = open->wait_site, tid = open->aside_ns ? open->helper_tid : open->request.tid;
	const struct server_thread *thread = server_thread_of(tid, 0);
	const struct task_slot *slot = slot_of(tid, 0);
	int is_answered = detail->outcome == REQUEST_ANSWERED, was_idle = open->was_woken_idly;
	/* If it seems to be waiting still when it answers, the kernel has not shown its wake-up. */
	if (thread && slot && thread->is_in_futex && request_of(thread) == open &&
	    slot->since_ns < report->end_ns &&
	    (!is_answered || service_knows_site(report->service_number, thread->wait_site))) {
		ns += report->end_ns - slot->since_ns;
		site = thread->wait_site;
		was_idle = 1;
	}
	if (ns < report->what.duration_ns / 2)
		return 0;
	detail->wait_site = site;
	detail->flags |= REQUEST_IN_FUTEX;
	if (is_answered && !was_idle)
		return 0;
	detail->flags |= is_answered ? REQUEST_WOKEN_IDLY : 0;
	return service_knows_site(report->service_number, site);
}

/* Completes a report that has the request's end, its outcome, and the thread that ended it. */
static __always_inline void request_judge(const struct request *request,
					  const struct open_request *open, __u64 socket,
					  struct service_report *report)
{
	struct request_detail *detail = &report->detail;
	report->what.kind = LATENCY_REQUEST;
	report->what.pid = request->pid;
	report->what.duration_ns = report->end_ns - request->since_ns;
	report->uid = request->uid;
	report->service_number = request->service_number;
	service_describe(report);
	detail->connection = socket_describe(socket, 1, &detail->peer);
	request_find_stages(request, open, report);
	int is_standstill = request_is_in_standstill(request, report->what.duration_ns);
	int has_work = request_find_work(request, open, report, is_standstill);
	__u32 traits = request->traits;
	/* Without a reply, nothing proves that these bytes asked for one. */
	if (detail->outcome != REQUEST_ANSWERED &&
	    (traits & (REQUEST_FOUND_PUSHES | REQUEST_FOUND_ONE_WAY | REQUEST_FOUND_BACKED_UP |
		       REQUEST_FOLLOWS_TICKET)))
		detail->flags |= REQUEST_IS_HELD;
	/* A deadlock can be at a long poll's site, and nobody ends it to tell the two apart. */
	if ((request_check_futex(open, report) &&
	     (detail->outcome == REQUEST_ANSWERED || !is_standstill)) ||
	    (!has_work && detail->resume_ns - detail->aside_ns > report->what.duration_ns / 2))
		detail->flags |= REQUEST_IS_HELD;
	if (traits & (REQUEST_FOUND_UNANSWERED | REQUEST_FOUND_PUSHES))
		detail->flags |= REQUEST_OVERLAPS;
}
