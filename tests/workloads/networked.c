/* Stalls in which no thread is slow, but TCP or another machine. Each prints the ports involved. */
#include "loopback.h"
#include "planted.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>

static int ends[2];
static bool client_splits;

static int port_of(int fd)
{
	struct sockaddr_in address = {0};
	MUST(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}));
	return ntohs(address.sin_port);
}

static void connect_ends(void)
{
	tcp_pair(ends);
	printf("%d %d\n", port_of(ends[0]), port_of(ends[1]));
}

static void send_message(int fd, bool splits)
{
	MUST(write(fd, "head", splits ? 2 : 4));
	if (splits)
		MUST(write(fd, "ad", 2));
}

static void receive_message(int fd)
{
	char message[4];
	for (size_t got = 0; got < sizeof(message);)
		got += (size_t)MUST(read(fd, message + got, sizeof(message) - got));
}

static void *serve(void *unused)
{
	become("server", 1);
	for (;;) {
		receive_message(ends[1]);
		send_message(ends[1], !client_splits);
	}
	return unused;
}

KEPT void guilty_exchanges(void)
{
	for (long ms = 0; ms < stall_ms; ms += 40) {
		send_message(ends[0], client_splits);
		receive_message(ends[0]);
	}
	AFTERWARDS();
}

/* two-writes client|server: that end sends each message in two parts. */
static void two_writes(char **argv)
{
	client_splits = argv[0] && strcmp(argv[0], "client") == 0;
	connect_ends();
	start_thread(serve, NULL);
	request(guilty_exchanges);
}

/* The kernel sends what TCP_CORK holds back after 200 ms. */
static void corked(char **argv)
{
	(void)argv;
	stall_ms = 1;
	client_splits = true;
	connect_ends();
	MUST(setsockopt(ends[0], IPPROTO_TCP, TCP_CORK, &(int){1}, sizeof(int)));
	start_thread(serve, NULL);
	request(guilty_exchanges);
}

KEPT void guilty_upload(void)
{
	static char block[1 << 16];
	while (write(ends[0], block, sizeof(block)) == sizeof(block))
		continue;
}

/* The server reads nothing, and the client gives up. */
static void unread(char **argv)
{
	(void)argv;
	connect_ends();
	struct timeval limit = {.tv_usec = stall_ms * 1000};
	MUST(setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)));
	request(guilty_upload);
}

KEPT void guilty_poll(void)
{
	send_byte(ends[0]);
	poll(&(struct pollfd){ends[0], POLLIN}, 1, (int)stall_ms);
	AFTERWARDS();
}

/* To its client, a server that never answers is no different from another machine. */
static void silent(char **argv)
{
	(void)argv;
	connect_ends();
	request(guilty_poll);
}

static struct sockaddr_in address;
static int listener;

static void *accept_late(void *unused)
{
	become("server", 1);
	usleep(300000);
	MUST(accept(listener, NULL, NULL));
	return unused;
}

KEPT void guilty_connect(void)
{
	printf("%d %d\n", port_of(connect_to(&address)), port_of(listener));
}

/* The listen queue is full, so the client's first packet is dropped, and sent again after 1 s. */
static void full_queue(char **argv)
{
	(void)argv;
	listener = bind_loopback(SOCK_STREAM, &address);
	MUST(listen(listener, 0));
	connect_to(&address);
	start_thread(accept_late, NULL);
	request(guilty_connect);
}

KEPT void guilty_look_up(void)
{
	struct addrinfo *found;
	if (getaddrinfo("orders.test.", NULL, &(struct addrinfo){.ai_family = AF_INET}, &found) ==
	    0)
		errx(1, "some name server has answered");
}

/* Run it in a network namespace of its own, whose name server is 127.0.0.1. */
static void dns(char **argv)
{
	(void)argv;
	address.sin_port = htons(53);
	bind_loopback(SOCK_DGRAM, &address);
	request(guilty_look_up);
}

int main(int argc, char **argv)
{
	static const struct workload workloads[] = {
		{"two-writes", two_writes},
		{"corked", corked},
		{"unread", unread},
		{"silent", silent},
		{"full-queue", full_queue},
		{"dns", dns},
		{0},
	};
	set_the_scene();
	return run_workload(workloads, argc, argv);
}
