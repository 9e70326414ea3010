#include "fail.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

void error_set(struct error *err, const char *format, ...)
{
	if (!err)
		return;
	int saved = errno;
	/* A copy, because an argument may be the previous message. */
	struct error next;
	va_list args;
	va_start(args, format);
	vsnprintf(next.message, sizeof(next.message), format, args);
	va_end(args);
	*err = next;
	errno = saved;
}

void error_set_errno(struct error *err, int code, const char *format, ...)
{
	struct error what;
	va_list args;
	va_start(args, format);
	/* Leaves room for the cause behind a very long path. */
	vsnprintf(what.message, sizeof(what.message) - 256, format, args);
	va_end(args);
	struct rlimit limit;
	if (code == EMFILE && getrlimit(RLIMIT_NOFILE, &limit) == 0)
		error_set(
			err,
			"%s: %s; raise lookback's limit of %llu descriptors, with `ulimit -n` or its unit's LimitNOFILE=",
			what.message, strerror(code), (unsigned long long)limit.rlim_cur);
	else if (code == ENFILE)
		error_set(err, "%s: %s; raise the sysctl fs.file-max", what.message,
			  strerror(code));
	else
		error_set(err, "%s: %s", what.message, strerror(code));
}
