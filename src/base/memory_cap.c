#include "memory_cap.h"

#include "fileio.h"

#include <fcntl.h>
#include <stdlib.h>

#define STATM_DATA_FIELD 5

static uint64_t private_bytes(void)
{
	char usage[256] = "", *next = usage;
	read_text(AT_FDCWD, "/proc/self/statm", usage, sizeof(usage));
	uint64_t pages = 0;
	for (int field = 0; field <= STATM_DATA_FIELD; field++)
		pages = strtoull(next, &next, 10);
	return pages * (uint64_t)getpagesize();
}

struct rlimit memory_cap(uint64_t more_bytes)
{
	struct rlimit earlier = {RLIM_INFINITY, RLIM_INFINITY};
	getrlimit(RLIMIT_DATA, &earlier);
	rlim_t most = private_bytes() + more_bytes;
	setrlimit(RLIMIT_DATA, &(struct rlimit){LESSER(most, earlier.rlim_cur), earlier.rlim_max});
	return earlier;
}

void memory_uncap(const struct rlimit *earlier)
{
	int cause = errno;
	setrlimit(RLIMIT_DATA, earlier);
	errno = cause;
}
