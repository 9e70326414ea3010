/* A slow request or a late event loop, as readers see it. */
#pragma once

#include "request_layout.h"

#include <stdbool.h>
#include <stdint.h>

/* It owns all its data. */
struct request_facts {
	struct request_detail detail; /* its times are in order, and within the occurrence's */
	char path[SOCKET_PATH_BYTES]; /* of a Unix socket, or empty */
};

/* `bytes` follow the occurrence in its record, and hold at least a request_detail. */
struct request_facts request_decode(const void *bytes, uint32_t size, uint64_t start_ns,
				    uint64_t end_ns);

struct endpoint_text {
	char text[56];
};

/* "10.0.0.7:5432", "[::1]:80" or "pid 77"; empty if it is not known. */
struct endpoint_text endpoint_text(const struct endpoint *endpoint);
/* "answered", "open", "given_up" or "unanswered" */
const char *request_outcome_name(enum request_outcome outcome);
