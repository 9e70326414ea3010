/* The kernel's sockets, as far as we read them. No payload is among it. */
#pragma once

#include "latency.bpf.h"

#include <bpf/bpf_endian.h>

#define SOCK_STREAM 1
#define READING_HALF_SHUT 1
#define BOTH_HALVES_SHUT 3

typedef struct {
	struct {
		int counter;
	} refs;
} RELOCATED refcount_t;

struct wait_queue_head {
	struct list_head head;
} RELOCATED;

struct wait_queue_entry {
	void *private;
	struct list_head entry;
} RELOCATED;

struct poll_wqueues {
	struct task_struct *polling_task;
} RELOCATED;

struct eventpoll {
	struct wait_queue_head wq;
} RELOCATED;

struct epitem {
	struct eventpoll *ep;
} RELOCATED;

struct eppoll_entry {
	struct epitem *base;
	struct wait_queue_entry wait;
} RELOCATED;

struct socket_wq {
	struct wait_queue_head wait;
} RELOCATED;

struct in6_addr {
	__u32 unused[4];
};

struct sock_common {
	__u32 skc_daddr, skc_rcv_saddr;
	__u16 skc_dport, skc_num, skc_family;
	__u8 skc_state;
	struct {
		struct net *net;
	} skc_net;
	struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
} RELOCATED;

struct sock {
	struct sock_common __sk_common;
	struct {
		__u32 qlen;
	} sk_receive_queue;
	struct {
		int owned;
	} sk_lock;
	refcount_t sk_wmem_alloc;
	int sk_sndbuf;
	__u32 sk_max_ack_backlog;
	__u16 sk_type, sk_protocol;
	__u8 sk_shutdown;
	struct socket *sk_socket;
	struct socket_wq *sk_wq;
	struct bpf_local_storage *sk_bpf_storage;
	struct pid *sk_peer_pid;
} RELOCATED;

struct socket {
	struct sock *sk;
} RELOCATED;

struct tcp_sock {
	struct {
		struct {
			__u8 pending;
			__u32 lrcvtime;
		} icsk_ack;
		__u8 icsk_retransmits;
	} inet_conn;
	__u32 rcv_nxt, copied_seq, write_seq, snd_nxt, snd_una, snd_wnd, mss_cache, srtt_us;
	__u8 nonagle : 4;
	__u64 first_tx_mstamp, tcp_clock_cache;
	_Bool is_mptcp;
} RELOCATED;

struct unix_address {
	refcount_t refcnt;
	int len;
	struct sockaddr_un {
		__u16 sun_family;
	} name[0];
} RELOCATED;

struct unix_sock {
	struct unix_address *addr;
	struct sock *peer;
} RELOCATED;

/* The rest of this file takes a socket's bare address, and so is safe after it has been freed. */
#define SOCKET_READ(address, ...) READ_AT(sock, address, __VA_ARGS__)
#define UNIX_READ(address, ...) READ_AT(unix_sock, address, __VA_ARGS__)

/* Describes the other end, and returns the connection's number. */
SUBPROGRAM __u32 socket_describe(__u64 address, __u32 is_server, struct endpoint *peer)
{
	if (!settings.can_read_kernel || !peer)
		return 0;
	const struct sock *sk = (const void *)address;
	*peer = (struct endpoint){.family = SOCKET_READ(address, __sk_common.skc_family)};
	if (peer->family == FAMILY_UNIX) {
		peer->address[0] = SOCKET_READ(address, sk_peer_pid, numbers[0].nr);
		return hash_word(is_server ? address : (__u64)UNIX_READ(address, peer));
	}
	__u32 own_port = SOCKET_READ(address, __sk_common.skc_num);
	__u32 port = peer->port = bpf_ntohs(SOCKET_READ(address, __sk_common.skc_dport));
	if (peer->family == FAMILY_IPV6 && bpf_core_field_exists(sk->__sk_common.skc_v6_daddr))
		bpf_core_read(peer->address, sizeof(peer->address), &sk->__sk_common.skc_v6_daddr);
	else
		peer->address[0] = SOCKET_READ(address, __sk_common.skc_daddr);
	return is_server ? connection_number(port, own_port) : connection_number(own_port, port);
}

/* The same for all connections that were made to one address and port. */
SUBPROGRAM __u64 socket_own_end(__u64 address)
{
	if (!measures(LATENCY_REQUEST))
		return 0;
	const struct sock *sk = (const void *)address;
	__u64 own[2] = {0};
	if (SOCKET_READ(address, __sk_common.skc_family) == FAMILY_IPV6 &&
	    bpf_core_field_exists(sk->__sk_common.skc_v6_rcv_saddr))
		bpf_core_read(own, sizeof(own), &sk->__sk_common.skc_v6_rcv_saddr);
	else
		own[1] = SOCKET_READ(address, __sk_common.skc_rcv_saddr);
	return (__u64)SOCKET_READ(address, __sk_common.skc_net.net) ^
	       (__u64)SOCKET_READ(address, __sk_common.skc_num) << 48 ^
	       hash_word(hash_word(own[0]) ^ own[1]);
}

#define WATCHERS_MAX 4

/*
 * Whether the current thread, as it goes to sleep, will wake for this socket. The socket's wait
 * queue has an entry with an owner for each call of recv, poll or select that is under way, and one
 * without for each epoll set that it is in.
 */
SUBPROGRAM int socket_is_awaited(__u64 address, __u32 sleeps_in_epoll)
{
	if (!measures(LATENCY_REQUEST))
		return 0;
	const struct socket_wq *queue = SOCKET_READ(address, sk_wq);
	const struct list_head *head = &queue->wait.head, *link = head;
	for (int i = 0; i < WATCHERS_MAX; i++) {
		link = BPF_CORE_READ(link, next);
		if (!link || link == head)
			return 0;
		const struct wait_queue_entry *watcher =
			(const void *)link - bpf_core_field_offset(struct wait_queue_entry, entry);
		const struct poll_wqueues *owner = BPF_CORE_READ(watcher, private);
		__u64 current = bpf_get_current_task();
		if ((__u64)owner == current ||
		    (owner && (__u64)BPF_CORE_READ(owner, polling_task) == current))
			return 1;
		if (owner)
			continue;
		const struct eppoll_entry *member =
			(const void *)watcher - bpf_core_field_offset(struct eppoll_entry, wait);
		const struct eventpoll *set = BPF_CORE_READ(member, base, ep);
		if (sleeps_in_epoll && set && BPF_CORE_READ(set, wq.head.next) != &set->wq.head)
			return 1;
	}
	return 0;
}
