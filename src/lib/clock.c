/*
 * A writer reads the kernel's clock at least every 100 us, and counts cycles in between. So its
 * times follow the kernel's through NTP, suspend and any length of uptime, and a page needs no
 * conversion later. The cycles' rate is measured against the same clock.
 */
#include "clock.h"

#include "settings.h"

#include <time.h>

#define WINDOW_NS 100000ULL
/* Both ends of a measurement are good to tens of nanoseconds. */
#define MEASURE_MIN_NS (2 * NS_PER_MS)
#define MEASURE_MAX_NS (10 * NS_PER_S)

static struct {
	uint32_t ns_per_tick; /* 0 unless the last two measurements agreed */
	uint32_t measured;
	uint64_t from_ticks, from_ns;
} rate;

uint64_t clock_read(void)
{
	struct timespec now = {0};
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec - settings.clock_offset_ns;
}

static void measure_rate(uint64_t ticks, uint64_t now_ns)
{
	uint64_t from_ns = LOAD(rate.from_ns), from_ticks = LOAD(rate.from_ticks);
	uint64_t elapsed_ns = now_ns - from_ns;
	if ((int64_t)elapsed_ns < (int64_t)MEASURE_MIN_NS ||
	    !SWAP_IF(rate.from_ns, from_ns, now_ns))
		return;
	STORE(rate.from_ticks, ticks);
	uint64_t measured = elapsed_ns < MEASURE_MAX_NS && ticks > from_ticks
				    ? (elapsed_ns << RATE_SHIFT) / (ticks - from_ticks)
				    : 0;
	if (measured > UINT32_MAX)
		measured = 0;
	/* A suspend, a migration or a race between threads spoils one, and then they differ. */
	uint64_t before = __atomic_exchange_n(&rate.measured, (uint32_t)measured, __ATOMIC_RELAXED);
	uint64_t difference = measured > before ? measured - before : before - measured;
	STORE(rate.ns_per_tick, difference <= measured / 4096 ? (uint32_t)measured : 0);
}

uint64_t clock_anchor(struct clock *clock)
{
	clock->window_ticks = 0;
	if (!settings.trusts_ticks)
		return clock_read();
	uint64_t before = read_ticks(), now_ns = clock_read(), taken = read_ticks() - before;
	/* It was interrupted. */
	if (taken > READING_MAX_TICKS)
		return now_ns;
	clock->anchor_ticks = before + taken / 2;
	clock->anchor_ns = now_ns;
	measure_rate(clock->anchor_ticks, now_ns);
	clock->ns_per_tick = LOAD(rate.ns_per_tick);
	if (clock->ns_per_tick)
		clock->window_ticks = (uint32_t)((WINDOW_NS << RATE_SHIFT) / clock->ns_per_tick);
	return now_ns;
}
