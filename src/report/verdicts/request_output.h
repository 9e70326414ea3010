/* What is said of a slow request or a late event loop, beside what is said of any stall. */
#pragma once

#include "json.h"
#include "slow_requests.h"

/* "waiting to be read 3 ms, being worked on 80 ms" */
struct error request_stages_text(const struct slow_request *request);
/* Rows of `explain`'s evidence. */
void show_request_rows(const struct slow_request *request);
/* The keys of a stall. They are null unless it is a request's, so `request` may be NULL. */
void json_request(struct json *json, const struct slow_request *request);
