/*
 * What happens to a connection's request when bytes arrive, are read and are sent. The three can
 * run at once on different CPUs, so each change of a request's start is a compare-and-swap.
 */
#pragma once

#include "slow_requests.bpf.h"

/* After so many quick answers in a row, a long wait on a connection is out of character. */
#define FAST_STREAK 16
/* Bytes that a server sends after so long a silence, and unasked, are no part of a reply. */
#define PUSH_GAP_NS (100 * MILLISECOND)
/* A client that closes its sending half sooner than this may well be waiting for the reply. */
#define GIVING_UP_NS (50 * MILLISECOND)
#define LISTENERS 512

enum connection_role {
	CONNECTION_IS_NEW, /* it was accepted, and nobody has used it yet */
	CONNECTION_IS_SERVED,
	CONNECTION_IS_IGNORED,	/* its server is outside the scope */
	CONNECTION_IS_OUTGOING, /* a server's own, to an upstream; see upstreams.bpf.h */
};

struct connection {
	struct request request;
	__u64 sent_ns; /* when it last sent; at first, when it was opened */
	__u32 sent_mark;
	__u32 unread_mark; /* what the socket had read when the request began */
	__u16 open_number;
	__u8 role;
	__u8 fast_count, unanswered_count;
	__u8 has_sent, has_pushed;
	__u8 is_multiplexed; /* its server's thread is older, and so was not started for it */
	/* The rest seldom changes, and the kernel's own header puts it in the next cache line. */
	__u64 more_ns; /* if later than the read: when more bytes arrived */
	__u32 service_key;
	__u32 read_mark, reply_bytes; /* for may_be_ticket() */
	__u8 reply_count;
};

/* The kernel allocates these as they are needed, and frees each with its socket. */
struct {
	__uint(type, BPF_MAP_TYPE_SK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct connection);
} lb_connections SEC(".maps") SHARED;

/* Who last took a new connection at an address. A hung server's new ones have no other owner. */
struct listener {
	__u64 key;
	__u32 pid, tid, uid;
	__u32 service_number, service_key;
};

DEFINE_MAP(lb_listeners, ARRAY, __u32, struct listener, LISTENERS, 0);

/* A socket at one moment. */
struct socket_state {
	__u64 address, storage;
	__u64 now_ns;
	__u64 known_ns; /* when the bytes that it has just read arrived, or those just sent left */
	__u32 sent_mark, read_mark;
	__u8 traits; /* for a request that begins now */
	__u8 reporter;
	__u8 has_unread;
	__u8 is_in_server; /* the current thread is the one that uses it */
	__u8 is_locked;	   /* a call on it is under way, whose tracepoint has yet to come */
};

static __always_inline struct listener *listener_of(const struct socket_state *socket, __u64 *key)
{
	*key = socket->traits & REQUEST_IS_UNIX ? (__u64)UNIX_READ(socket->address, addr)
						: socket_own_end(socket->address);
	__u32 index = hash_word(*key) % LISTENERS;
	return bpf_map_lookup_elem(&lb_listeners, &index);
}

SUBPROGRAM int connection_guess_owner(struct connection *connection,
				      const struct socket_state *socket)
{
	if (!measures(LATENCY_REQUEST) || !connection || !socket)
		return 0;
	__u64 key;
	const struct listener *listener = listener_of(socket, &key);
	if (!listener || listener->key != key ||
	    !service_is(listener->service_number, listener->service_key))
		return 0;
	connection->request.pid = listener->pid;
	connection->request.tid = listener->tid;
	connection->request.uid = listener->uid;
	connection->request.service_number = listener->service_number;
	connection->service_key = listener->service_key;
	return 0;
}

/* The current thread is the first to use the connection. */
SUBPROGRAM int listener_note_owner(const struct connection *connection,
				   const struct socket_state *socket)
{
	if (!measures(LATENCY_REQUEST) || !connection || !socket)
		return 0;
	const struct task_struct *task = bpf_get_current_task_btf();
	__u64 key;
	struct listener *listener = listener_of(socket, &key);
	if (!listener)
		return 0;
	__u32 pid = pid_of(task), tid = tid_of(task);
	if (connection->sent_ns && task->group_leader->start_time > connection->sent_ns)
		pid = tid = pid_of(task->real_parent);
	else if (connection->sent_ns && task->start_time > connection->sent_ns)
		tid = ID_UNKNOWN;
	/* With several threads taking turns, there is no telling whose turn is next. */
	if (listener->key == key && listener->tid != tid && slot_of(listener->pid, 0))
		tid = ID_UNKNOWN;
	*listener = (struct listener){.key = key,
				      .pid = pid,
				      .tid = tid,
				      .uid = connection->request.uid,
				      .service_number = connection->request.service_number,
				      .service_key = connection->service_key};
	return 0;
}

static __always_inline void write_decimal(char *text, __u32 number)
{
	__u64 digits = 0;
	for (int i = 0; i < 5 && number; i++, number /= 10)
		digits = digits << 8 | ('0' + number % 10);
	*(__u64 *)text = digits;
}

/* Returns the number of the current process's service at this socket, or 0. */
SUBPROGRAM int connection_find_service(const struct socket_state *socket)
{
	if (!measures(LATENCY_REQUEST) || !socket)
		return 0;
	const struct task_struct *task = bpf_get_current_task_btf();
	struct service_name name = {0};
	__u32 port = 0;
	copy_comm(name.process, task->group_leader);
	if (socket->traits & REQUEST_IS_UNIX) {
		const struct unix_address *bound = UNIX_READ(socket->address, addr);
		__u64 bytes = BPF_CORE_READ(bound, len) - sizeof(__u16);
		barrier_var(bytes);
		if (bytes < sizeof(name.address))
			bpf_probe_read_kernel(name.address, bytes,
					      (const char *)bound->name + sizeof(__u16));
		/* An abstract name begins with a zero, and is usually written like this. */
		if (!name.address[0])
			name.address[0] = '@';
	} else {
		port = SOCKET_READ(socket->address, __sk_common.skc_num);
		write_decimal(name.address, port);
	}
	return service_intern(&name, LATENCY_REQUEST, port);
}

/* Makes the current process the connection's server. */
SUBPROGRAM int connection_adopt(struct connection *connection, const struct socket_state *socket)
{
	if (!measures(LATENCY_REQUEST) || !connection || !socket)
		return 0;
	const struct task_struct *task = bpf_get_current_task_btf();
	int is_wanted = is_in_scope(task) && !is_recorders(task) && !(task->flags & PF_KTHREAD);
	__u32 number = is_wanted ? connection_find_service(socket) : 0;
	const struct service *service = service_at(number);
	connection->request.pid = pid_of(task);
	connection->request.tid = tid_of(task);
	connection->request.uid = task->cred->euid.val;
	connection->request.service_number = number;
	connection->service_key = service ? service->key : 0;
	if (connection->role == CONNECTION_IS_NEW) {
		listener_note_owner(connection, socket);
		/* A Unix socket is first seen at its first bytes, which may come after a fork. */
		connection->is_multiplexed = !(socket->traits & REQUEST_IS_UNIX) &&
					     task->start_time < connection->sent_ns;
	}
	connection->role = is_wanted ? CONNECTION_IS_SERVED : CONNECTION_IS_IGNORED;
	return 0;
}

static __always_inline struct open_request *connection_entry(const struct connection *connection,
							     __u64 since_ns)
{
	return open_request_at(connection->open_number, since_ns);
}

/* Ends the request that began at this time. Returns false if another program was first. */
static __always_inline int request_take(struct connection *connection, __u64 since_ns)
{
	struct open_request *open = connection_entry(connection, since_ns);
	if (__sync_val_compare_and_swap(&connection->request.since_ns, since_ns, 0) != since_ns)
		return 0;
	if (open)
		STORE(open->request.since_ns, 0);
	return 1;
}

/* The current thread uses the connection. Returns whether its requests are timed. */
static __always_inline int connection_is_timed(struct connection *connection,
					       const struct socket_state *socket)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	int is_served = connection->role == CONNECTION_IS_SERVED;
	/* Only a cgroup can be joined or left. */
	if (unlikely(connection->role == CONNECTION_IS_NEW ||
		     connection->request.pid != pid_of(task) ||
		     (settings.by_cgroup && is_in_scope(task) != is_served) ||
		     (is_served &&
		      !service_is(connection->request.service_number, connection->service_key))))
		connection_adopt(connection, socket);
	if (!unlikely(connection->role != CONNECTION_IS_SERVED))
		return 1;
	__u64 since_ns = LOAD(connection->request.since_ns);
	if (since_ns)
		request_take(connection, since_ns);
	return 0;
}

/* Begins a request at `since_ns`, in place of the one that began at `before_ns` or of none. */
SUBPROGRAM int request_begin(struct connection *connection, const struct socket_state *socket,
			     __u64 before_ns, __u64 since_ns)
{
	if (!measures(LATENCY_REQUEST) || !connection || !socket)
		return 0;
	struct request *request = &connection->request;
	if (unlikely(before_ns) && !request_take(connection, before_ns))
		return 0;
	if (unlikely(!request->pid))
		connection_guess_owner(connection, socket);
	__u32 traits = socket->traits | (connection->has_pushed ? REQUEST_FOUND_PUSHES : 0) |
		       (connection->fast_count >= FAST_STREAK ? REQUEST_FOUND_FAST : 0);
	if (unlikely(connection->unanswered_count)) {
		const struct service *service = service_at(request->service_number);
		traits |= REQUEST_FOUND_UNANSWERED |
			  (service && service->has_answered ? 0 : REQUEST_FOUND_ONE_WAY);
	}
	request->traits = traits;
	connection->sent_mark = socket->sent_mark;
	connection->unread_mark = socket->read_mark;
	if (__sync_val_compare_and_swap(&request->since_ns, 0, since_ns))
		return 0;
	__u32 index = connection->open_number - 1;
	if (unlikely(index >= OPEN_REQUESTS_FIRST) ||
	    unlikely(!open_request_take(index, socket->address, since_ns)))
		connection->open_number = open_request_claim(socket->address, since_ns);
	struct open_request *open = connection_entry(connection, since_ns);
	if (!open)
		return 1;
	open->request = (struct request){.since_ns = since_ns,
					 .pid = request->pid,
					 .tid = request->tid,
					 .uid = request->uid,
					 .service_number = request->service_number,
					 .traits = traits};
	open->socket = socket->address;
	open->sent_mark = socket->sent_mark;
	open_request_clear(open, socket->storage);
	return 1;
}

/* Returns whether it has ended the request. */
SUBPROGRAM int request_end_slowly(struct connection *connection, const struct socket_state *socket,
				  __u32 outcome, __u64 since_ns, __u64 end_ns)
{
	if (!measures(LATENCY_REQUEST) || !connection || !socket)
		return 0;
	const struct request *request = &connection->request;
	struct service_report *report = service_report_begin(socket->reporter);
	if (!report)
		return 0;
	report->detail.outcome = outcome;
	report->end_ns = end_ns;
	report->what.tid =
		socket->is_in_server && outcome == REQUEST_ANSWERED ? current_ids() : request->tid;
	request_judge(request, connection_entry(connection, since_ns), socket->address, report);
	int is_held = report->detail.flags & REQUEST_IS_HELD;
	/* Clients may give up before the threshold, and the stall go on past it. */
	if (outcome == REQUEST_GIVEN_UP && !is_held && !(request->traits & REQUEST_HAS_NO_CLIENT) &&
	    report->what.duration_ns < report->detail.threshold_ns)
		return 0;
	struct service *service = service_at(report->service_number);
	struct cpu_latency *cpu = this_cpu();
	if (!request_take(connection, since_ns) || !service || !cpu)
		return 0;
	if (!is_held) {
		service_count(LATENCY_REQUEST, report->service_number, end_ns,
			      report->what.duration_ns,
			      (__u64)report->what.pid << 32 | report->what.tid);
	} else if (outcome == REQUEST_ANSWERED) {
		profile_count(cpu, LATENCY_REQUEST, report->what.duration_ns);
		histogram_count(&service->held, report->what.duration_ns);
	}
	if (outcome == REQUEST_ANSWERED && !service->has_answered)
		service->has_answered = 1;
	connection->fast_count = 0;
	service_finish(report);
	struct server_thread *thread = is_held ? NULL : server_thread_of(report->what.tid, 0);
	if (thread) {
		thread->slow_until_ns = end_ns;
		/* The request tells the same story as its loop would, and more. */
		if (2 * report->what.duration_ns >= thread->late_until_ns - thread->late_since_ns &&
		    report->what.duration_ns >= report->detail.threshold_ns)
			thread->late_until_ns = 0;
	}
	return 1;
}

/* Returns whether it has ended the request. A quick one counts only if it was answered. */
static __always_inline int request_end(struct connection *connection,
				       const struct socket_state *socket,
				       enum request_outcome outcome, __u64 since_ns, __u64 end_ns)
{
	const struct request *request = &connection->request;
	struct service *service = service_at(request->service_number);
	if (unlikely(!service || (__u32)service->key != connection->service_key)) {
		if (outcome == REQUEST_ANSWERED && connection->role == CONNECTION_IS_SERVED)
			profile_miss(LATENCY_REQUEST);
		return request_take(connection, since_ns);
	}
	__u64 ns = end_ns > since_ns ? end_ns - since_ns : 0;
	if (unlikely(ns >= control.ring_floor_ns[LATENCY_REQUEST]))
		return request_end_slowly(connection, socket, outcome, since_ns, end_ns);
	if (!request_take(connection, since_ns))
		return 0;
	if (outcome != REQUEST_ANSWERED || unlikely(request->traits & REQUEST_FOLLOWS_TICKET))
		return 1;
	service_count(LATENCY_REQUEST, request->service_number, end_ns, ns,
		      (__u64)request->pid << 32 | request->tid);
	struct service_figures *figures =
		service_figures_of(request->service_number, bpf_get_smp_processor_id());
	if (figures)
		figures->last_fast_ns = end_ns;
	if (unlikely(!service->has_answered))
		service->has_answered = 1;
	connection->fast_count += connection->fast_count < FAST_STREAK;
	connection->has_pushed = 0;
	return 1;
}

/* New bytes are in the socket, or are about to be. */
static __always_inline void connection_receives(struct connection *connection,
						const struct socket_state *socket)
{
	__u64 since_ns = LOAD(connection->request.since_ns);
	/* A splice has taken the earlier bytes, unseen. */
	int was_spliced = !was_read(&connection->request) && !socket->is_locked &&
			  socket->read_mark != connection->unread_mark;
	if (!since_ns || unlikely(was_spliced) ||
	    unlikely(connection->request.traits & REQUEST_FOLLOWS_TICKET))
		request_begin(connection, socket, since_ns, socket->now_ns);
	else if (was_read(&connection->request) &&
		 connection->more_ns <= connection->request.read_ns)
		connection->more_ns = socket->now_ns;
}

/* The current thread has read bytes from it. */
SUBPROGRAM int connection_is_read(struct connection *connection, const struct socket_state *socket)
{
	if (!measures(LATENCY_REQUEST) || !connection || !socket ||
	    !connection_is_timed(connection, socket))
		return 0;
	const struct task_struct *task = bpf_get_current_task_btf();
	struct request *request = &connection->request;
	__u64 since_ns = LOAD(request->since_ns), now_ns = socket->now_ns;
	if (unlikely(!since_ns)) {
		request_begin(connection, socket, 0, socket->known_ns ? socket->known_ns : now_ns);
	} else if (unlikely(was_read(request) && connection->more_ns > request->read_ns)) {
		/* It needed more before it could answer, so until then it waited for the client. */
		__u64 more_ns = connection->more_ns;
		request_end(connection, socket, REQUEST_UNANSWERED, since_ns, request->read_ns);
		connection->unanswered_count = 1;
		request_begin(connection, socket, 0, more_ns);
		request->read_ns = 0;
	} else if (unlikely(!was_read(request) && (request->traits & REQUEST_FOUND_BACKED_UP))) {
		request_begin(connection, socket, since_ns, now_ns);
	}
	since_ns = LOAD(request->since_ns);
	struct open_request *open = connection_entry(connection, since_ns);
	if (!was_read(request) || request->tid != tid_of(task)) {
		if (!was_read(request))
			request->read_ns = now_ns > since_ns ? now_ns : since_ns;
		request->tid = tid_of(task);
		request->traits &= ~REQUEST_FOUND_BACKED_UP;
		if (open) {
			open->request.read_ns = request->read_ns;
			open->request.pid = request->pid;
			open->request.tid = request->tid;
			open->request.uid = request->uid;
			open->request.service_number = request->service_number;
			open->request.traits = request->traits;
			open->aside_ns = open->next_look_ns = 0;
		}
	}
	server_reads(task, connection->open_number, since_ns, now_ns);
	return 0;
}

static __always_inline void server_answers(struct server_thread *thread,
					   const struct connection *connection,
					   const struct socket_state *socket, __u64 since_ns)
{
	/* To have answered this one, it must have gone round its loop since this one arrived. */
	if (thread->free_ns < since_ns)
		thread->free_ns = since_ns;
	__u32 hash = hash_word(socket->address) | 1;
	thread->multiplexes |=
		connection->is_multiplexed || (thread->connection && thread->connection != hash);
	thread->connection = hash;
}

#define HANDSHAKE_END_BYTES_MAX 100

/*
 * In TLS 1.3, a client sends its first request right behind the end of the handshake. A server may
 * read both, and send session tickets before it turns to the request. So the second reply of a
 * connection may be no reply, if more was read than a handshake's end. Nor may another of its size.
 */
static __always_inline int may_be_ticket(struct connection *connection,
					 const struct socket_state *socket)
{
	__u32 bytes = socket->sent_mark - connection->sent_mark;
	if (connection->request.traits & REQUEST_FOLLOWS_TICKET)
		return bytes == connection->reply_bytes;
	if (connection->reply_count >= 2 || (socket->traits & REQUEST_IS_UNIX))
		return 0;
	__u32 read_bytes = socket->read_mark - connection->read_mark;
	connection->read_mark = socket->read_mark;
	connection->reply_bytes = bytes;
	return ++connection->reply_count == 2 && read_bytes > HANDSHAKE_END_BYTES_MAX;
}

/* Goes on timing the connection, as if the current thread had read a request just now. */
SUBPROGRAM int request_follow_ticket(struct connection *connection,
				     const struct socket_state *socket)
{
	if (!measures(LATENCY_REQUEST) || !connection || !socket ||
	    !request_begin(connection, socket, 0, socket->now_ns))
		return 0;
	connection->request.traits |= REQUEST_FOLLOWS_TICKET;
	connection->request.read_ns = socket->now_ns;
	struct open_request *open = connection_entry(connection, socket->now_ns);
	struct server_thread *thread = server_thread_of(connection->request.tid, 0);
	if (open && thread) {
		open->request = connection->request;
		thread->open_number = connection->open_number;
		thread->open_stamp = socket->now_ns;
	}
	return 0;
}

/* It has sent bytes. `since_ns` is the start of the request that they follow, or 0. */
SUBPROGRAM int connection_sends(struct connection *connection, const struct socket_state *socket,
				__u64 since_ns)
{
	if (!measures(LATENCY_REQUEST) || !connection || !socket ||
	    (socket->is_in_server && !connection_is_timed(connection, socket)))
		return 0;
	struct request *request = &connection->request;
	__u64 ids = current_ids(), now_ns = socket->now_ns;
	struct server_thread *thread =
		socket->is_in_server ? server_thread_of((__u32)ids, ids >> 32) : NULL;
	if (thread)
		server_progresses(thread, now_ns);
	if (since_ns && (was_read(request) || !socket->has_unread)) {
		struct open_request *open = connection_entry(connection, since_ns);
		/* A splice reads unseen. A thread that has other connections then turns to those.
		 */
		if (unlikely(!was_read(request))) {
			request->read_ns = since_ns;
			if (open && thread && (thread->is_loop || sharing_process(thread->pid)))
				open->aside_ns = since_ns;
		}
		__u64 end_ns = socket->known_ns >= request->read_ns && socket->known_ns < now_ns
				       ? socket->known_ns
				       : now_ns;
		if (open && open->answered_ns && open->answered_ns < end_ns)
			end_ns = open->answered_ns;
		if (thread && open && unlikely(open->request.tid != thread->tid)) {
			if (request_of(thread) == open)
				note_job_done(thread, open);
			else if (!thread->is_loop && !sharing_process(thread->pid))
				note_unwoken_job(thread, open);
		}
		int is_ticket = may_be_ticket(connection, socket);
		int has_ended = request_end(connection, socket, REQUEST_ANSWERED, since_ns, end_ns);
		connection->unanswered_count = socket->has_unread;
		if (has_ended && socket->has_unread)
			request_begin(connection, socket, 0, now_ns);
		else if (unlikely(has_ended && is_ticket && socket->is_in_server))
			request_follow_ticket(connection, socket);
		if (thread)
			server_answers(thread, connection, socket, since_ns);
	} else {
		/* Unread bytes have had no answer, but a greeting shows that they were taken up. */
		if (since_ns)
			request_end(connection, socket, REQUEST_UNANSWERED, since_ns,
				    connection->has_sent ? since_ns : now_ns);
		if (connection->has_sent && now_ns > connection->sent_ns + PUSH_GAP_NS)
			connection->has_pushed = 1;
	}
	connection->has_sent = 1;
	connection->sent_ns = now_ns;
	return 0;
}

/* The client has closed its sending half, or if `is_final` either side has closed it whole. */
SUBPROGRAM int connection_closes(struct connection *connection, const struct socket_state *socket,
				 __u32 is_final)
{
	if (!measures(LATENCY_REQUEST) || !connection || !socket)
		return 0;
	struct request *request = &connection->request;
	__u64 since_ns = LOAD(request->since_ns), end_ns = socket->now_ns;
	if (!since_ns)
		return 0;
	const struct open_request *open = connection_entry(connection, since_ns);
	if (open && open->answered_ns)
		return request_end(connection, socket, REQUEST_ANSWERED, since_ns,
				   open->answered_ns);
	int had_left = request->traits & REQUEST_HAS_NO_CLIENT;
	/* A farewell asks for no reply, so the time that the server takes after it is nobody's. */
	if (had_left && was_read(request))
		end_ns = request->read_ns;
	if (is_final)
		request->traits |= REQUEST_HAS_NO_CLIENT;
	if (is_final || (request->service_number && end_ns >= since_ns + GIVING_UP_NS))
		request_end(connection, socket,
			    socket->is_in_server && !had_left ? REQUEST_UNANSWERED
							      : REQUEST_GIVEN_UP,
			    since_ns, end_ns);
	request->traits |= REQUEST_HAS_NO_CLIENT;
	return 0;
}
