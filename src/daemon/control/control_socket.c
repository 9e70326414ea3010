#include "control_socket.h"

#include "fail.h"
#include "fileio.h"
#include "packets.h"

#include <string.h>

#define MESSAGE_MAX_BYTES 32768

struct sockaddr_un control_address(int dir_fd, const char *name)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	snprintf(address.sun_path, sizeof(address.sun_path), "%s/%s", fd_path(dir_fd).text, name);
	return address;
}

bool control_peer_is_trusted(int fd)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);
	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
	       (peer.uid == 0 || peer.uid == geteuid());
}

ssize_t control_receive(int fd, int flags, struct bytes *message, int *ret_fd)
{
	if (!bytes_extend(message, MESSAGE_MAX_BYTES))
		return -ENOMEM;
	union control_rights rights = {0};
	struct msghdr header = {.msg_iov = &(struct iovec){message->data, message->size},
				.msg_iovlen = 1,
				.msg_control = &rights,
				.msg_controllen = ret_fd ? CMSG_LEN(sizeof(int)) : 0};
	ssize_t size =
		packet_receive_with_header(fd, &header, flags | MSG_TRUNC | MSG_CMSG_CLOEXEC);
	if (ret_fd && rights.header.cmsg_type == SCM_RIGHTS)
		memcpy(ret_fd, CMSG_DATA(&rights.header), sizeof(*ret_fd));
	if (size < 0)
		return size;
	if (size > MESSAGE_MAX_BYTES)
		return -EMSGSIZE;
	message->size = (size_t)size;
	return size;
}
