/*
 * bin/lookback of the self-contained archive. It is linked statically, and runs the real program
 * with the archive's own loader and libraries, wherever the archive has been unpacked.
 */
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define EXIT_CANNOT_RUN 126
#define LOADER_WORDS 6

static int fail(const char *what)
{
	fprintf(stderr,
		"lookback: cannot run %s: %s; bin/lookback needs the archive's lib beside it\n",
		what, strerror(errno));
	return EXIT_CANNOT_RUN;
}

int main(int count, char **arguments)
{
	/* Not /proc/self/exe, since reading a snapshot needs no /proc. */
	const char *own = (const char *)getauxval(AT_EXECFN);
	char path[PATH_MAX], *libraries, *loader, *program;
	if (!realpath(own, path) ||
	    asprintf(&libraries, "%s/lib/lookback", dirname(dirname(path))) < 0 ||
	    /* The process takes its name from the loader's file. */
	    asprintf(&loader, "%s/loader/lookback", libraries) < 0 ||
	    asprintf(&program, "%s/lookback", libraries) < 0)
		return fail(own);
	char *words[LOADER_WORDS] = {loader,	"--library-path", libraries,
				     "--argv0", arguments[0],	  program};
	char **all = calloc(LOADER_WORDS + (size_t)count, sizeof(*all));
	if (all) {
		memcpy(mempcpy(all, words, sizeof(words)), arguments + 1,
		       (size_t)count * sizeof(*all));
		execv(loader, all);
	}
	free(all);
	return fail(loader);
}
