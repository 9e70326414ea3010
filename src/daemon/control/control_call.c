#include "control_call.h"

#include "control_socket.h"
#include "fileio.h"
#include "halted.h"
#include "runtime_dir.h"

#include <poll.h>

/* Waits are counted in rounds and not by the clock, which also runs while the client is stopped. */
#define ROUNDS_PER_S 4
#define ROUND_US (1000000 / ROUNDS_PER_S)
#define PING_AFTER_S 1
#define HALTED_MAX_S 5
#define SILENT_MAX_S 30
/* A start may wait two minutes for an earlier boot to be saved. */
#define BUSY_SILENT_MAX_S 300

struct call {
	const char *dir;
	int dir_fd, fd;
	int ping_fd;		/* negative while no ping is under way */
	unsigned silent_rounds; /* since the last sign of life */
	unsigned halted_rounds;
	uint64_t switches; /* the recorder's, in the last round */
	bool was_busy;
};

static void call_clear(struct call *call)
{
	close_fd(&call->ping_fd);
	close_fd(&call->fd);
	close_fd(&call->dir_fd);
}

static int fail_no_recorder(const char *dir, struct error *err)
{
	return fail(err, -ENOENT, "no recorder is running in %s", dir);
}

static int connect_socket(const struct call *call, int fd)
{
	struct sockaddr_un address = control_address(call->dir_fd, CONTROL_SOCKET_NAME);
	return connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ? negative_errno() : 0;
}

/* Sends a ping unless one is under way. Returns whether an earlier one has been answered. */
static bool ping(struct call *call)
{
	static const char request[] = "command=" PING_COMMAND;
	if (call->ping_fd >= 0) {
		bool is_answered =
			poll(&(struct pollfd){.fd = call->ping_fd, .events = POLLIN}, 1, 0) > 0;
		if (is_answered)
			close_fd(&call->ping_fd);
		return is_answered;
	}
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd >= 0 && connect_socket(call, fd) == 0) {
		send(fd, request, sizeof(request), MSG_NOSIGNAL);
		call->ping_fd = take_fd(&fd);
	}
	return false;
}

static int fail_silent(const struct call *call, pid_t pid, struct error *err)
{
	struct error who = {.message = ""};
	if (pid > 0)
		error_set(&who, " (pid %d)", pid);
	return fail(
		err, -ETIMEDOUT,
		"the recorder in %s%s has not answered for %u s: it is stuck, or gets no CPU; try again, or end it with `kill -KILL` and start it anew",
		call->dir, who.message, call->silent_rounds / ROUNDS_PER_S);
}

/* Call after each round without an answer. Fails once it is no use waiting any longer. */
static int check_life(struct call *call, struct error *err)
{
	bool is_busy = runtime_dir_is_busy(call->dir_fd);
	if (is_busy != call->was_busy ||
	    (++call->silent_rounds >= PING_AFTER_S * ROUNDS_PER_S && ping(call)))
		call->silent_rounds = call->halted_rounds = 0;
	call->was_busy = is_busy;

	pid_t pid = runtime_dir_holder(call->dir_fd);
	struct halted halted;
	bool is_halted = pid > 0 && process_is_halted(pid, &halted);
	/* Under strace it is stopped most of the time, and yet gets on. */
	call->halted_rounds =
		is_halted && halted.switches == call->switches ? call->halted_rounds + 1 : 0;
	call->switches = is_halted ? halted.switches : 0;
	if (is_halted && call->halted_rounds >= HALTED_MAX_S * ROUNDS_PER_S)
		return fail(err, -ETIMEDOUT, "the recorder in %s (pid %d) does not answer: %s",
			    call->dir, pid, halted.why.message);
	if (call->silent_rounds >= (is_busy ? BUSY_SILENT_MAX_S : SILENT_MAX_S) * ROUNDS_PER_S)
		return fail_silent(call, pid, err);
	return 0;
}

static int fail_connect(const char *dir, int code, struct error *err)
{
	if (code == -EACCES)
		return fail(err, code, "the recorder in %s is another user's; try sudo", dir);
	if (code == -ENOENT || code == -ECONNREFUSED)
		return fail_no_recorder(dir, err);
	return fail_code(err, code, "cannot reach the recorder in %s", dir);
}

static int open_call(struct call *call, struct error *err)
{
	static const struct timeval round = {.tv_usec = ROUND_US};
	call->dir_fd = open(call->dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (call->dir_fd >= 0)
		call->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (call->fd < 0 ||
	    setsockopt(call->fd, SOL_SOCKET, SO_SNDTIMEO, &round, sizeof(round)) < 0 ||
	    setsockopt(call->fd, SOL_SOCKET, SO_RCVTIMEO, &round, sizeof(round)) < 0)
		return fail_connect(call->dir, negative_errno(), err);
	int r;
	/* This waits only while the queue of connections is full. */
	while ((r = connect_socket(call, call->fd)) == -EAGAIN || r == -EINTR)
		if ((r = check_life(call, err)) < 0)
			return r;
	if (r < 0)
		return fail_connect(call->dir, r, err);
	/* Root may ask any user's recorder, but finds one only by being told its folder. */
	if (geteuid() != 0 && !control_peer_is_trusted(call->fd))
		return fail(err, -EPERM, "the recorder in %s is another user's", call->dir);
	return 0;
}

static int exchange(struct call *call, const struct bytes *request, struct bytes *reply,
		    int *ret_fd, struct error *err)
{
	/* A recorder that refuses us closes without reading. Its reason waits behind the reset. */
	bool is_unread = send(call->fd, request->data, request->size, MSG_NOSIGNAL) < 0;
	ssize_t size;
	while ((size = control_receive(call->fd, 0, reply, ret_fd)) == -EAGAIN ||
	       size == -ECONNRESET) {
		is_unread |= size == -ECONNRESET;
		reply->size = 0;
		int r = size == -EAGAIN ? check_life(call, err) : 0;
		if (r < 0)
			return r;
	}
	if (size < 0)
		return fail_code(err, (int)size, "no answer from the recorder in %s", call->dir);
	/* It was dying, or dead with its socket still open in a worker that it had just forked. */
	if (size == 0 && is_unread)
		return fail_no_recorder(call->dir, err);
	if (size == 0)
		return fail(err, -ECONNRESET, "the recorder in %s ended before it answered",
			    call->dir);
	const char *message = pairs_text(reply, "error");
	return message ? fail(err, -EREMOTEIO, "%s", message) : 0;
}

int control_call(const char *runtime_dir, const struct bytes *request, struct bytes *reply,
		 int *ret_fd, struct error *err)
{
	if (ret_fd)
		*ret_fd = -1;
	if (request->failed)
		return fail_memory(err);
	AUTO_FREE char *dir = NULL;
	int r = runtime_dir_find(runtime_dir, &dir, err);
	if (r < 0)
		return r;
	AUTO_VALUE(call_clear)
	struct call call = {.dir = dir, .dir_fd = -1, .fd = -1, .ping_fd = -1};
	r = open_call(&call, err);
	return r < 0 ? r : exchange(&call, request, reply, ret_fd, err);
}
