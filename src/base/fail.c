#include "fail.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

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
	vsnprintf(what.message, sizeof(what.message) - 128, format, args);
	va_end(args);
	error_set(err, "%s: %s", what.message, strerror(code));
}
