#include "wall_clock.h"

#include "clocks.h"

#include <sys/timerfd.h>
#include <unistd.h>

/* NTP slews both clocks alike, so their distance changes only by jumps. */
#define JUMP_MIN_NS (100 * NS_PER_US)
#define READING_MAX_NS (20 * NS_PER_US)
#define READING_TRIES 8

void wall_clock_rearm(const struct wall_clock *clock)
{
	uint64_t expirations;
	while (read(clock->fd, &expirations, sizeof(expirations)) > 0)
		continue;
	struct itimerspec never = {.it_value.tv_sec = INT64_MAX};
	timerfd_settime(clock->fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, NULL);
}

void wall_clock_init(struct wall_clock *clock)
{
	*clock = (struct wall_clock){
		.fd = timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK | TFD_CLOEXEC)};
	wall_clock_rearm(clock);
}

bool wall_clock_check(struct wall_clock *clock, struct state_record *ret)
{
	struct state_record best = {.type = STATE_CLOCK};
	uint64_t best_error_ns = UINT64_MAX;
	for (int try = 0; try < READING_TRIES && best_error_ns > READING_MAX_NS; try++) {
		uint64_t before_ns = monotonic_ns(), wall_ns = clock_ns(CLOCK_REALTIME);
		uint64_t error_ns = monotonic_ns() - before_ns;
		if (error_ns < best_error_ns) {
			best_error_ns = error_ns;
			best.time_ns = before_ns + error_ns / 2;
			best.clock.wall_ns = wall_ns;
		}
	}
	uint64_t offset_ns = best.clock.wall_ns - best.time_ns;
	bool jumped =
		!clock->confirmed_ns || (uint64_t)llabs((long long)(offset_ns - clock->offset_ns)) >
						JUMP_MIN_NS + best_error_ns;
	best.clock.unsure_from_ns = clock->confirmed_ns;
	clock->confirmed_ns = best.time_ns;
	if (jumped) {
		clock->offset_ns = offset_ns;
		*ret = best;
	}
	return jumped;
}
