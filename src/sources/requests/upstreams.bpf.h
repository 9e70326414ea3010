/*
 * A server's own calls to other servers. Without them, a proxy that waits for a slow upstream would
 * look just like one that holds a long poll. An outgoing connection's `request` is the open call,
 * and its `open_number` and `sent_mark` name the request for which that was made.
 */
#pragma once

#include "connections.bpf.h"

/* Whether the current thread works for a request, so that its connections are worth following. */
static __always_inline int current_has_request(void)
{
	const struct server_thread *thread =
		current_serves() ? server_thread_of(current_tid(), 0) : NULL;
	return thread && request_of(thread);
}

/* The current thread connects, or sends. Only through memory can an address become a number. */
SUBPROGRAM int upstream_is_called(struct connection *connection, const __u64 *socket)
{
	if (!measures(LATENCY_REQUEST) || !connection || !socket)
		return 0;
	connection->role = CONNECTION_IS_OUTGOING;
	const struct server_thread *thread = server_thread_of(current_tid(), 0);
	struct open_request *open = thread ? request_of(thread) : NULL;
	/* A log never answers, so only its first line is taken for a call. */
	if (!open || connection->request.since_ns)
		return 0;
	connection->request.since_ns = bpf_ktime_get_ns();
	connection->open_number = thread->open_number;
	connection->sent_mark = thread->open_stamp;
	if (open->call_since_ns)
		return 0;
	open->call_since_ns = connection->request.since_ns;
	if (open->calls_ns < LONG_WAIT_NS)
		open->upstream_connection = socket_describe(*socket, 0, &open->upstream);
	return 0;
}

/* The upstream has answered, or the call has failed. */
SUBPROGRAM int upstream_returns(struct connection *connection, const __u64 *socket,
				__u32 is_in_server)
{
	if (!measures(LATENCY_REQUEST) || !connection || !socket || !connection->request.since_ns)
		return 0;
	__u64 now_ns = bpf_ktime_get_ns(), since_ns = connection->request.since_ns;
	__u64 ns = now_ns > since_ns ? now_ns - since_ns : 0;
	connection->request.since_ns = 0;
	struct open_request *open = open_request_at(connection->open_number, connection->sent_mark);
	if (!open)
		return 0;
	if (ns >= LONG_WAIT_NS && ns > open->calls_ns)
		open->upstream_connection = socket_describe(*socket, 0, &open->upstream);
	open->calls_ns += ns;
	if (open->call_since_ns == since_ns)
		open->call_since_ns = 0;
	/* Whatever it calls next, it calls for the same request. */
	struct server_thread *thread = is_in_server ? server_thread_of(current_tid(), 0) : NULL;
	if (thread && request_of(thread) != open) {
		turn_away(thread, now_ns);
		thread->open_number = connection->open_number;
		thread->open_stamp = connection->sent_mark;
		thread->handed_ns = now_ns;
	}
	if (thread)
		server_progresses(thread, now_ns);
	return 0;
}
