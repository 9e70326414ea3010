/*
 * emit WHAT THREADS: prints the nanoseconds that one event with two integers takes, as the lower
 * quartile of short windows. WHAT is lookback, clock, or in a build with WITH_LTTNG, lttng. With
 * two threads, each takes turns alone and beside the other, and prints both figures, since two CPUs
 * are not always equally fast. A last argument "apart" makes them two processes, which share
 * nothing but the machine.
 */
#ifdef WITH_LTTNG
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "emit_provider.h"
#endif

#include "common.h"
#include "spin.h"

#include <lookback.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define WINDOWS 40
#define EVENTS 200000

static const char *what;
static long threads;
static pthread_barrier_t *together;

static void with_lookback(void)
{
	for (int a = 0; a < EVENTS; a++)
		LOOKBACK_EVENT("event", a, LOOKBACK_FIELD("b", a * 3));
}

static void with_lttng(void)
{
#ifdef WITH_LTTNG
	if (!lttng_ust_tracepoint_enabled(bench, event))
		errx(1, "LTTng is not recording");
	for (int a = 0; a < EVENTS; a++)
		lttng_ust_tracepoint(bench, event, a, a * 3);
#else
	errx(2, "this was built without WITH_LTTNG");
#endif
}

static void with_clock(void)
{
	for (int a = 0; a < EVENTS; a++)
		__asm__ volatile("" ::"r"(__builtin_ia32_rdtsc()));
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static void *measure(void *cpu)
{
	void (*run)(void) = !strcmp(what, "lookback") ? with_lookback
			    : !strcmp(what, "lttng")  ? with_lttng
						      : with_clock;
	/* In turn N, the thread on CPU N runs; in the last, both. */
	double ns[3][WINDOWS] = {{0}};
	pin((long)cpu);
	for (int i = 0; i < WINDOWS; i++) {
		for (long turn = 0; turn <= threads; turn++) {
			pthread_barrier_wait(together);
			if (turn != (long)cpu && turn != 2)
				continue;
			long long start_ns = clock_read_ns(CLOCK_MONOTONIC);
			run();
			ns[turn][i] = (double)(clock_read_ns(CLOCK_MONOTONIC) - start_ns) / EVENTS;
		}
	}
	qsort(ns[(long)cpu], WINDOWS, sizeof(**ns), compare);
	qsort(ns[2], WINDOWS, sizeof(**ns), compare);
	printf("%ld %f %f\n", (long)cpu, ns[(long)cpu][WINDOWS / 4], ns[2][WINDOWS / 4]);
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "emit lookback|lttng|clock 1|2 [apart]");
	what = argv[1];
	threads = number(argv[2]);
	together = (void *)MUST(mmap(NULL, sizeof(*together), PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_ANONYMOUS, -1, 0));
	pthread_barrierattr_t shared;
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(together, &shared, (unsigned)threads);
	if (argv[3]) {
		measure((void *)(long)(MUST(fork()) != 0));
		wait(NULL);
		return 0;
	}
	pthread_t second = threads == 2 ? start_thread(measure, (void *)0) : 0;
	measure((void *)1);
	if (second)
		pthread_join(second, NULL);
	return 0;
}
