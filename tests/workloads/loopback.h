/* Sockets on this machine, for planted stalls. */
#pragma once

#include "common.h"

#include <netinet/in.h>
#include <sys/socket.h>

/* A port of 0 in `*address` is replaced by a free one. */
static inline int bind_loopback(int type, struct sockaddr_in *address)
{
	int fd = (int)MUST(socket(AF_INET, type, 0));
	address->sin_family = AF_INET;
	address->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	MUST(bind(fd, (struct sockaddr *)address, sizeof(*address)));
	MUST(getsockname(fd, (struct sockaddr *)address, &(socklen_t){sizeof(*address)}));
	return fd;
}

static inline int connect_to(const struct sockaddr_in *address)
{
	int fd = (int)MUST(socket(AF_INET, SOCK_STREAM, 0));
	MUST(connect(fd, (const struct sockaddr *)address, sizeof(*address)));
	return fd;
}

/* The client's end comes first. */
static inline void tcp_pair(int ends[2])
{
	struct sockaddr_in address = {0};
	int listener = bind_loopback(SOCK_STREAM, &address);
	MUST(listen(listener, 1));
	ends[0] = connect_to(&address);
	ends[1] = (int)MUST(accept(listener, NULL, NULL));
	close(listener);
}
