#include "request.h"

#include "cleanup.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

struct request_facts request_decode(const void *bytes, uint32_t size, uint64_t start_ns,
				    uint64_t end_ns)
{
	struct request_facts facts = {0};
	struct request_detail *detail = &facts.detail;
	if (size)
		memcpy(&facts, bytes, LESSER(size, sizeof(facts) - 1));
	__u64 *times[] = {&detail->accept_ns, &detail->read_ns, &detail->aside_ns,
			  &detail->resume_ns};
	for (size_t i = 0; i < ARRAY_SIZE(times); i++)
		start_ns = *times[i] = LESSER(GREATER(*times[i], start_ns), end_ns);
	detail->outcome = LESSER(detail->outcome, REQUEST_UNANSWERED);
	return facts;
}

struct endpoint_text endpoint_text(const struct endpoint *endpoint)
{
	struct endpoint_text out = {""};
	struct in6_addr long_address;
	memcpy(&long_address, endpoint->address, sizeof(long_address));
	char address[INET6_ADDRSTRLEN];
	/* A listener on [::] sees clients of IPv4 as ::ffff:a.b.c.d. */
	bool is_mapped = endpoint->family == FAMILY_IPV6 && IN6_IS_ADDR_V4MAPPED(&long_address);
	if (endpoint->family == FAMILY_IPV4 || is_mapped)
		snprintf(out.text, sizeof(out.text), "%s:%u",
			 inet_ntop(AF_INET, &endpoint->address[is_mapped ? 3 : 0], address,
				   sizeof(address)),
			 endpoint->port);
	else if (endpoint->family == FAMILY_IPV6)
		snprintf(out.text, sizeof(out.text), "[%s]:%u",
			 inet_ntop(AF_INET6, &long_address, address, sizeof(address)),
			 endpoint->port);
	else if (endpoint->family == FAMILY_UNIX && endpoint->address[0])
		snprintf(out.text, sizeof(out.text), "pid %u", endpoint->address[0]);
	return out;
}

const char *request_outcome_name(enum request_outcome outcome)
{
	static const char *const names[] = {[REQUEST_ANSWERED] = "answered",
					    [REQUEST_OPEN] = "open",
					    [REQUEST_GIVEN_UP] = "given_up",
					    [REQUEST_UNANSWERED] = "unanswered"};
	return names[outcome];
}
