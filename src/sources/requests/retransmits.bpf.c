/* TCP's retransmissions on the connections that this machine has opened. */
#include "sockets.bpf.h"

/* One CPU records one this often, on average. */
#define RETRANSMIT_COST_NS 20000000ULL
#define RETRANSMIT_BURST_NS (50 * RETRANSMIT_COST_NS)

SEC("tp_btf/tcp_retransmit_skb")
int lb_request_retransmit(__u64 *arguments)
{
	const struct sock *sk = (const void *)arguments[0];
	struct cpu_latency *cpu = this_cpu();
	__u64 now_ns = bpf_ktime_get_ns();
	if (!cpu || sk->sk_max_ack_backlog ||
	    !spend(&cpu->retransmits_spent_ns, now_ns, RETRANSMIT_COST_NS, RETRANSMIT_BURST_NS))
		return 0;
	struct report *report = report_begin(LATENCY_RETRANSMIT, now_ns, 0, NULL);
	report->who.what.key =
		connection_number(sk->__sk_common.skc_num, bpf_ntohs(sk->__sk_common.skc_dport));
	return report_write(report);
}
