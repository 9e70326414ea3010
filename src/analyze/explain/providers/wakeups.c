/* Waits of which only the end is known: who ended them, or else what they were for. */
#include "provider.h"

static void claim_for_waker(struct stretch *stretch, enum edge_basis basis)
{
	if (stretch->wait.trusts_waker && stretch->segment->tid)
		CLAIM(stretch, .time = stretch->time, .basis = basis,
		      .reason = stretch->wait.reason, .other_tid = stretch->segment->tid);
}

/* When any other interrupt ends a wait, the task that is running is only a bystander. */
PROVIDER(packet_senders)
{
	if (wait_ended_by_loopback(&stretch->wait, stretch->evidence->state))
		claim_for_waker(stretch, BASIS_SOCKET_PEER);
}

PROVIDER(wakers)
{
	if (stretch->segment->context == WAKE_TASK)
		claim_for_waker(stretch, BASIS_WAKEUP);
}

static void file_with_sleeps(struct observation *event)
{
	if (event->what.kind == LATENCY_BLOCKED)
		event->key = series_key(SERIES_WAITS, event->what.tid);
}

PROVIDER(plain_waits, .file = file_with_sleeps)
{
	CLAIM(stretch, .time = stretch->time, .cause = stretch->wait.cause);
}
