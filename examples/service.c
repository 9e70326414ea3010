/*
 * cc service.c $(pkg-config --cflags --libs lookback) -o service
 * sudo lookback run -- ./service
 */
#include <lookback.h>
#include <unistd.h>

static void serve(int id, const char *path)
{
	LOOKBACK_SPAN("request", id, path);
	if (id % 3 == 0) {
		LOOKBACK_EVENT("cache.miss", LOOKBACK_FIELD("key", id * 7));
		usleep(2000);
	}
}

int main(void)
{
	for (int id = 1; id <= 10; id++) {
		LOOKBACK_COUNTER("queue.depth", 10 - id);
		serve(id, "/index.html");
	}
	return 0;
}
