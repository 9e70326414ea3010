/*
 * Stalls whose cause is known by construction. The thread "victim" is held up within the span
 * "request". The guilty thread is named "culprit", and its function begins with guilty_. All the
 * while a thread "bystander" keeps running and sleeping. It is built without frame pointers.
 */
#pragma once

#include "common.h"
#include "spin.h"

#include <fcntl.h>
#include <lookback.h>
#include <netinet/in.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* The barrier keeps a last call from becoming a jump, which would leave no frame. */
#ifdef __clang__
#define KEPT static __attribute__((noinline, unused))
#else
#define KEPT static __attribute__((noipa, unused))
#endif
#define AFTERWARDS() __asm__ volatile("" ::: "memory")

static long stall_ms = 300;
static sem_t ready, go;
static int answers[2] __attribute__((unused));
static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER;

static inline void become(const char *name, long cpu)
{
	prctl(PR_SET_NAME, name);
	pin(cpu);
}

/* By the wall clock, so that a real-time hog is always bounded. */
static inline __attribute__((always_inline)) void burn(long us)
{
	long long end_ns = clock_read_ns(CLOCK_MONOTONIC) + us * 1000;
	while (clock_read_ns(CLOCK_MONOTONIC) < end_ns)
		for (volatile int i = 0; i < 20000; i++)
			continue;
}

KEPT void guilty_loop(void)
{
	burn(stall_ms * 1000);
}

KEPT void guilty_sleep(void)
{
	usleep((useconds_t)stall_ms * 1000);
	AFTERWARDS();
}

KEPT void *innocent_chores(void *cpu)
{
	become("bystander", (long)cpu);
	for (;;) {
		burn(200);
		usleep(5000);
	}
	return NULL;
}

static inline void await(sem_t *semaphore)
{
	while (sem_wait(semaphore) < 0)
		continue;
}

KEPT void request(void (*work)(void))
{
	LOOKBACK_SPAN("request");
	work();
}

static inline void send_byte(int fd)
{
	MUST(write(fd, "x", 1));
}

static inline void receive_byte(int fd)
{
	MUST(read(fd, &(char){0}, 1));
}

KEPT void take_first(void)
{
	pthread_mutex_lock(&first);
	pthread_mutex_unlock(&first);
}

KEPT void *hold_first(void *work)
{
	become(work == guilty_sleep ? "culprit" : "holder", 1);
	pthread_mutex_lock(&first);
	sem_post(&ready);
	((void (*)(void))work)();
	pthread_mutex_unlock(&first);
	return NULL;
}

KEPT void guilty_naps(void)
{
	for (long i = 0; i < stall_ms / 3; i++)
		usleep(3000);
}

static inline void set_the_scene(void)
{
	if (getenv("STALL_MS"))
		stall_ms = number(getenv("STALL_MS"));
	sem_init(&ready, 0, 0);
	sem_init(&go, 0, 0);
	start_thread(innocent_chores, (void *)0);
	start_thread(innocent_chores, (void *)1);
	become("victim", 0);
}
