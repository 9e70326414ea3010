#include "scope_threads.h"

#include "clocks.h"
#include "kernel_access.h"
#include "proc_task.h"

#include <sys/epoll.h>

#define BAND_BYTES (64 * KIB)
/* The interval after a change. A cgroup always has it, as nothing reports who joins or leaves. */
#define BUSY_INTERVAL_NS (100 * NS_PER_MS)
#define QUIET_INTERVAL_NS NS_PER_S
#define PASSES_MAX 4

struct covered_thread {
	uint32_t tid;
	/* It has exited or run a setuid program, and its events live on only in its descendants. */
	bool has_lost_events;
	VEC(int) fds;
	size_t event_count; /* of the breakpoints' events, that are among those */
};

int scope_threads_start(struct scope_threads *all, struct error *err)
{
	all->reports_fd = epoll_create1(EPOLL_CLOEXEC);
	if (all->reports_fd < 0)
		return fail_errno(err, "cannot follow the scope's threads");
	if (scope_is_machine(all->scope)) {
		all->due_ns = UINT64_MAX;
		return 0;
	}
	/* What happens on a CPU that is offline now is found at the next interval. */
	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
		struct side_band band;
		if (side_band_open(&band, (uint32_t)cpu, BAND_BYTES, true) < 0)
			continue;
		if (!vec_push(&all->bands, band))
			return fail_memory(err);
		epoll_ctl(all->reports_fd, EPOLL_CTL_ADD, band.fd,
			  &(struct epoll_event){.events = EPOLLIN});
	}
	return 0;
}

static struct covered_thread *find_thread(const struct scope_threads *all, uint32_t tid)
{
	return vec_at(&all->threads, idmap_get(&all->thread_by_tid, tid));
}

static int keep_fd(struct covered_thread *thread, int fd)
{
	if (fd < 0 || vec_push(&thread->fds, fd))
		return LESSER(fd, 0);
	close(fd);
	return -ENOMEM;
}

static int open_events(struct breakpoints *breakpoints, struct covered_thread *thread)
{
	int r = 0;
	while (r == 0 && thread->event_count < breakpoints->defined_count) {
		r = keep_fd(thread,
			    breakpoints_open(breakpoints, thread->event_count, thread->tid));
		thread->event_count += r == 0;
	}
	/* An event that is not inherited keeps the kernel from swapping with a child's. */
	struct perf_event_attr dummy = {
		.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .disabled = 1};
	if (r == 0 && breakpoints->are_swapped && thread->fds.count == thread->event_count)
		r = keep_fd(thread, perf_open(&dummy, (pid_t)thread->tid, -1));
	return r == -ESRCH ? 0 : r;
}

static void close_events(struct covered_thread *thread)
{
	vec_each(fd, &thread->fds)
		close_fd(fd);
	vec_clear(&thread->fds);
}

static void close_threads(struct scope_threads *all)
{
	vec_each(thread, &all->threads)
		close_events(thread);
	vec_clear(&all->threads);
	idmap_clear(&all->thread_by_tid);
}

/* It has no events yet, unless it was known. NULL when memory ran out. */
static struct covered_thread *add_thread(struct scope_threads *all, uint32_t tid)
{
	if (!find_thread(all, tid) && vec_push(&all->threads, (struct covered_thread){.tid = tid}))
		(void)idmap_put(&all->thread_by_tid, tid, (uint32_t)all->threads.count - 1);
	return find_thread(all, tid);
}

static bool has_cgroup(const struct scope_threads *all)
{
	return scope_maps(all->scope).cgroup_fd >= 0;
}

static int note_new_task(struct scope_threads *all, uint32_t pid, uint32_t tid, uint32_t parent_tid)
{
	if (!find_thread(all, parent_tid) &&
	    (has_cgroup(all) || !scope_has_process(all->scope, pid)))
		return 0;
	all->due_ns = LESSER(all->due_ns, monotonic_ns() + BUSY_INTERVAL_NS);
	/* Listed even without events, so that we notice if it leaves with inherited ones. */
	struct covered_thread *thread = add_thread(all, tid);
	if (!thread)
		return -ENOMEM;
	return all->breakpoints->are_swapped && pid == tid ? open_events(all->breakpoints, thread)
							   : 0;
}

static void note_exit(struct scope_threads *all, uint32_t tid)
{
	struct covered_thread *thread = find_thread(all, tid);
	if (!thread)
		return;
	thread->has_lost_events = true;
	all->due_ns = LESSER(all->due_ns, monotonic_ns() + BUSY_INTERVAL_NS);
}

static void note_exec(struct scope_threads *all, uint32_t pid)
{
	const struct covered_thread *thread = find_thread(all, pid);
	/* A service manager moves a process into its cgroup just before. */
	if (thread ? thread->has_lost_events : has_cgroup(all))
		all->due_ns = 0;
}

static int read_reports(struct scope_threads *all)
{
	AUTO_VALUE(bytes_clear) struct bytes records = {0};
	/* Only epoll_wait() makes the descriptor unreadable again. */
	epoll_wait(all->reports_fd, (struct epoll_event[64]){0}, 64, 0);
	vec_each(band, &all->bands)
		side_band_drain(band, 0, &records);
	int failure = 0;
	struct cursor cursor = cursor_over(records.data, records.size);
	for (struct state_record record; state_record_next(&cursor, &record) > 0;) {
		if (record.type == STATE_THREAD && (record.thread.flags & THREAD_NEW))
			failure = note_new_task(all, record.thread.pid, record.thread.tid,
						record.thread.parent_tid)
					  ?: failure;
		if (record.type == STATE_SPACE && !record.space.source_pid)
			note_exec(all, record.space.pid);
		if (record.type == STATE_EXIT)
			note_exit(all, record.exit.tid);
		all->needs_renewal |= record.type == STATE_GAP;
	}
	return failure;
}

/* Returns how many of the scope's threads needed new events. */
static size_t cover_listed(struct scope_threads *all, struct scope_threads *before, int *failure)
{
	thread_ids listed = {0};
	size_t opened = 0;
	if (!scope_list_threads(all->scope, true, &listed))
		*failure = -ENOMEM;
	vec_each(tid, &listed) {
		if (find_thread(all, *tid))
			continue;
		struct covered_thread *thread = add_thread(all, *tid),
				      *known = find_thread(before, *tid);
		if (thread && known && !known->has_lost_events && !all->needs_renewal) {
			*thread = *known;
			*known = (struct covered_thread){.tid = *tid};
		}
		size_t count = thread ? thread->fds.count : 0;
		*failure = (thread ? open_events(all->breakpoints, thread) : -ENOMEM) ?: *failure;
		opened += thread && thread->fds.count > count;
	}
	vec_clear(&listed);
	return opened;
}

/*
 * Closing a thread's events takes away the copies that others have inherited, so that comes last.
 * It is also the one way to take them from a task that has left the scope.
 */
static int cover_scope(struct scope_threads *all)
{
	struct scope_threads before = {.threads = all->threads,
				       .thread_by_tid = all->thread_by_tid};
	all->threads = (__typeof__(all->threads)){0};
	all->thread_by_tid = (struct idmap){0};
	int failure = 0;
	/* A thread may start another between its listing and the opening of its events. */
	for (int pass = 0; pass < PASSES_MAX && cover_listed(all, &before, &failure); pass++)
		continue;
	all->needs_renewal = false;
	vec_each(thread, &before.threads)
		all->needs_renewal |= has_cgroup(all) && !find_thread(all, thread->tid) &&
				      proc_task_is_alive(thread->tid);
	close_threads(&before);
	return failure;
}

int scope_threads_update(struct scope_threads *all, bool at_once, struct error *err)
{
	if (scope_is_machine(all->scope))
		return 0;
	int r = read_reports(all);
	if (at_once || monotonic_ns() >= all->due_ns) {
		r = cover_scope(all) ?: r;
		all->due_ns = monotonic_ns() + (all->needs_renewal ? 0
						: has_cgroup(all)  ? BUSY_INTERVAL_NS
								   : QUIET_INTERVAL_NS);
	}
	return r < 0 ? fail_code(err, r, "cannot set probes in every thread of the scope") : 0;
}

void scope_threads_clear(struct scope_threads *all)
{
	close_threads(all);
	vec_each(band, &all->bands)
		side_band_close(band);
	vec_clear(&all->bands);
	close_fd(&all->reports_fd);
}
