/* Sleeps within two inlined functions. It is C++ as well. */
#include <unistd.h>

#define INLINED static inline __attribute__((always_inline))

INLINED int rest(int ms)
{
	return usleep((useconds_t)ms * 1000) + 1;
}

INLINED int fetch(int ms)
{
	return rest(ms) * 3;
}

__attribute__((noinline)) int serve(int ms);
int serve(int ms)
{
	return fetch(ms) + 1;
}

int main(int argc, char **argv)
{
	return serve(599 + argc) != 4 || !argv;
}
