#include "connections.h"

static void count_retransmits(struct cause_connection *connection, const struct evidence *evidence,
			      uint32_t number, struct interval time)
{
	struct observations found = evidence_find(evidence, LATENCY_RETRANSMIT, number, time);
	connection->retransmits = (size_t)(found.end - found.first);
	/* The programs of that kind record them. */
	connection->counts_retransmits = state_profile(evidence->state, LATENCY_REQUEST);
}

struct cause_connection connection_of_socket(const struct evidence *evidence,
					     const struct socket_facts *socket,
					     struct interval time)
{
	struct cause_connection connection = {.own = endpoint_text(&socket->own),
					      .peer = endpoint_text(&socket->peer)};
	if (!(socket->flags & (SOCKET_IS_UDP | SOCKET_WAS_ACCEPTED)))
		count_retransmits(&connection, evidence,
				  connection_number(socket->own.port, socket->peer.port), time);
	return connection;
}

struct cause_connection connection_of_upstream(const struct evidence *evidence,
					       const struct slow_request *request)
{
	const struct request_detail *detail = &request->facts.detail;
	struct cause_connection connection = {.peer = request->upstream};
	if (detail->upstream.family != FAMILY_UNIX)
		count_retransmits(&connection, evidence, detail->upstream_connection,
				  stall_time(&request->stall));
	return connection;
}
