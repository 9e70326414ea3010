#include "loop.h"

#include "clocks.h"
#include "vec.h"

#include <sys/epoll.h>

struct watch {
	loop_callback callback;
	void *context;
};

struct timer {
	struct watch watch;
	uint64_t period_ns, due_ns;
};

struct loop {
	int epoll_fd;
	VEC(struct watch) by_fd;
	VEC(struct timer) timers;
};

int loop_new(struct loop **ret, struct error *err)
{
	AUTO(loop_free) struct loop *loop = calloc(1, sizeof(*loop));
	if (!loop)
		return fail_memory(err);
	loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (loop->epoll_fd < 0)
		return fail_errno(err, "cannot create an event loop");
	*ret = TAKE(loop);
	return 0;
}

void loop_free(struct loop *loop)
{
	if (!loop)
		return;
	close_fd(&loop->epoll_fd);
	vec_clear(&loop->by_fd);
	vec_clear(&loop->timers);
	free(loop);
}

int loop_watch(struct loop *loop, int fd, loop_callback callback, void *context, struct error *err)
{
	while (loop->by_fd.count <= (size_t)fd)
		if (!vec_push(&loop->by_fd, (struct watch){0}))
			return fail_memory(err);
	struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
	if (epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0)
		return fail_errno(err, "cannot watch a descriptor");
	loop->by_fd.items[fd] = (struct watch){callback, context};
	return 0;
}

void loop_forget(struct loop *loop, int fd)
{
	if (fd < 0 || (size_t)fd >= loop->by_fd.count || !loop->by_fd.items[fd].callback)
		return;
	epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
	loop->by_fd.items[fd] = (struct watch){0};
}

static uint64_t next_multiple(uint64_t period_ns)
{
	return (monotonic_ns() / period_ns + 1) * period_ns;
}

int loop_every(struct loop *loop, uint64_t period_ns, loop_callback callback, void *context,
	       struct error *err)
{
	struct timer timer = {.watch = {callback, context},
			      .period_ns = period_ns,
			      .due_ns = next_multiple(period_ns)};
	vec_each(cancelled, &loop->timers) {
		if (cancelled->due_ns == UINT64_MAX) {
			*cancelled = timer;
			return 0;
		}
	}
	return vec_push(&loop->timers, timer) ? 0 : fail_memory(err);
}

void loop_cancel(struct loop *loop, const void *context)
{
	vec_each(timer, &loop->timers)
		if (timer->watch.context == context)
			timer->due_ns = UINT64_MAX;
}

void loop_step(struct loop *loop, uint64_t deadline_ns)
{
	vec_each(timer, &loop->timers)
		deadline_ns = LESSER(deadline_ns, timer->due_ns);
	struct epoll_event events[32];
	int count = epoll_wait(loop->epoll_fd, events, ARRAY_SIZE(events), ms_until(deadline_ns));
	for (int i = 0; i < count; i++) {
		struct watch watch = loop->by_fd.items[events[i].data.fd];
		if (watch.callback)
			watch.callback(watch.context);
	}
	uint64_t now = monotonic_ns();
	for (size_t i = 0; i < loop->timers.count; i++) {
		struct timer *timer = &loop->timers.items[i];
		if (timer->due_ns <= now) {
			timer->due_ns = next_multiple(timer->period_ns);
			timer->watch.callback(timer->watch.context);
		}
	}
}
