/* Does nothing at the tracepoints that time requests, which is the least that they can cost. */
#define SECTION(name) __attribute__((section(name), used))

SECTION("tp_btf/sk_data_ready") int empty_arrival(void *arguments)
{
	return 0;
}

SECTION("tp_btf/sock_recv_length") int empty_read(void *arguments)
{
	return 0;
}

SECTION("tp_btf/sock_send_length") int empty_send(void *arguments)
{
	return 0;
}

/* The kernel lets only programs with a licence like this use its types. */
SECTION("license") char LICENSE[] = "Dual MIT/GPL";
