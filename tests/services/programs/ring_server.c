/* Answers one client through io_uring. A request is a digit: the tenths of a second to take. */
#include <arpa/inet.h>
#include <liburing.h>
#include <stdlib.h>
#include <unistd.h>

static int complete(struct io_uring *ring)
{
	struct io_uring_cqe *done;
	if (io_uring_submit(ring) < 0 || io_uring_wait_cqe(ring, &done) < 0)
		exit(1);
	int result = done->res;
	io_uring_cqe_seen(ring, done);
	return result;
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = {.sin_family = AF_INET,
				      .sin_port = htons((uint16_t)strtol(argv[argc - 1], NULL, 10)),
				      .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	struct io_uring ring;
	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(listener, 8) < 0 || io_uring_queue_init(8, &ring, 0) < 0)
		return 1;
	io_uring_prep_accept(io_uring_get_sqe(&ring), listener, NULL, NULL, 0);
	for (int client = complete(&ring);;) {
		char digit = '0';
		io_uring_prep_recv(io_uring_get_sqe(&ring), client, &digit, 1, 0);
		if (complete(&ring) != 1)
			return 0;
		if (digit != '0')
			usleep((useconds_t)(digit - '0') * 100000);
		io_uring_prep_send(io_uring_get_sqe(&ring), client, &digit, 1, 0);
		complete(&ring);
	}
}
