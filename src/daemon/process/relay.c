#include "relay.h"

#include "fileio.h"
#include "packets.h"

#include <poll.h>
#include <sys/socket.h>

#define FINISH_WAIT_MS 2000

static int copy_messages(void *context, int fd)
{
	const struct relay *relay = context;
	char message[sizeof(relay->out->buffer)];
	for (ssize_t size; (size = packet_receive(fd, message, sizeof(message), 0)) > 0;)
		write_all(relay->real_fd, message, (size_t)size);
	return 0;
}

int relay_start(struct relay *relay, struct output *out, struct error *err)
{
	*relay = (struct relay){.out = out, .real_fd = out->fd};
	struct worker_job job = {.name = "lookback-log",
				 .run = copy_messages,
				 .context = relay,
				 .outlives_parent = true};
	int r = worker_start(&job, &relay->worker, err);
	if (r < 0)
		return r;
	fcntl(relay->worker.fd, F_SETFL, O_NONBLOCK);
	out->fd = relay->worker.fd;
	return 0;
}

void relay_stop(struct relay *relay)
{
	if (!relay->worker.pid)
		return;
	relay->out->fd = relay->real_fd;
	relay->out->error = 0;
	shutdown(relay->worker.fd, SHUT_WR);
	if (poll(&(struct pollfd){.fd = relay->worker.fd, .events = POLLIN}, 1, FINISH_WAIT_MS) > 0)
		worker_finish(&relay->worker, NULL);
	worker_leave(&relay->worker);
}
