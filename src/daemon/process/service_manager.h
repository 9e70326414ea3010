/* Reports the daemon's state to systemd, if there is one, by the datagrams of sd_notify(3). */
#pragma once

#include "loop.h"

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

struct service_manager {
	int fd; /* negative if there is none */
	struct sockaddr_un address;
	socklen_t address_bytes;
	uint64_t watchdog_ns; /* 0 if it has none */
	bool knows_of_stop;
};

/* Removes systemd's variables from the environment, so that a hook cannot notify it as us. */
struct service_manager service_manager_find(void);
/* From now on the loop also feeds the watchdog. */
void service_manager_ready(struct service_manager *manager, struct loop *loop);
void service_manager_stopping(struct service_manager *manager);
void service_manager_close(struct service_manager *manager);
