/* Which evidence wins when several kinds of it cover the same time: the strongest comes first. */
#include "precedence.h"

#define PROVIDERS(ROW)                                          \
	ROW(machine_stalls, MACHINE, WHEN(UNKNOWN))             \
	ROW(request_stages, REQUEST, WHEN(UNKNOWN))             \
	ROW(missing_history, THREAD, WHEN(UNKNOWN))             \
	ROW(throttling, THREAD, WHEN(RUNNABLE))                 \
	ROW(interrupts, THREAD, WHEN(RUNNING) | WHEN(RUNNABLE)) \
	ROW(reclaim, THREAD, WHEN(RUNNING) | WHEN_WAITING)      \
	ROW(jvm_pauses, THREAD, WHEN(RUNNING) | WHEN(SLEEPING)) \
	ROW(own_work, THREAD, WHEN(RUNNING))                    \
	ROW(cpu_holders, THREAD, WHEN(RUNNABLE))                \
	ROW(gil_holders, THREAD, WHEN(SLEEPING))                \
	ROW(lock_owners, THREAD, WHEN_WAITING)                  \
	ROW(refused_locks, THREAD, WHEN(SLEEPING))              \
	ROW(held_writes, THREAD, WHEN(SLEEPING))                \
	ROW(answered_requests, THREAD, WHEN(SLEEPING))          \
	ROW(doubtful_wakers, THREAD, WHEN(SLEEPING))            \
	ROW(packet_senders, THREAD, WHEN_WAITING)               \
	ROW(wakers, THREAD, WHEN_WAITING)                       \
	ROW(late_timers, THREAD, WHEN_WAITING)                  \
	ROW(plain_waits, THREAD, WHEN_WAITING)                  \
	ROW(creators, THREAD, WHEN(ABSENT))

#define DECLARE(name, ...) extern const struct provider provider_##name;
#define DEFINE(name, of, when) \
	{.provider = &provider_##name, .subject = SUBJECT_##of, .activities = (when)},

PROVIDERS(DECLARE)
const struct precedence_row precedence[] = {PROVIDERS(DEFINE){0}};
