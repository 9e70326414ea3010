/*
 * A service with a stall: now and then its cache is saved while the lock is held.
 *
 * cc service.c $(pkg-config --cflags --libs lookback) -o service
 * sudo lookback run --slow span:request=50ms -- ./service
 */
#include <lookback.h>
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;

static __attribute__((noinline)) void save_cache(void)
{
	pthread_mutex_lock(&cache_lock);
	usleep(200000);
	pthread_mutex_unlock(&cache_lock);
}

static void *keep_house(void *unused)
{
	usleep(20000);
	save_cache();
	return unused;
}

static __attribute__((noinline)) void serve(int id, const char *path)
{
	LOOKBACK_SPAN("request", id, path);
	pthread_mutex_lock(&cache_lock);
	if (id % 3 == 0)
		LOOKBACK_EVENT("cache.miss", LOOKBACK_FIELD("key", id * 7));
	pthread_mutex_unlock(&cache_lock);
}

int main(void)
{
	pthread_t housekeeper;
	pthread_create(&housekeeper, NULL, keep_house, NULL);
	for (int id = 1; id <= 10; id++) {
		LOOKBACK_COUNTER("queue.depth", 10 - id);
		serve(id, "/index.html");
		usleep(10000);
	}
	return pthread_join(housekeeper, NULL);
}
