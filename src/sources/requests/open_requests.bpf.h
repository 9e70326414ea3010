/* The table of the requests that are open. */
#pragma once

#include "services.bpf.h"

#define OPEN_PROBES_FIRST 3
/* These keep to entries that no other CPU tries first. */
#define OPEN_PROBES_OWN 4
#define OPEN_PROBES 8
/* By then a request that never ends has had its snapshot. */
#define OPEN_KEPT_NS (120000 * MILLISECOND)

DEFINE_MAP(lb_open, ARRAY, __u32, struct open_request, OPEN_REQUESTS_MAX, BPF_F_MMAPABLE);

/* NULL unless that entry still has the request which began at this time. */
static __always_inline struct open_request *open_request_at(__u32 number, __u32 since_stamp)
{
	__u32 index = number - 1;
	struct open_request *open = bpf_map_lookup_elem(&lb_open, &index);
	if (!open)
		return NULL;
	__u64 since_ns = LOAD(open->request.since_ns);
	return since_ns && (__u32)since_ns == since_stamp ? open : NULL;
}

static __always_inline int has_upstream(const struct open_request *open)
{
	return open->call_since_ns || open->calls_ns;
}

/* Whether the socket shows that a reply has begun. A Unix socket does so only until it is read. */
static __always_inline int has_sent(const struct open_request *open)
{
	return open->request.traits & REQUEST_IS_UNIX
		       ? SOCKET_READ(open->socket, sk_wmem_alloc.refs.counter) >
				 (int)open->sent_mark
		       : READ_AT(tcp_sock, open->socket, write_seq) != open->sent_mark;
}

/* Long polls and pongs stay open for minutes, and there may be 100,000 of them. */
static __always_inline int gives_way(const struct open_request *open, __u64 age_ns)
{
	return (__s64)age_ns >= (__s64)OPEN_KEPT_NS ||
	       ((__s64)age_ns >= (__s64)AUTO_LEAST_NS && open->aside_ns && !open->helper_tid &&
		!has_upstream(open));
}

static __always_inline int open_request_take(__u32 index, __u64 socket, __u64 since_ns)
{
	struct open_request *open = bpf_map_lookup_elem(&lb_open, &index);
	if (!open)
		return 0;
	__u64 before_ns = LOAD(open->request.since_ns);
	return (!before_ns || open->socket == socket || gives_way(open, since_ns - before_ns)) &&
	       __sync_val_compare_and_swap(&open->request.since_ns, before_ns, since_ns) ==
		       before_ns;
}

/* Forgets what the entry's last request gathered. It writes to as few cache lines as it can. */
static __always_inline void open_request_clear(struct open_request *open, __u64 storage)
{
	open->aside_ns = open->next_look_ns = 0;
	open->was_seen_accepted = open->was_woken_idly = 0;
	if (!unlikely((open->storage ^ storage) | open->unaccepted_ns | open->answered_ns |
		      open->futex_ns | open->call_since_ns | open->calls_ns |
		      open->helper_since_ns | open->helper_until_ns))
		return;
	open->storage = storage;
	open->unaccepted_ns = open->answered_ns = open->futex_ns = 0;
	open->call_since_ns = open->calls_ns = 0;
	open->helper_since_ns = open->helper_until_ns = 0;
	open->helper_tid = open->wait_site = 0;
}

/* Returns the number of the entry, or 0 if all that it may have are in use. */
SUBPROGRAM int open_request_claim(__u64 socket, __u64 since_ns)
{
	if (!measures(LATENCY_REQUEST))
		return 0;
	__u32 hash = hash_word(socket), step = hash >> 16 | 1;
	for (__u32 probe = 0; probe < OPEN_PROBES; probe++, hash += step) {
		__u32 own_bits = probe < OPEN_PROBES_OWN ? settings.service_stripe_mask : 0;
		__u32 index = (hash * (own_bits + 1) + (bpf_get_smp_processor_id() & own_bits)) %
			      (probe < OPEN_PROBES_FIRST ? OPEN_REQUESTS_FIRST : OPEN_REQUESTS_MAX);
		if (!open_request_take(index, socket, since_ns))
			continue;
		if (index >= OPEN_REQUESTS_FIRST && !control.has_many_open_requests)
			control.has_many_open_requests = 1;
		return (int)index + 1;
	}
	return 0;
}
