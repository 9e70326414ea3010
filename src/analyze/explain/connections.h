/* Names the connection on which a thread or a request waited, and says what TCP did on it. */
#pragma once

#include "cause_tree.h"

struct cause_connection connection_of_socket(const struct evidence *evidence,
					     const struct socket_facts *socket,
					     struct interval time);
struct cause_connection connection_of_upstream(const struct evidence *evidence,
					       const struct slow_request *request);
