// Exceptions and a cancellation pass through functions, one of them the C library's.
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <pthread.h>
#include <stdexcept>
#include <unistd.h>

static std::mutex mutex;

namespace shop
{
template <typename Price> __attribute__((noipa)) Price charge(Price price)
{
	if (price % 2)
		throw std::range_error("odd");
	return price;
}

__attribute__((noipa)) int recover(int price)
{
	try {
		return charge(price);
	} catch (const std::range_error &) {
		return -1;
	}
}

__attribute__((noipa)) void hold()
{
	std::lock_guard<std::mutex> guard(mutex);
	pause();
}

__attribute__((noipa)) int twice(int price)
{
	return 2 * price;
}

// One overload jumps to the other.
__attribute__((noipa)) long round_up(long price)
{
	return price + 1;
}

__attribute__((noipa)) long round_up(int price)
{
	return round_up(long{price});
}
} // namespace shop

static int compare(const void *, const void *)
{
	throw std::logic_error("unordered");
}

int main()
{
	int sum = 0, caught = 0, pair[2] = {2, 1};
	for (int price = 0; price < 6; price++)
		sum += shop::twice(shop::recover(price));
	try {
		qsort(pair, 2, sizeof(*pair), compare);
	} catch (const std::logic_error &) {
		caught++;
	}
	pthread_t thread;
	pthread_create(
		&thread, nullptr, [](void *) -> void * { return shop::hold(), nullptr; }, nullptr);
	pthread_cancel(thread);
	pthread_join(thread, nullptr);
	printf("%ld %d %s\n", shop::round_up(sum), caught, mutex.try_lock() ? "unlocked" : "locked");
}
