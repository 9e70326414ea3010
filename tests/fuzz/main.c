/* libFuzzer's entry points. All targets share one program, since linking it takes seconds. */
#include "fuzz.h"

#include "config_file.h"
#include "runtime_dir.h"

#include <fcntl.h>
#include <sanitizer/asan_interface.h>
#include <stdio.h>

#define TARGET_OPTION "--target="

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct target *const targets[] = {
	&fuzz_snapshot, &fuzz_ring,	&fuzz_ftrace,	 &fuzz_dump,	&fuzz_cache,
	&fuzz_archive,	&fuzz_operands, &fuzz_options,	 &fuzz_control, &fuzz_functions,
	&fuzz_runtime,	&fuzz_jit,	&fuzz_goroutine, &fuzz_journal, &fuzz_container,
};

static const struct target *chosen;

_Noreturn void claim_failed(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
	abort();
}

/* As malloc() does without the sanitizer. libFuzzer still reports each large one that succeeds. */
const char *__asan_default_options(void)
{
	return "allocator_may_return_null=1";
}

/* libFuzzer passes over the options that begin with two dashes. */
static const struct target *find_target(char **words)
{
	for (; *words; words++)
		for (size_t i = 0; i < ARRAY_SIZE(targets); i++)
			if (strncmp(*words, TARGET_OPTION, strlen(TARGET_OPTION)) == 0 &&
			    strcmp(*words + strlen(TARGET_OPTION), targets[i]->name) == 0)
				return targets[i];
	return NULL;
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
	(void)argc;
	chosen = find_target(*argv);
	if (!chosen) {
		fputs("name a target with " TARGET_OPTION ":", stderr);
		for (size_t i = 0; i < ARRAY_SIZE(targets); i++)
			fprintf(stderr, " %s", targets[i]->name);
		fputs("\n", stderr);
		exit(EXIT_USAGE);
	}
	/* They would lead to a server, a real recorder, or a real configuration. */
	unsetenv("DEBUGINFOD_URLS");
	unsetenv(RUNTIME_DIR_VARIABLE);
	unsetenv(CONFIG_VARIABLE);
	/* Help goes there. */
	AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
	CLAIM(dup2(nowhere, STDOUT_FILENO) == STDOUT_FILENO);
	results.fd = messages.fd = STDOUT_FILENO;
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scratch_enter();
	chosen->run(cursor_over(data, size));
	scratch_leave();
	return 0;
}
