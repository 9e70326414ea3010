/* A packet that its sender closes after is not lost, even if the kernel reports the end first. */
#include "unit.h"

#include "control_socket.h"
#include "packets.h"
#include "worker.h"

#include <fcntl.h>
#include <sys/syscall.h>

static int ends[2];
static bool reports_the_end_early;

/* Stands in for a race that a real kernel loses too rarely for a test. */
ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
	if (!reports_the_end_early)
		return syscall(SYS_recvmsg, fd, message, flags);
	reports_the_end_early = false;
	message->msg_controllen = 0;
	return 0;
}

static int connect_ends(void **state)
{
	return socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends);
}

static int close_ends(void **state)
{
	close_fd(&ends[0]);
	close_fd(&ends[1]);
	return 0;
}

static void close_during_the_next_read(void)
{
	close_fd(&ends[1]);
	reports_the_end_early = true;
}

static void a_workers_last_result_comes_before_its_end(void **state)
{
	char result[8];
	struct worker worker = {.fd = ends[0]};
	assert_int_equal(worker_receive(&worker, result, sizeof(result)), -EAGAIN);
	assert_int_equal(worker_send(ends[1], "last", 5), 0);
	close_during_the_next_read();
	assert_int_equal(worker_receive(&worker, result, sizeof(result)), 5);
	assert_false(reports_the_end_early);
	assert_string_equal(result, "last");
	assert_int_equal(worker_receive(&worker, result, sizeof(result)), 0);
}

static void a_reply_keeps_its_descriptor(void **state)
{
	union control_rights rights = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
	AUTO_CLOSE int sent = open("/dev/null", O_RDONLY);
	memcpy(CMSG_DATA(&rights.header), &sent, sizeof(sent));
	struct msghdr header = {.msg_iov = &(struct iovec){(char[]){"ok=1"}, 5},
				.msg_iovlen = 1,
				.msg_control = &rights,
				.msg_controllen = sizeof(rights)};
	assert_int_equal(sendmsg(ends[1], &header, 0), 5);
	close_during_the_next_read();
	AUTO_VALUE(bytes_clear) struct bytes reply = {0};
	AUTO_CLOSE int received = -1;
	assert_int_equal(control_receive(ends[0], 0, &reply, &received), 5);
	assert_false(reports_the_end_early);
	assert_true(received >= 0);
}

static void an_empty_packet_does_not_make_the_reader_wait(void **state)
{
	assert_int_equal(send(ends[1], "", 0, 0), 0);
	assert_int_equal(packet_receive(ends[0], &(char){0}, 1, 0), 0);
}

#define WITH_SOCKETS(test) cmocka_unit_test_setup_teardown(test, connect_ends, close_ends)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_SOCKETS(a_workers_last_result_comes_before_its_end),
		WITH_SOCKETS(a_reply_keeps_its_descriptor),
		WITH_SOCKETS(an_empty_packet_does_not_make_the_reader_wait),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
