#include "formatted.h"

#include <stdarg.h>
#include <stdio.h>

struct formatted formatted(const char *format, ...)
{
	struct formatted result;
	va_list args;
	va_start(args, format);
	vsnprintf(result.text, sizeof(result.text), format, args);
	va_end(args);
	return result;
}
