/* interrupted MS: spins in a signal's handler, which has interrupted a function without a frame. */
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#define BEFORE_MS 100
#define KEPT static __attribute__((noinline))

static volatile sig_atomic_t is_over;
static volatile int depth_reached;

KEPT void spin_in_handler(void)
{
	while (!is_over)
		continue;
}

static void end(int signal)
{
	is_over = signal;
}

static void handle(int signal)
{
	spin_in_handler();
	is_over = signal;
}

KEPT void await_signal(void)
{
	while (!is_over)
		continue;
	depth_reached = 0;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
KEPT void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else
		await_signal();
	depth_reached = depth;
}

int main(int count, char **arguments)
{
	long all_ms = BEFORE_MS + (count > 1 ? strtol(arguments[1], NULL, 10) : 0);
	signal(SIGVTALRM, handle);
	signal(SIGPROF, end);
	setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = BEFORE_MS * 1000L}, NULL);
	setitimer(ITIMER_PROF,
		  &(struct itimerval){.it_value = {all_ms / 1000, all_ms % 1000 * 1000}}, NULL);
	descend(count);
	return depth_reached != count;
}
