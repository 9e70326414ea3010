/*
 * Reads from SOCK_SEQPACKET sockets. Linux looks for a packet first and for a closed peer second,
 * so a plain read reports the end if the peer sends and closes in between. These miss no packet.
 */
#pragma once

#include <sys/socket.h>

/* Each returns the packet's size, 0 at the end, or a negative errno, but never -EINTR. */
ssize_t packet_receive(int fd, void *data, size_t size, int flags);
ssize_t packet_receive_with_header(int fd, const struct msghdr *header, int flags);
