/*
 * The profile `request`: from when a server's socket gets bytes until it next sends any. These
 * programs turn the kernel's events into the steps of connections.bpf.h.
 */
#include "upstreams.bpf.h"

#define EPIPE 32
#define TCP_FIN 0x01
#define LOOK_GAP_MAX_NS (500 * MILLISECOND)

struct sk_buff {
	char cb[48];
} RELOCATED;

struct tcp_skb_cb {
	__u32 seq, end_seq;
	__u8 tcp_flags;
} RELOCATED;

#define SEGMENT(skb, type, member) \
	(*(const type *)((skb)->cb + bpf_core_field_offset(struct tcp_skb_cb, member)))

static __always_inline struct connection *connection_of(const struct sock *sk, int may_create)
{
	if (!may_create && !sk->sk_bpf_storage)
		return NULL;
	return bpf_sk_storage_get(&lb_connections, (void *)sk, NULL,
				  may_create ? BPF_SK_STORAGE_GET_F_CREATE : 0);
}

/* The current thread sends on an accepted socket, for whose record the kernel had no memory. */
static __always_inline void miss_reply(void)
{
	if (is_in_scope(bpf_get_current_task_btf()))
		profile_miss(LATENCY_REQUEST);
}

/*
 * An accepted socket inherits its listener's backlog. With a backlog of 0 it is known only from its
 * handshake. The bytes of multipath TCP are read from another socket than they arrive on.
 */
static __always_inline int tcp_is_accepted(const struct sock *sk, const struct tcp_sock *tcp)
{
	return sk->sk_max_ack_backlog && !(bpf_core_field_exists(tcp->is_mptcp) && tcp->is_mptcp);
}

static __always_inline struct connection *tcp_connection(const struct sock *sk,
							 const struct tcp_sock *tcp)
{
	struct connection *connection = connection_of(sk, 0);
	return unlikely(!connection) && tcp_is_accepted(sk, tcp) ? connection_of(sk, 1)
								 : connection;
}

static __always_inline int tcp_has_unread(const struct sock *sk, const struct tcp_sock *tcp)
{
	/* The client's FIN takes up one number. */
	return (int)(tcp->rcv_nxt - tcp->copied_seq) >
	       (sk->__sk_common.skc_state != BPF_TCP_ESTABLISHED);
}

static __always_inline struct socket_state tcp_state(const struct sock *sk,
						     const struct tcp_sock *tcp, int is_in_server,
						     enum reporter by, int is_queued)
{
	/* TCP has just read the clock if it has queued a segment, or has sent all that it has. */
	int clock_is_fresh =
		by == BY_ARRIVAL ? is_queued : by == BY_SEND && tcp->write_seq == tcp->snd_nxt;
	return (struct socket_state){
		.address = (__u64)sk,
		.now_ns = clock_is_fresh ? tcp->tcp_clock_cache : bpf_ktime_get_ns(),
		.sent_mark = tcp->write_seq,
		.read_mark = tcp->copied_seq,
		.traits = (sk->sk_socket ? 0 : REQUEST_FOUND_UNACCEPTED) |
			  (sk->__sk_common.skc_state == BPF_TCP_CLOSE_WAIT ? REQUEST_HAS_NO_CLIENT
									   : 0) |
			  (tcp->write_seq != tcp->snd_nxt ? REQUEST_FOUND_BACKED_UP : 0),
		.has_unread = tcp_has_unread(sk, tcp),
		.is_in_server = is_in_server,
		.reporter = by,
	};
}

/*
 * Ends the request if the socket has sent anything since it began. A send's own tracepoint comes
 * only when the call returns, which may be after the client's next request. So an arrival checks
 * too, and the time is that at which the packet left.
 */
static __always_inline void tcp_check_sent(struct connection *connection,
					   const struct tcp_sock *tcp, struct socket_state *socket,
					   int has_sent)
{
	/* Pairs with the swap in request_begin(), which stores the mark first. */
	__u64 since_ns = LOAD(connection->request.since_ns);
	if (since_ns && (int)(socket->sent_mark - LOAD(connection->sent_mark)) <= 0)
		return;
	socket->known_ns = tcp->first_tx_mstamp * 1000;
	if (since_ns || has_sent)
		connection_sends(connection, socket, since_ns);
}

static __always_inline int current_is_server(const struct connection *connection)
{
	return connection->request.pid == current_pid();
}

static __always_inline struct connection *served_tcp_connection(const struct sock *sk,
								const struct tcp_sock **tcp)
{
	if (!sk->sk_max_ack_backlog && !sk->sk_bpf_storage)
		return NULL;
	*tcp = bpf_skc_to_tcp_sock((void *)sk);
	struct connection *connection = *tcp ? tcp_connection(sk, *tcp) : NULL;
	return connection && connection->role <= CONNECTION_IS_SERVED ? connection : NULL;
}

/* A segment arrives. `has_unread` says whether the socket had any before that one. */
static __always_inline void tcp_receives(struct connection *connection, const struct sock *sk,
					 const struct tcp_sock *tcp, int has_data, int has_unread,
					 int is_queued)
{
	__u64 since_ns = LOAD(connection->request.since_ns);
	if (!has_data && !since_ns)
		return;
	struct socket_state socket = tcp_state(sk, tcp, 0, BY_ARRIVAL, is_queued);
	if (unlikely(since_ns)) {
		/* A sender handles the segments that arrive during its call, before it returns. */
		socket.is_locked = sk->sk_lock.owned != 0;
		socket.is_in_server = socket.is_locked && current_is_server(connection);
		socket.has_unread = has_unread;
		tcp_check_sent(connection, tcp, &socket, 0);
	}
	if (has_data)
		connection_receives(connection, &socket);
}

static __always_inline void tcp_read(const struct sock *sk, int bytes, int is_old)
{
	const struct tcp_sock *tcp = bpf_skc_to_tcp_sock((void *)sk);
	struct connection *connection = tcp ? tcp_connection(sk, tcp) : NULL;
	if (!connection)
		return;
	if (connection->role == CONNECTION_IS_OUTGOING) {
		upstream_returns(connection, &(__u64){(__u64)sk}, 1);
		return;
	}
	if (!bytes)
		return;
	struct socket_state socket = tcp_state(sk, tcp, 1, BY_READ, 0);
	/* On older kernels, bytes that come with the end of the handshake pass no tracepoint. */
	if (is_old && unlikely(connection->role == CONNECTION_IS_NEW) &&
	    tcp->inet_conn.icsk_ack.lrcvtime - connection->sent_mark + 1 <= 2) {
		socket.known_ns = connection->sent_ns;
		socket.traits |= REQUEST_FOUND_UNACCEPTED;
	}
	connection_is_read(connection, &socket);
}

static __always_inline void tcp_sent(const struct sock *sk)
{
	if (!sk->sk_max_ack_backlog && !sk->sk_bpf_storage && !current_serves())
		return;
	const struct tcp_sock *tcp = bpf_skc_to_tcp_sock((void *)sk);
	struct connection *connection = tcp ? tcp_connection(sk, tcp) : NULL;
	if (connection && connection->role != CONNECTION_IS_OUTGOING) {
		struct socket_state socket = tcp_state(sk, tcp, 1, BY_SEND, 0);
		/* With a splice no read names the server, and arrivals may end all its requests. */
		if (unlikely(connection->role == CONNECTION_IS_NEW))
			connection_is_timed(connection, &socket);
		tcp_check_sent(connection, tcp, &socket, 1);
	} else if (tcp && !sk->sk_max_ack_backlog && current_has_request()) {
		upstream_is_called(connection_of(sk, 1), &(__u64){(__u64)sk});
	} else if (tcp && !connection && tcp_is_accepted(sk, tcp)) {
		miss_reply();
	}
}

SEC("tp_btf/inet_sock_set_state")
int lb_request_state(__u64 *arguments)
{
	const struct sock *sk = (void *)arguments[0];
	const struct tcp_sock *tcp = bpf_skc_to_tcp_sock((void *)sk);
	int from = (int)arguments[1], to = (int)arguments[2];
	if (!tcp ||
	    (bpf_core_field_exists(tcp->is_mptcp) && tcp->is_mptcp && to != BPF_TCP_SYN_SENT))
		return 0;
	if (to == BPF_TCP_SYN_SENT) {
		if (current_has_request())
			upstream_is_called(connection_of(sk, 1), &(__u64){(__u64)sk});
		return 0;
	}
	int is_accepted = from == BPF_TCP_SYN_RECV && to == BPF_TCP_ESTABLISHED;
	struct connection *connection = connection_of(sk, is_accepted);
	if (!connection)
		return 0;
	if (is_accepted && connection->role == CONNECTION_IS_NEW) {
		connection->sent_ns = bpf_ktime_get_ns();
		connection->sent_mark = bpf_jiffies64();
	} else if (connection->role == CONNECTION_IS_OUTGOING) {
		if (to != BPF_TCP_ESTABLISHED && to != BPF_TCP_CLOSE_WAIT)
			upstream_returns(connection, &(__u64){(__u64)sk}, 0);
	} else if (connection->request.since_ns) {
		struct socket_state socket = tcp_state(sk, tcp, 0, BY_STATE, 0);
		/* A FIN has its number before the state changes, and so can pass for a byte. */
		if (to == BPF_TCP_CLOSE_WAIT)
			socket.has_unread = tcp->rcv_nxt - tcp->copied_seq > 1;
		tcp_check_sent(connection, tcp, &socket, 0);
		/* A send on another CPU may have taken it for one. */
		if ((to == BPF_TCP_CLOSE_WAIT || from == BPF_TCP_CLOSE_WAIT) &&
		    !was_read(&connection->request) && tcp->rcv_nxt - connection->unread_mark == 1)
			request_take(connection, LOAD(connection->request.since_ns));
		socket.is_in_server = to == BPF_TCP_FIN_WAIT1 ||
				      (to == BPF_TCP_CLOSE && current_is_server(connection));
		connection_closes(connection, &socket, to != BPF_TCP_CLOSE_WAIT);
	}
	return 0;
}

/* An accepted socket shares its listener's address. A client's, if it has any, is its own. */
static __always_inline int unix_is_accepted(const struct unix_sock *own)
{
	return own && own->addr && own->addr->refcnt.refs.counter > 1;
}

static __always_inline struct connection *unix_connection(const struct sock *sk)
{
	return connection_of(sk, unix_is_accepted(bpf_skc_to_unix_sock((void *)sk)));
}

static __always_inline struct socket_state unix_state(const struct sock *sk, int is_in_server,
						      enum reporter by)
{
	int unsent_bytes = sk->sk_wmem_alloc.refs.counter;
	return (struct socket_state){
		.address = (__u64)sk,
		.storage = (__u64)sk->sk_bpf_storage,
		.now_ns = bpf_ktime_get_ns(),
		.sent_mark = unsent_bytes,
		.traits = REQUEST_IS_UNIX | (sk->sk_socket ? 0 : REQUEST_FOUND_UNACCEPTED) |
			  (unsent_bytes > sk->sk_sndbuf >> 2 ? REQUEST_FOUND_BACKED_UP : 0),
		.has_unread = sk->sk_receive_queue.qlen != 0,
		.is_in_server = is_in_server,
		.reporter = by,
	};
}

static __always_inline void unix_read(const struct sock *sk, int bytes, enum reporter by)
{
	struct connection *connection = unix_connection(sk);
	if (!connection)
		return;
	if (connection->role == CONNECTION_IS_OUTGOING) {
		upstream_returns(connection, &(__u64){(__u64)sk}, 1);
		return;
	}
	struct socket_state socket = unix_state(sk, 1, by);
	if (bytes)
		connection_is_read(connection, &socket);
	/* No tracepoint marks a close, so this is the first that we hear of it. */
	if (sk->sk_shutdown == BOTH_HALVES_SHUT) {
		socket.is_in_server = 0;
		if (bytes)
			connection->request.traits |= REQUEST_HAS_NO_CLIENT;
		else
			connection_closes(connection, &socket, 1);
	}
}

/* The server may have read the bytes by now, and even have answered. */
static __always_inline void unix_delivered(const struct sock *sk, enum reporter by)
{
	struct connection *connection = unix_connection(sk);
	if (!connection || connection->role > CONNECTION_IS_SERVED || !sk->sk_receive_queue.qlen)
		return;
	struct socket_state socket = unix_state(sk, 0, by);
	connection_receives(connection, &socket);
	if (!LOAD(sk->sk_receive_queue.qlen) && !was_read(&connection->request))
		request_take(connection, socket.now_ns);
}

static __always_inline void unix_sent(const struct sock *sk, int result, enum reporter by)
{
	struct connection *connection = unix_connection(sk);
	if (connection && connection->role != CONNECTION_IS_OUTGOING) {
		struct socket_state socket = unix_state(sk, result > 0, by);
		if (result > 0)
			connection_sends(connection, &socket, LOAD(connection->request.since_ns));
		else
			connection_closes(connection, &socket, 1);
		return;
	}
	const struct unix_sock *own = bpf_skc_to_unix_sock((void *)sk);
	const struct sock *peer = own ? own->peer : NULL;
	if (result <= 0 || !peer)
		return;
	if (!connection && unix_is_accepted(own))
		miss_reply();
	if (by != BY_SEND)
		unix_delivered(peer, by);
	/* A socket that cannot be read from, such as the journal's, brings no answers. */
	if (peer->sk_bpf_storage && !(sk->sk_shutdown & READING_HALF_SHUT) && current_has_request())
		upstream_is_called(connection_of(sk, 1), &(__u64){(__u64)sk});
}

/* These three tracepoints came with Linux 6.3. */
SEC("tp_btf/sk_data_ready")
int lb_request_arrival(__u64 *arguments)
{
	const struct sock *sk = (void *)arguments[0];
	__u8 state = sk->__sk_common.skc_state;
	if (sk->sk_type != SOCK_STREAM ||
	    (state != BPF_TCP_ESTABLISHED && state != BPF_TCP_CLOSE_WAIT))
		return 0;
	if (sk->__sk_common.skc_family == FAMILY_UNIX) {
		unix_delivered(sk, BY_ARRIVAL);
		return 0;
	}
	const struct tcp_sock *tcp;
	struct connection *connection = served_tcp_connection(sk, &tcp);
	if (connection)
		tcp_receives(connection, sk, tcp, tcp_has_unread(sk, tcp),
			     !was_read(&connection->request) &&
				     tcp->copied_seq == connection->unread_mark,
			     1);
	return 0;
}

SEC("tp_btf/sock_recv_length")
int lb_request_read(__u64 *arguments)
{
	const struct sock *sk = (void *)arguments[0];
	int bytes = (int)arguments[1];
	if (bytes < 0 || sk->sk_type != SOCK_STREAM)
		return 0;
	if (sk->__sk_common.skc_family == FAMILY_UNIX)
		unix_read(sk, bytes, BY_READ);
	else if (sk->sk_max_ack_backlog || sk->sk_bpf_storage)
		tcp_read(sk, bytes, 0);
	return 0;
}

SEC("tp_btf/sock_send_length")
int lb_request_send(__u64 *arguments)
{
	const struct sock *sk = (void *)arguments[0];
	int result = (int)arguments[1];
	if (sk->sk_type != SOCK_STREAM)
		return 0;
	if (sk->__sk_common.skc_family != FAMILY_UNIX && result > 0)
		tcp_sent(sk);
	else if (sk->__sk_common.skc_family == FAMILY_UNIX && (result > 0 || result == -EPIPE))
		unix_sent(sk, result, BY_SEND);
	return 0;
}

/* The next six stand in for them on older kernels. A function's result follows its arguments. */
SEC("tp_btf/tcp_probe")
int lb_request_old_tcp_segment(__u64 *arguments)
{
	const struct sock *sk = (void *)arguments[0];
	const struct sk_buff *skb = (void *)arguments[1];
	const struct tcp_sock *tcp;
	struct connection *connection = served_tcp_connection(sk, &tcp);
	if (!connection)
		return 0;
	__u32 end = SEGMENT(skb, __u32, end_seq) - (SEGMENT(skb, __u8, tcp_flags) & TCP_FIN);
	int has_data = (int)(end - tcp->rcv_nxt) > 0 &&
		       (int)(SEGMENT(skb, __u32, seq) - tcp->rcv_nxt) <= 0;
	tcp_receives(connection, sk, tcp, has_data, tcp_has_unread(sk, tcp), 0);
	return 0;
}

SEC("tp_btf/tcp_rcv_space_adjust")
int lb_request_old_tcp_read(__u64 *arguments)
{
	const struct sock *sk = (void *)arguments[0];
	if (sk->sk_max_ack_backlog || sk->sk_bpf_storage)
		tcp_read(sk, 1, 1);
	return 0;
}

SEC("fexit/tcp_sendmsg")
int lb_request_old_tcp_send(__u64 *arguments)
{
	if ((int)arguments[3] > 0)
		tcp_sent((void *)arguments[0]);
	return 0;
}

SEC("fexit/unix_stream_recvmsg")
int lb_request_old_unix_read(__u64 *arguments)
{
	const struct sock *sk = ((const struct socket *)arguments[0])->sk;
	if (sk && (int)arguments[4] >= 0)
		unix_read(sk, (int)arguments[4], BY_OLD_UNIX_READ);
	return 0;
}

static __always_inline int unix_send_returns(const struct socket *socket, int result,
					     enum reporter by)
{
	const struct sock *sk = socket->sk;
	if (sk && (result > 0 || result == -EPIPE))
		unix_sent(sk, result, by);
	return 0;
}

SEC("fexit/unix_stream_sendmsg")
int lb_request_old_unix_send(__u64 *arguments)
{
	return unix_send_returns((void *)arguments[0], (int)arguments[3], BY_OLD_UNIX_SEND);
}

SEC("fexit/unix_stream_sendpage")
int lb_request_old_unix_page(__u64 *arguments)
{
	return unix_send_returns((void *)arguments[0], (int)arguments[5], BY_OLD_UNIX_PAGE);
}

/* The entry outlives a Unix socket that is closed, and any socket whose last run was skipped. */
static __always_inline int is_still_open(const struct open_request *open)
{
	__u64 socket = open->socket;
	__u8 state = SOCKET_READ(socket, __sk_common.skc_state);
	return (state == BPF_TCP_ESTABLISHED || state == BPF_TCP_CLOSE_WAIT) && !has_sent(open) &&
	       (!(open->request.traits & REQUEST_IS_UNIX) ||
		(__u64)SOCKET_READ(socket, sk_bpf_storage) == open->storage);
}

static __always_inline int has_nothing_unread(const struct open_request *open)
{
	__u64 socket = open->socket;
	if (open->request.traits & REQUEST_IS_UNIX)
		return !SOCKET_READ(socket, sk_receive_queue.qlen);
	return READ_AT(tcp_sock, socket, rcv_nxt) - READ_AT(tcp_sock, socket, copied_seq) <=
	       (SOCKET_READ(socket, __sk_common.skc_state) != BPF_TCP_ESTABLISHED);
}

/* Returns whether it is still open and could become a stall. */
SUBPROGRAM int request_look_at(__u32 index, __u64 since_ns, struct service_report *report)
{
	struct open_request *open = open_request_at(index + 1, since_ns);
	if (!measures(LATENCY_REQUEST) || !open || !report)
		return 0;
	__u64 now_ns = report->end_ns;
	if (open->answered_ns || !is_still_open(open)) {
		open->next_look_ns = NEVER_NS;
		/* That lets its entry give way. It may yet be judged, so no earlier time will do.
		 */
		open->aside_ns = open->aside_ns ? open->aside_ns : now_ns;
		return 0;
	}
	/* Its bytes went unseen, as by a splice, so nothing tells whether anyone works on them. */
	if (!was_read(&open->request) && has_nothing_unread(open)) {
		open->next_look_ns = now_ns + (now_ns - since_ns);
		return 0;
	}
	if (SOCKET_READ(open->socket, sk_socket))
		open->was_seen_accepted |= !was_read(&open->request);
	else
		open->unaccepted_ns = now_ns;
	if (!open->request.service_number || !slot_of(open->request.pid, 0))
		return 0;
	report->what.tid = open->request.tid;
	request_judge(&open->request, open, open->socket, report);
	/* If it has ended meanwhile, the report is a mixture. */
	if (LOAD(open->request.since_ns) != since_ns)
		return 0;
	if (!(report->detail.flags & REQUEST_IS_HELD)) {
		/* A reload may lower the threshold. */
		__u64 wait_ns = report->detail.threshold_ns / 4;
		open->next_look_ns = wait_ns < LOOK_GAP_MAX_NS	   ? since_ns + wait_ns
				     : since_ns + wait_ns > now_ns ? now_ns + LOOK_GAP_MAX_NS
								   : 0;
		return 1;
	}
	/* Goroutines can take a request up again unseen, and a standstill can show only later. */
	open->next_look_ns =
		sharing_process(open->request.pid) || (report->detail.flags & REQUEST_IN_FUTEX)
			? now_ns + (now_ns - since_ns) / 2
			: NEVER_NS;
	return 0;
}

static __always_inline int loop_look_at(__u32 index, __u64 since_ns, struct service_report *report)
{
	const struct server_thread *thread = bpf_map_lookup_elem(&lb_servers, &index);
	if (!thread || !thread->is_loop || thread->progress_ns != since_ns ||
	    sharing_process(thread->pid) || !service_is(thread->loop_number, thread->loop_key))
		return 0;
	const struct task_slot *slot = slot_of(thread->tid, 0);
	loop_describe(report, thread, since_ns, report->end_ns);
	return slot && slot->in_scope;
}

/* The recorder runs this on a request or a loop that seems overdue. */
SEC("syscall")
int lb_request_look(struct request_look *look)
{
	struct service_report report = {.detail.outcome = REQUEST_OPEN,
					.end_ns = bpf_ktime_get_ns()};
	__u64 since_ns = look->since_ns;
	look->threshold_ns = NEVER_NS;
	if (since_ns > report.end_ns ||
	    !(look->kind == LATENCY_LOOP ? loop_look_at(look->index, since_ns, &report)
					 : request_look_at(look->index, since_ns, &report)))
		return 0;
	if (look->writes_record)
		service_write_record(&report, 0);
	look->threshold_ns = report.detail.threshold_ns;
	look->may_be_held = may_be_held(&report);
	look->pid = report.what.pid;
	look->tid = report.detail.helper_tid ? report.detail.helper_tid : report.what.tid;
	look->uid = report.uid;
	look->service_number = report.service_number;
	return 0;
}
