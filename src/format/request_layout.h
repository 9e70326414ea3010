/* The record of a slow request or of a late event loop. BPF programs include this too. */
#pragma once

#include "latency_layout.h"

/* In the stream `latency`: an occurrence, a request_detail, and for a Unix socket its path. */
#define REQUEST_RECORD 2
#define SOCKET_PATH_BYTES 112

/* The numbers of Linux. */
enum endpoint_family { FAMILY_UNIX = 1, FAMILY_IPV4 = 2, FAMILY_IPV6 = 10 };

/* The other end of a socket. That of a Unix socket has a pid in place of an address. */
struct endpoint {
	__u32 address[4]; /* in the network's byte order */
	__u16 port;
	__u16 family; /* 0 if nothing is known */
};

enum socket_flag {
	SOCKET_IS_UDP = 1 << 0,
	SOCKET_IS_CONNECTING = 1 << 1,
	/* It has a small write unsent, until its last one is acknowledged. */
	SOCKET_NAGLE_HOLDS = 1 << 2,
	SOCKET_IS_CORKED = 1 << 3,	/* and has a small write unsent */
	SOCKET_DELAYS_ACK = 1 << 4,	/* for bytes that it has received */
	SOCKET_WINDOW_IS_SHUT = 1 << 5, /* the other end has no room for more */
	SOCKET_WAS_ACCEPTED = 1 << 6,
};

/* A TCP or UDP socket at one moment. All zeros is none. */
struct socket_facts {
	struct endpoint own, peer;
	__u32 round_trip_us;
	__u32 flags;
};

/* As in struct request_detail, for the end that connected. */
static inline __u32 connection_number(__u32 client_port, __u32 server_port)
{
	return client_port << 16 | server_port;
}

enum request_outcome {
	REQUEST_ANSWERED,
	REQUEST_OPEN,	    /* it had not ended when the record was written */
	REQUEST_GIVEN_UP,   /* the client hung up first */
	REQUEST_UNANSWERED, /* the server closed the connection, or read on */
};

enum request_flag {
	REQUEST_IS_HELD = 1 << 0,  /* the server had nothing to do for it */
	REQUEST_OVERLAPS = 1 << 1, /* the client did not wait for one reply before it sent more */
	REQUEST_IS_AUTO = 1 << 2,  /* its threshold follows what is usual */
	/* Its thread mostly waited on a futex that is no mutex. That is a lock or a long poll. */
	REQUEST_IN_FUTEX = 1 << 3,
	/* A timer ended that wait, or a thread that had not been at work meanwhile. */
	REQUEST_WOKEN_IDLY = 1 << 4,
	/* Its helper is only the last of the threads that computed meanwhile, as in Go. */
	REQUEST_MOVED_FREELY = 1 << 5,
};

/*
 * A request passes these times in order, and any stage may be empty. Between `aside_ns` and
 * `resume_ns` it waited for the upstream if there is one, else for the helper if there is one, and
 * else for nothing that could be seen. The occurrence's thread is the one that answered.
 */
struct request_detail {
	__u64 accept_ns, read_ns;
	__u64 aside_ns;	 /* the reader turned to other things */
	__u64 resume_ns; /* the thread that answered took it up */
	__u64 usual_ns;	 /* of its service; 0 if that was not known yet */
	__u64 threshold_ns;
	__u32 reader_tid, helper_tid;
	/* Both ends of a connection give it the same number. */
	__u32 connection, upstream_connection;
	__u32 wait_site; /* with REQUEST_IN_FUTEX: a hash of where in the program that was */
	__u16 port;	 /* 0 for a Unix socket or a loop */
	__u8 outcome, flags;
	struct endpoint peer, upstream;
};

_Static_assert(sizeof(struct request_detail) == 112, "it is part of the format");
