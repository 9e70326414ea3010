/* Does nothing at lookback's tracepoints, which is the least that they can cost. */
#define SECTION(name) __attribute__((section(name), used))
#define EMPTY(tracepoint)                                                      \
	SECTION("tp_btf/" #tracepoint) int empty_##tracepoint(void *arguments) \
	{                                                                      \
		return 0;                                                      \
	}

#ifdef OF_SCHEDULER
EMPTY(sched_switch)
EMPTY(sched_waking)
#endif

#ifdef OF_SOCKETS
EMPTY(sk_data_ready)
EMPTY(sock_recv_length)
EMPTY(sock_send_length)
#endif

/* The kernel lets only programs with a licence like this use its types. */
SECTION("license") char LICENSE[] = "Dual MIT/GPL";
