/* What the programs that time requests and the recorder both lay out in memory. */
#pragma once

#include "profile_layout.h"
#include "request_layout.h"

#define SERVICES_MAX 256
#define SERVICE_CONTAINER_BYTES 192
#define IDLE_SITES_MAX 4

/*
 * Where a service's threads wait in a long poll. A wait is there if it has the same hash, or if the
 * top of its stack has both return addresses. A JIT changes the hash, and a restart the addresses.
 */
struct idle_site {
	__u64 returns[2];
	__u64 hash;
};

/* One process name at one port or path, or the event loops of one process name; in one container.
 */
struct service {
	__u64 key; /* 0 while free. The program that sets it fills in the rest, and `kind` last */
	__u32 kind;
	__u16 port;
	__u16 has_answered;
	__u64 late_since_ns[2]; /* the starts of its two newest slow requests, the newer first */
	/* The recorder sets these two. */
	__u64 usual_ns;
	struct idle_site idle_sites[IDLE_SITES_MAX];
	char process[COMM_BYTES];
	char address[SOCKET_PATH_BYTES]; /* its path, or its port in decimal */
	__u32 contained_pid; /* its latest process, if that has a pid namespace of its own; else 0
			      */
	/* The recorder then sets these two. */
	__u32 has_container_name;
	char container[SERVICE_CONTAINER_BYTES];
	/* The replies that it held back, which are in no other figure of it. */
	struct histogram held;
	struct histogram baseline, held_baseline; /* what the figures were at the last reset */
};

/* Each service has one of these for each CPU that was online at the start. */
struct service_figures {
	struct histogram histogram;
	__u64 last_fast_ns; /* when it last gave a quick answer */
	__u64 max_ns, max_end_ns;
	__u32 max_pid, max_tid;
	__u32 max_epoch; /* the maximum counts only while this is the control's */
	__u8 padding[28];
};

_Static_assert(sizeof(struct service_figures) % 64 == 0, "no two share a cache line");

enum request_trait {
	/* When it arrived: */
	REQUEST_FOUND_UNACCEPTED = 1 << 0,
	REQUEST_FOUND_BACKED_UP = 1 << 1,  /* the client had not taken an earlier reply */
	REQUEST_FOUND_UNANSWERED = 1 << 2, /* it follows bytes that have had no reply */
	REQUEST_FOUND_PUSHES = 1 << 3,	   /* the server's last bytes had answered nothing */
	REQUEST_FOUND_FAST = 1 << 4,	   /* the last many on its connection were quick */
	REQUEST_FOUND_ONE_WAY = 1 << 5,	   /* its connection carries data that nobody answers */
	REQUEST_IS_UNIX = 1 << 6,
	REQUEST_HAS_NO_CLIENT = 1 << 7,	 /* the client has closed at least its sending half */
	REQUEST_FOLLOWS_TICKET = 1 << 8, /* see may_be_ticket() */
};

/* The bytes that a connection has got since it last sent any. */
struct request {
	__u64 since_ns; /* 0 if there are none */
	__u64 read_ns;	/* earlier than since_ns until they are read */
	/* Who read them. Until then, who last read on this connection or else on its port. */
	__u32 pid, tid, uid;
	__u16 service_number; /* its index plus 1, or 0 */
	__u16 traits;
};

/*
 * A request's state lies with its socket, where nothing can scan it. So an open one also gets one
 * of these, which gathers what its threads do. One that gets none is still timed when it ends.
 */
struct open_request {
	struct request request; /* whoever swaps its since_ns owns the entry */
	__u64 socket;		/* its address */
	__u64 aside_ns;
	__u64 next_look_ns; /* until then it cannot be a stall */
	__u32 sent_mark;    /* what the socket had sent at the start */
	__u16 was_seen_accepted, was_woken_idly;
	/* A quick request changes only the cache line above. CPUs then pass no other between them.
	 */
	__u64 storage;	     /* an address, by which a freed Unix socket is told */
	__u64 unaccepted_ns; /* when a look last found it in the accept queue */
	__u64 answered_ns;   /* set if its thread went to sleep within the send */
	__u64 futex_ns;
	__u64 call_since_ns, calls_ns; /* for upstreams: the open call, and those that have ended */
	__u64 helper_since_ns, helper_until_ns; /* the second is 0 until it has been at it long */
	__u32 helper_tid, wait_site;
	/* These two mean something only while it has a call. */
	__u32 upstream_connection;
	struct endpoint upstream;
} __attribute__((aligned(64)));

/* Most lie among the first few, so that a scan can mostly stop there. */
#define OPEN_REQUESTS_MAX 4096
#define OPEN_REQUESTS_FIRST 256

/* A thread that has read or answered a request, or that was woken by one which had a request. */
struct server_thread {
	__u32 tid; /* 0 while free */
	__u8 is_loop, is_waiting_for_work, is_in_futex, has_goroutines;
	__u64 free_ns;	   /* by then it had dealt with all the requests that it had read */
	__u64 progress_ns; /* when it last left its poll, read or answered; 0 within the poll */
	/* The open request that it works for: an index plus 1, and the low half of its since_ns. */
	__u32 open_number, open_stamp;
	/* Hashes of its registers: where it waits for work, and its last wait without a request. */
	__u32 idle_place, last_place;
	__u32 rest_place; /* the last of those that was not on a futex */
	__u16 has_read;
	/* How many requests of other threads it has answered since it last slept, up to a few. */
	__u16 unwoken_jobs;
	/* If it is a pool's worker: where it was found waiting for its jobs, the latest first. */
	__u32 queue_places[2];
	/* If it is a loop: the worker that last woke it, and since when that had not rested. */
	__u32 worker_tid;
	__u64 worker_since_ns;
	__u64 handed_ns; /* when it was handed that request, if it has not read it */
	__u32 base_sp;	 /* its stack pointer when it read that request, or was handed it */
	__u32 wait_site;
	__u32 poll_fd;	  /* plus 1 */
	__u32 connection; /* a hash of the last one that it answered */
	__u32 loop_key;
	__u16 loop_number, multiplexes;
	__u32 pid, uid; /* the second is set with loop_key */
	/* A long absence from its poll, kept back in case a request was the reason or a victim. */
	__u64 late_since_ns, late_until_ns;
	__u64 slow_until_ns; /* when it last answered a slow request */
};

/* What lb_request_look() is asked about an open request or a loop, and what it answers. */
struct request_look {
	__u64 since_ns;
	__u32 kind, index;
	__u32 writes_record;
	__u32 may_be_held;
	__u64 threshold_ns; /* NEVER_NS if it has ended, or is no stall however long it takes */
	__u32 pid, tid, uid, service_number;
};

/* How many times its usual time a request must take, under `auto`. */
#define AUTO_FACTOR 4
