#include "service_manager.h"

#include "units.h"

#include <stddef.h>
#include <string.h>

#define FEEDS_PER_TIMEOUT 3
#define FEED_MIN_NS (10 * NS_PER_MS)

static uint64_t take_number(const char *variable)
{
	const char *text = getenv(variable);
	uint64_t number = 0;
	if (text)
		parse_count(text, &number, NULL);
	unsetenv(variable);
	return number;
}

struct service_manager service_manager_find(void)
{
	struct service_manager manager = {.fd = -1, .address.sun_family = AF_UNIX};
	const char *path = getenv("NOTIFY_SOCKET");
	if (path && (*path == '/' || *path == '@') &&
	    strlen(path) < sizeof(manager.address.sun_path)) {
		memcpy(manager.address.sun_path, path, strlen(path));
		if (*path == '@')
			*manager.address.sun_path = '\0';
		manager.address_bytes =
			(socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
		manager.fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
		/* systemd may be busy at boot, but must not hold the recorder up for long. */
		setsockopt(manager.fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = 5},
			   sizeof(struct timeval));
	}
	unsetenv("NOTIFY_SOCKET");
	uint64_t pid = take_number("WATCHDOG_PID"), us = take_number("WATCHDOG_USEC");
	if (!pid || pid == (uint64_t)getpid())
		manager.watchdog_ns = LESSER(us, UINT32_MAX) * NS_PER_US;
	return manager;
}

static void tell(const struct service_manager *manager, const char *message, int flags)
{
	if (manager->fd >= 0)
		sendto(manager->fd, message, strlen(message), flags | MSG_NOSIGNAL,
		       (const struct sockaddr *)&manager->address, manager->address_bytes);
}

static void feed_watchdog(void *context)
{
	tell(context, "WATCHDOG=1", MSG_DONTWAIT);
}

void service_manager_ready(struct service_manager *manager, struct loop *loop)
{
	tell(manager, "READY=1", 0);
	if (manager->watchdog_ns)
		loop_every(loop, GREATER(manager->watchdog_ns / FEEDS_PER_TIMEOUT, FEED_MIN_NS),
			   feed_watchdog, manager, NULL);
}

void service_manager_stopping(struct service_manager *manager)
{
	if (!manager->knows_of_stop)
		tell(manager, "STOPPING=1", MSG_DONTWAIT);
	manager->knows_of_stop = true;
}

void service_manager_close(struct service_manager *manager)
{
	close_fd(&manager->fd);
}
