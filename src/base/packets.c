#include "packets.h"

#include "fail.h"

#include <unistd.h>

/* The kernel changes the header's lengths, so it gets a copy. */
static ssize_t receive_once(int fd, struct msghdr header, int flags)
{
	ssize_t size = TEMP_FAILURE_RETRY(recvmsg(fd, &header, flags));
	return size < 0 ? negative_errno() : size;
}

ssize_t packet_receive_with_header(int fd, const struct msghdr *header, int flags)
{
	ssize_t size = receive_once(fd, *header, flags);
	if (size)
		return size;
	/* Nothing arrives after a close, so this is final. It fails after an empty packet. */
	size = receive_once(fd, *header, flags | MSG_DONTWAIT);
	return size < 0 ? 0 : size;
}

ssize_t packet_receive(int fd, void *data, size_t size, int flags)
{
	struct msghdr header = {.msg_iov = &(struct iovec){data, size}, .msg_iovlen = 1};
	return packet_receive_with_header(fd, &header, flags);
}
