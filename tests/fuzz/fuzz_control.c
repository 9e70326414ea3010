/*
 * Messages, over real sockets in the scratch folder. The first piece says which way the others go:
 * to a recorder's two sockets, or as its answer to one of the commands that ask it.
 */
#include "fuzz.h"

#include "clocks.h"
#include "control.h"
#include "fileio.h"
#include "pairs.h"
#include "recorder_inside.h"
#include "summary.h"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/socket.h>
#include <sys/un.h>

#define HERE "--runtime-dir", "."

static const struct invocation clients[] = {
	{&status_command, {HERE}},
	{&status_command, {HERE, "--json"}},
	{&snapshot_command, {HERE}, .prints_paths = true},
	{&snapshot_command, {HERE, "--json", "--reason", "why"}},
	{&reload_command, {HERE}},
	{&reload_command, {HERE, "--json"}},
	{&top_command, {HERE, "--once"}},
	{&top_command, {HERE, "--reset"}},
};

/* A client waits for its answer, so a thread gives it, through the recorder's own socket code. */
static struct {
	sem_t asked, answered;
	struct loop *loop;
	struct bytes reply;
	bool has_replied;
} server;

static void on_request(void *context, const struct bytes *request, int client_fd)
{
	(void)context;
	CLAIM(pairs_text(request, "command"));
	control_reply(client_fd, &server.reply);
	server.has_replied = true;
}

static void *serve(void *context)
{
	for (;;) {
		TEMP_FAILURE_RETRY(sem_wait(&server.asked));
		for (server.has_replied = false; !server.has_replied;)
			loop_step(server.loop, UINT64_MAX);
		sem_post(&server.answered);
	}
	return context;
}

static void start_server(void)
{
	pthread_t thread;
	CLAIM(sem_init(&server.asked, 0, 0) == 0 && sem_init(&server.answered, 0, 0) == 0);
	CLAIM(loop_new(&server.loop, NULL) == 0 && pthread_create(&thread, NULL, serve, NULL) == 0);
}

static void answer(const struct invocation *client, int dir_fd, struct cursor reply)
{
	if (!server.loop)
		start_server();
	server.reply = (struct bytes){(uint8_t *)reply.data, reply.size};
	struct control *control;
	struct control_setup setup = {server.loop, dir_fd, CONTROL_SOCKET_NAME, false, on_request};
	CLAIM(control_listen(&setup, &control, NULL) == 0);
	sem_post(&server.asked);
	invoke(client);
	TEMP_FAILURE_RETRY(sem_wait(&server.answered));
	control_free(control);
}

/* A recovered recording's summary is decoded and encoded again, which must lose nothing more. */
static void check_summary(struct cursor message)
{
	AUTO_VALUE(bytes_clear) struct bytes once = {0};
	AUTO_VALUE(bytes_clear) struct bytes twice = {0};
	struct summary summary =
		summary_decode(&(struct bytes){(uint8_t *)message.data, message.size});
	summary_encode(&summary, &once);
	summary = summary_decode(&once);
	summary_encode(&summary, &twice);
	CLAIM(once.size == twice.size && memcmp(once.data, twice.data, once.size) == 0);
}

static void on_ring(void *context, const struct greeting *greeting)
{
	(void)context;
	CLAIM(greeting->ring_id && greeting->pid == (uint32_t)getpid() &&
	      greeting->uid == geteuid());
}

static void on_trigger(void *context, uint32_t pid, uint32_t uid, const char *reason,
		       const struct stall *span)
{
	(void)context;
	CLAIM(pid == (uint32_t)getpid() && uid == geteuid() && !reason != !span);
	CLAIM(span ? span->start_ns + span->duration_ns <= monotonic_ns()
		   : *reason && strlen(reason) <= APP_STRING_MAX_BYTES);
}

static int send_to(struct sockaddr_un address, struct cursor message)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	CLAIM(connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0);
	CLAIM(send(fd, message.data, message.size, MSG_NOSIGNAL) == (ssize_t)message.size);
	return fd;
}

/* One that is stopping reads each request, and does nothing that needs a kernel. */
static void send_to_recorder(int dir_fd, struct cursor input)
{
	AUTO(loop_free) struct loop *loop = NULL;
	CLAIM(loop_new(&loop, NULL) == 0);
	static const struct recorder_config config;
	struct recorder recorder = {
		.parts = {.loop = loop, .config = &config, .runtime.fd = dir_fd}, .stopping = true};
	struct programs_listener listener = {.on_ring = on_ring, .on_trigger = on_trigger};
	struct control_setup control = {loop,  dir_fd,		CONTROL_SOCKET_NAME,
					false, recorder_answer, &recorder};
	struct error err;
	CLAIM(programs_start(&recorder.parts, listener, &recorder.parts.programs, &err) == 0);
	CLAIM(control_listen(&control, &recorder.control, &err) == 0);
	for (struct cursor message; piece_next(&input, &message);) {
		close(send_to((struct sockaddr_un){AF_UNIX, APP_SOCKET_NAME}, message));
		programs_catch_up(recorder.parts.programs);
		size_t waiting = recorder.stop_clients.count;
		AUTO_CLOSE int fd =
			send_to((struct sockaddr_un){AF_UNIX, CONTROL_SOCKET_NAME}, message);
		control_catch_up(recorder.control);
		CLAIM(recv(fd, &(char){0}, 1, MSG_DONTWAIT) == 1 ||
		      recorder.stop_clients.count > waiting);
	}
	vec_each(fd, &recorder.stop_clients)
		close(*fd);
	vec_clear(&recorder.stop_clients);
	control_free(recorder.control);
	programs_free(recorder.parts.programs);
}

static void run(struct cursor input)
{
	uint8_t way;
	piece_copy(&input, &way, sizeof(way));
	way %= ARRAY_SIZE(clients) + 1;
	AUTO_CLOSE int dir_fd = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (way == ARRAY_SIZE(clients)) {
		send_to_recorder(dir_fd, input);
		return;
	}
	struct cursor reply;
	piece_next(&input, &reply);
	answer(&clients[way], dir_fd, reply);
	check_summary(reply);
}

const struct target fuzz_control = {"control", run};
