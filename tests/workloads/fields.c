/* Uses every macro and type. The tests build it as C and as C++, with each compiler. */
#include <errno.h>
#include <lookback.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#ifdef __cplusplus
#include <algorithm>
#include <string>

enum class Shade : uint8_t { dark = 200 };

static void only_in_cpp(void)
{
	LOOKBACK_EVENT("cpp", std::string(30, 'x'), Shade::dark,
		       std::max<int, std::less<int>>(1, 2, {}), nullptr);
	try {
		LOOKBACK_SPAN("thrown");
		throw 1;
	} catch (int) {
	}
}
#else
static void only_in_cpp(void)
{
}
#endif

#define WRAPPED(...) LOOKBACK_EVENT("wrapped", __VA_ARGS__)

static int calls;

static int count(int a, int b)
{
	return ++calls + a + b;
}

static int scoped(int id)
{
	LOOKBACK_SPAN("outer", id);
	LOOKBACK_SPAN("inner");
	return id;
}

int main(void)
{
	signed char tiny = -5;
	unsigned int wide = 4000000000U;
	int64_t least = INT64_MIN;
	uint64_t most = UINT64_MAX;
	bool yes = true;
	float single = 0.1F;
	double half = -2.5;
	void *where = (void *)0x1234;
	const char *nothing = NULL;
	char array[400] = "a\"b\n\033";
	struct {
		unsigned low : 3;
		int signed_low : 4;
	} bits = {5, -3};

	LOOKBACK_EVENT("bare");
	LOOKBACK_EVENT("eight", tiny, wide, least, most, yes, single, half, where);
	LOOKBACK_EVENT("strings", array, nothing, "x, y");
	errno = EDOM;
	LOOKBACK_EVENT("named", errno, count(1, 2), LOOKBACK_FIELD("sum", tiny + 1), bits.low,
		       bits.signed_low, tiny, tiny, LOOKBACK_FIELD("step", calls++));
	WRAPPED(LOOKBACK_FIELD("inside", half * 2), LOOKBACK_FIELD("big", (double)INFINITY));
	for (size_t i = 0; i + 3 < sizeof(array); i += 2)
		memcpy(array + i, "\xc3\xa9", 3);
	LOOKBACK_EVENT("long", array);
	scoped(7);
	LOOKBACK_BEGIN("pair", yes);
	LOOKBACK_END("pair");
	LOOKBACK_ASYNC_BEGIN("flight", 42);
	LOOKBACK_ASYNC_END("flight", where);
	LOOKBACK_COUNTER("depth", tiny);
	int kept_errno = errno;
	only_in_cpp();
	lookback_emit(lookback_define("plain", LOOKBACK_KIND_EVENT, ""),
		      (union lookback_value *)NULL);
	if (calls > 100)
		lookback_trigger("never");
	printf("%d %d\n", calls, kept_errno == EDOM);
	return 0;
}
