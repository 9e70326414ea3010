/* Names the connection on which a thread or a request waited, and says what TCP did on it. */
#pragma once

#include "evidence.h"

/* It is not known if `peer` is empty. */
struct cause_connection {
	struct endpoint_text own, peer;
	bool counts_retransmits;
	size_t retransmits;
};

struct cause_connection connection_of_socket(const struct evidence *evidence,
					     const struct socket_facts *socket,
					     struct interval time);
struct cause_connection connection_of_upstream(const struct evidence *evidence,
					       const struct slow_request *request);
