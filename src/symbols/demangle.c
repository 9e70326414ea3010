#include "demangle.h"

#include <string.h>

/* The C++ ABI's own, from libsupc++. Its header is for C++ alone. */
char *__cxa_demangle(const char *name, char *buffer, size_t *length, int *status);

char *demangle(const char *name)
{
	/* It would also take a C function called "i" for the type int. */
	return strncmp(name, "_Z", 2) == 0 ? __cxa_demangle(name, NULL, NULL, NULL) : NULL;
}
