#include "worker.h"

#include "cleanup.h"
#include "clocks.h"
#include "packets.h"
#include "units.h"
#include "vec.h"
#include "yielding.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define ABANDON_WAIT_MS 100

/* Those that have not been reaped. Like its children, this is the process's own. */
static VEC(struct child {
	pid_t pid;
	bool is_abandoned;
}) children;
static uint64_t reaped_cpu_ns;

static uint64_t timeval_ns(struct timeval time)
{
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_usec * NS_PER_US;
}

static pid_t reap(pid_t pid, int *status, int flags)
{
	struct rusage usage = {0};
	pid_t reaped = TEMP_FAILURE_RETRY(wait4(pid, status, flags, &usage));
	reaped_cpu_ns += timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime);
	for (size_t i = children.count; reaped && i-- > 0;)
		if (children.items[i].pid == pid)
			children.items[i] = children.items[--children.count];
	return reaped;
}

static void reap_abandoned(void)
{
	for (size_t i = children.count; i-- > 0;)
		if (children.items[i].is_abandoned)
			reap(children.items[i].pid, NULL, WNOHANG);
}

uint64_t workers_cpu_ns(void)
{
	uint64_t total_ns = reaped_cpu_ns;
	vec_each(child, &children) {
		clockid_t clock;
		struct timespec time;
		if (clock_getcpuclockid(child->pid, &clock) == 0 &&
		    clock_gettime(clock, &time) == 0)
			total_ns += timespec_ns(time);
	}
	return total_ns;
}

/* Closes from `first` up to the next kept descriptor, and returns that one. */
static int close_until_kept(int first, const int *keep, size_t count, int also)
{
	int next = also >= first ? also : INT_MAX;
	for (size_t i = 0; i < count; i++)
		if (keep[i] >= first && keep[i] < next)
			next = keep[i];
	if (next > first)
		close_range((unsigned)first, (unsigned)next - 1, 0);
	return next;
}

static void close_all_but(const int *keep, size_t count, int also)
{
	for (int kept = STDERR_FILENO; kept != INT_MAX;)
		kept = close_until_kept(kept + 1, keep, count, also);
}

int worker_start(const struct worker_job *job, struct worker *ret, struct error *err)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fail_errno(err, "cannot start %s", job->name);
	AUTO_CLOSE int ours = ends[0];
	AUTO_CLOSE int theirs = ends[1];
	reap_abandoned();
	pid_t parent = getpid();
	bool was_yielding = is_yielding();
	pid_t pid = fork();
	if (pid < 0)
		return fail_errno(err, "cannot start %s", job->name);
	/* Both do it, since either may be kept from a CPU. */
	if (was_yielding)
		yielding_end(pid);
	if (pid == 0) {
		prctl(PR_SET_NAME, job->name);
		children.count = reaped_cpu_ns = 0;
		capabilities_keep(job->capabilities);
		if (!job->runs_programs)
			prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
		if (!job->outlives_parent &&
		    (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent))
			_exit(ECANCELED);
		close_all_but(job->keep_fds, job->keep_count, theirs);
		if (was_yielding && job->yields_with_parent)
			yielding_begin();
		_exit(-job->run(job->context, theirs));
	}
	(void)vec_push(&children, (struct child){pid});
	*ret = (struct worker){.pid = pid, .fd = take_fd(&ours)};
	return 0;
}

int worker_watch(struct worker *worker, struct loop *loop, loop_callback on_message, void *context,
		 struct error *err)
{
	worker->loop = loop;
	int r = loop_watch(loop, worker->fd, on_message, context, err);
	if (r < 0)
		worker_abandon(worker);
	return r;
}

void worker_leave(struct worker *worker)
{
	if (!worker->pid)
		return;
	if (worker->loop)
		loop_forget(worker->loop, worker->fd);
	close_fd(&worker->fd);
	worker->pid = 0;
}

int worker_send(int fd, const void *message, size_t size)
{
	if (size && TEMP_FAILURE_RETRY(send(fd, message, size, MSG_NOSIGNAL)) < 0)
		return negative_errno();
	return 0;
}

ssize_t worker_receive(const struct worker *worker, void *message, size_t size)
{
	ssize_t got = packet_receive(worker->fd, message, size, MSG_DONTWAIT);
	return got < 0 && got != -EAGAIN ? 0 : got;
}

int worker_finish(struct worker *worker, struct error *err)
{
	int status = 0;
	pid_t reaped = reap(worker->pid, &status, 0);
	worker_leave(worker);
	if (reaped < 0)
		return fail_errno(err, "its worker process is lost");
	if (WIFSIGNALED(status))
		return fail(err, -ECANCELED, "its worker process was killed (%s)",
			    strsignal(WTERMSIG(status)));
	if (WEXITSTATUS(status))
		return fail_code(err, -WEXITSTATUS(status), "its worker process failed");
	return 0;
}

void worker_abandon(struct worker *worker)
{
	if (!worker->pid)
		return;
	kill(worker->pid, SIGKILL);
	struct pollfd closed = {.fd = worker->fd, .events = POLLRDHUP};
	if (poll(&closed, 1, ABANDON_WAIT_MS) > 0)
		worker_finish(worker, NULL);
	vec_each(child, &children)
		child->is_abandoned |= child->pid == worker->pid;
	worker_leave(worker);
}
