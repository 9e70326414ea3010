/*
 * exchange tcp|unix|syscalls CPU: for each number that it reads, it times that many requests of one
 * byte between two processes on that CPU, or that many plain system calls. It prints nanoseconds.
 */
#include "common.h"

#include <arpa/inet.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

/* An event loop, which is what costs the recorder most. */
static _Noreturn void serve(int listener)
{
	int client = (int)MUST(accept(listener, NULL, NULL)), loop = (int)MUST(epoll_create1(0));
	struct epoll_event event = {.events = EPOLLIN};
	MUST(epoll_ctl(loop, EPOLL_CTL_ADD, client, &event));
	for (char byte; epoll_wait(loop, &event, 1, -1) == 1 && read(client, &byte, 1) == 1;)
		MUST(write(client, &byte, 1));
	exit(0);
}

static int start_server(bool is_unix)
{
	union {
		struct sockaddr any;
		struct sockaddr_in inet;
		struct sockaddr_storage room;
	} address = {.inet = {.sin_family = is_unix ? AF_UNIX : AF_INET,
			      .sin_addr.s_addr = htonl(INADDR_LOOPBACK)}};
	int listener = (int)MUST(socket(address.any.sa_family, SOCK_STREAM, 0));
	/* Given its family alone, a Unix socket gets a name from the kernel. */
	socklen_t size = is_unix ? sizeof(sa_family_t) : sizeof(address.inet);
	MUST(bind(listener, &address.any, size));
	MUST(listen(listener, 1));
	size = sizeof(address);
	MUST(getsockname(listener, &address.any, &size));
	if (!MUST(fork()))
		serve(listener);
	int client = (int)MUST(socket(address.any.sa_family, SOCK_STREAM, 0));
	MUST(connect(client, &address.any, size));
	return client;
}

static long long now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "name a mode and a CPU");
	pin(number(argv[2]));
	int client = strcmp(argv[1], "syscalls") ? start_server(strcmp(argv[1], "unix") == 0) : -1;
	for (char line[32], byte = 0; fgets(line, sizeof(line), stdin);) {
		long long start_ns = now_ns();
		for (long left = number(line); left; left--)
			if (client < 0
				    ? syscall(SYS_getppid) < 0
				    : write(client, &byte, 1) != 1 || read(client, &byte, 1) != 1)
				err(1, "an exchange failed");
		printf("%lld\n", now_ns() - start_ns);
		fflush(stdout);
	}
	return 0;
}
