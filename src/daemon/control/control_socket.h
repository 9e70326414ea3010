/* What both ends of the control socket share. */
#pragma once

#include "vec.h"

#include <sys/socket.h>
#include <sys/un.h>

/* Any answer to it shows that the recorder's event loop is running. */
#define PING_COMMAND "ping"

/* Room for the one descriptor that a message may carry. */
union control_rights {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};

/* Through the folder's descriptor, since a socket's path may have only 107 bytes. */
struct sockaddr_un control_address(int dir_fd, const char *name);
/* Whether it is root, or our own user. */
bool control_peer_is_trusted(int fd);
/* Returns the size, 0 if the peer has closed, or a negative errno. `ret_fd` may be NULL. */
ssize_t control_receive(int fd, int flags, struct bytes *message, int *ret_fd);
