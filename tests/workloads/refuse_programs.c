/* Preloaded, it plays a verifier that refuses the BPF programs whose names begin with $REFUSED. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/bpf.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

long syscall(long number, ...);

long syscall(long number, ...)
{
	long words[6];
	va_list arguments;
	va_start(arguments, number);
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(arguments, long);
	va_end(arguments);
	const char *refused = getenv("REFUSED");
	if (refused && number == SYS_bpf && (int)words[0] == BPF_PROG_LOAD &&
	    strncmp(((const union bpf_attr *)words[1])->prog_name, refused, strlen(refused)) == 0) {
		errno = EINVAL;
		return -1;
	}
	long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
	return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
