/* Each piece is what a JIT's perf map, or its jitdump, holds at one moment. */
#include "fuzz.h"

#include "fileio.h"
#include "jit_names.h"
#include "process_memory.h"

static void run(struct cursor input)
{
	struct jit_names *names = jit_names_new();
	for (struct cursor piece; piece_next(&input, &piece);) {
		AUTO(fclose)
		FILE *file = piece.size ? fmemopen((void *)piece.data, piece.size, "r") : NULL;
		if (!file)
			continue;
		jit_names_read_map(names, file);
		jit_names_read_dump(names, file);
		for (uint64_t address = 0x1000; address < 0x3000; address += 0x80) {
			const char *name = jit_names_find(names, address);
			CLAIM(!name || (*name && strlen(name) < NAME_BYTES));
		}
	}
	jit_names_free(names);
}

const struct target fuzz_jit = {"jit", run};
