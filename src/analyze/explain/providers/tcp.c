/* Waits in which no thread is slow, but TCP holds a small write back. */
#include "provider.h"

/* Linux delays an acknowledgement by at least the first of these, and at most the second. */
#define ACK_DELAY_NS (40 * NS_PER_MS)
#define HOLD_MAX_NS (200 * NS_PER_MS)
/* Its timers are this coarse, and the wait begins a little after them. */
#define SLACK_NS (10 * NS_PER_MS)

static const struct cause_type cause_nagle = {
	.name = "network",
	.phrase =
		"waiting for a delayed ACK from {peer}, without which Nagle's algorithm held back its "
		"own small write from {own}"};
static const struct cause_type cause_peers_nagle = {
	.name = "network",
	.phrase =
		"waiting for the rest of a message, which Nagle's algorithm seems to have held back at "
		"{peer} until the delayed ACK from {own}"};
static const struct cause_type cause_cork = {
	.name = "network",
	.phrase = "waiting for {peer}, while TCP_CORK held back its own write from {own}"};
static const struct cause_type cause_shut_window = {
	.name = "network", .phrase = "waiting for {peer} to read what had been sent to it"};

static const struct wait_reason
	nagle = {.name = "nagle",
		 .what = "Nagle's algorithm and a delayed ACK",
		 .advice =
			 "set TCP_NODELAY on that socket of {root}, or send each message in one write"},
	peers_nagle =
		{.name = "peers_nagle",
		 .what = "Nagle's algorithm and a delayed ACK",
		 .advice = "set TCP_NODELAY at {peer}, or have it send each message in one write"},
	cork = {.name = "cork",
		.what = "TCP_CORK",
		.advice = "have {root} clear TCP_CORK before it waits for the answer"},
	shut_window = {.name = "shut_window",
		       .what = "a full receive window",
		       .advice = "find out why {peer} reads so slowly"};

/* The flag holds until it was last seen, and for at least as long as its timer takes. */
static void claim_while(struct stretch *stretch, enum socket_flag flag, uint64_t least_ns,
			const struct cause_type *cause, const struct wait_reason *reason)
{
	uint64_t since_ns = stretch->segment->time.start_ns, until_ns = 0;
	for (const struct thread_stack *seen = stretch->wait.seen.first;
	     seen != stretch->wait.seen.end && (seen->socket.flags & flag); seen++)
		until_ns = GREATER(since_ns + least_ns, seen->stack.time_ns);
	CLAIM(stretch, .time = {since_ns, LESSER(until_ns, since_ns + HOLD_MAX_NS + SLACK_NS)},
	      .cause = cause, .reason = reason);
}

static void file_by_connection(struct observation *event)
{
	if (event->what.kind == LATENCY_RETRANSMIT)
		event->key = series_key(LATENCY_RETRANSMIT, (uint32_t)event->what.key);
}

PROVIDER(held_writes, .file = file_by_connection)
{
	const struct wait *wait = &stretch->wait;
	if (!wait->socket)
		return;
	uint64_t round_trip_ns = wait->socket->round_trip_us * NS_PER_US;
	claim_while(stretch, SOCKET_NAGLE_HOLDS, ACK_DELAY_NS + SLACK_NS, &cause_nagle, &nagle);
	claim_while(stretch, SOCKET_IS_CORKED, HOLD_MAX_NS + SLACK_NS, &cause_cork, &cork);
	if (wait_ended_by_loopback(wait, stretch->evidence->state) ||
	    stretch->segment->context == WAKE_TASK)
		return;
	/* The rest came just when the acknowledgement of the first part must have arrived. */
	uint64_t ns = length_of(stretch->segment->time);
	if ((wait->socket->flags & SOCKET_DELAYS_ACK) && !wait->was_cut_short &&
	    ns + SLACK_NS >= ACK_DELAY_NS && ns <= ACK_DELAY_NS + SLACK_NS + 2 * round_trip_ns)
		CLAIM(stretch, .time = stretch->time, .cause = &cause_peers_nagle,
		      .reason = &peers_nagle);
	if (wait->socket->flags & SOCKET_WINDOW_IS_SHUT)
		CLAIM(stretch, .time = stretch->time, .cause = &cause_shut_window,
		      .reason = &shut_window);
}
