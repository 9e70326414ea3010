#include "control.h"

#include "clocks.h"
#include "control_socket.h"
#include "descriptors.h"
#include "fileio.h"
#include "runtime_dir.h"

#include <poll.h>
#include <sys/stat.h>

/* This many clients may have yet to send their request. One more displaces the oldest. */
#define SILENT_CLIENTS_MAX 64

struct client {
	struct control *control;
	int fd;
	uint64_t since_ns; /* 0 for a free slot */
};

struct control {
	struct control_setup setup;
	int fd;
	int spare_fd; /* closed to accept a client when no other descriptor is left */
	struct client clients[SILENT_CLIENTS_MAX];
};

void control_reply(int client_fd, const struct bytes *reply)
{
	if (client_fd < 0)
		return;
	if (!reply->failed)
		send(client_fd, reply->data, reply->size, MSG_DONTWAIT | MSG_NOSIGNAL);
	close(client_fd);
}

void control_reply_with_file(int client_fd, int file_fd)
{
	union control_rights rights = {
		.header = {CMSG_LEN(sizeof(file_fd)), SOL_SOCKET, SCM_RIGHTS}};
	memcpy(CMSG_DATA(&rights.header), &file_fd, sizeof(file_fd));
	char reply[] = "ok=1";
	struct msghdr header = {.msg_iov = &(struct iovec){reply, sizeof(reply)},
				.msg_iovlen = 1,
				.msg_control = &rights,
				.msg_controllen = sizeof(rights)};
	sendmsg(client_fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void control_refuse(int client_fd, const char *message)
{
	AUTO_VALUE(bytes_clear) struct bytes reply = {0};
	pairs_add(&reply, "error", message);
	control_reply(client_fd, &reply);
}

static int release(struct client *client)
{
	loop_forget(client->control->setup.loop, client->fd);
	client->since_ns = 0;
	return take_fd(&client->fd);
}

/* A `stop` that a user has been told has failed must not take effect an hour later. */
static bool has_given_up(const struct control *control, int fd)
{
	struct pollfd polled = {.fd = fd};
	/* Programs close at once, since they read no answer. */
	return !control->setup.open_to_all && poll(&polled, 1, 0) > 0 && (polled.revents & POLLHUP);
}

static void on_request(void *context)
{
	struct client *client = context;
	AUTO_VALUE(bytes_clear) struct bytes request = {0};
	ssize_t size = control_receive(client->fd, MSG_DONTWAIT, &request, NULL);
	if (size == -EAGAIN)
		return;
	int fd = release(client);
	if (has_given_up(client->control, fd))
		close(fd);
	else if (size > 0)
		client->control->setup.handler(client->control->setup.context, &request, fd);
	else
		control_refuse(fd, "the request is empty or too long");
}

/* Left in the queue, the client would wait for ever, and the loop would spin on its connection. */
static bool refuse_for_shortage(struct control *control, int code)
{
	close_fd(&control->spare_fd);
	int fd = accept4(control->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	struct error err;
	error_set_errno(&err, -code, "the recorder cannot take another client");
	control_refuse(fd, err.message);
	control->spare_fd = fcntl(control->fd, F_DUPFD_CLOEXEC, 0);
	return fd >= 0;
}

/* Returns whether one was waiting. */
static bool accept_client(struct control *control)
{
	int fd = accept4(control->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (fd < 0)
		return is_descriptor_shortage(-errno) && refuse_for_shortage(control, -errno);
	if (!control->setup.open_to_all && !control_peer_is_trusted(fd)) {
		control_refuse(fd, "only root and the recorder's own user may control it");
		return true;
	}
	struct client *client = control->clients;
	for (size_t i = 1; i < SILENT_CLIENTS_MAX; i++)
		if (control->clients[i].since_ns < client->since_ns)
			client = &control->clients[i];
	if (client->since_ns)
		control_refuse(release(client), "too many clients at once; try again");
	*client = (struct client){.control = control, .fd = fd, .since_ns = monotonic_ns()};
	struct error err;
	if (loop_watch(control->setup.loop, fd, on_request, client, &err) < 0)
		control_refuse(release(client), err.message);
	else
		on_request(client);
	return true;
}

static void on_connection(void *context)
{
	accept_client(context);
}

void control_catch_up(struct control *control)
{
	for (size_t i = 0; i < SILENT_CLIENTS_MAX; i++)
		if (control->clients[i].since_ns)
			on_request(&control->clients[i]);
	for (int i = 0; i < SOMAXCONN && accept_client(control); i++)
		continue;
}

DEFINE_AUTO(struct control *, control_free)

int control_listen(const struct control_setup *setup, struct control **ret, struct error *err)
{
	AUTO(control_free) struct control *control = calloc(1, sizeof(*control));
	if (!control)
		return fail_memory(err);
	control->setup = *setup;
	control->spare_fd = -1;
	struct sockaddr_un address = control_address(setup->dir_fd, setup->name);
	/* The folder's lock is ours, so a socket there is a dead recorder's. */
	remove_socket(setup->dir_fd, setup->name);
	control->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (control->fd >= 0)
		control->spare_fd = fcntl(control->fd, F_DUPFD_CLOEXEC, 0);
	/* Nobody can connect before listen(). */
	if (control->spare_fd < 0 ||
	    bind(control->fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    chmod(address.sun_path, setup->open_to_all ? 0666 : 0600) < 0 ||
	    listen(control->fd, SOMAXCONN) < 0)
		return fail_errno(err, "cannot create the socket '%s' in the runtime folder",
				  setup->name);
	int r = loop_watch(setup->loop, control->fd, on_connection, control, err);
	if (r < 0)
		return r;
	*ret = TAKE(control);
	return 0;
}

void control_free(struct control *control)
{
	if (!control)
		return;
	for (size_t i = 0; i < SILENT_CLIENTS_MAX; i++)
		if (control->clients[i].since_ns)
			control_refuse(release(&control->clients[i]), "the recorder has stopped");
	loop_forget(control->setup.loop, control->fd);
	close_fd(&control->spare_fd);
	close_fd(&control->fd);
	free(control);
}
