/* The memory of a Go process, from the address 0x10000 on. Its thread pointer is 8 bytes in. */
#include "fuzz.h"

#define FIRST_ADDRESS 0x10000

static bool read_input(struct cursor input, void *to, size_t size, uint64_t address)
{
	return cursor_take(&input, address - FIRST_ADDRESS) && cursor_copy(&input, to, size);
}

#define GO_FUNCTION static
#define go_read(walk, to, size, address) \
	read_input(*(const struct cursor *)(walk)->reader, to, size, address)
#include "goroutine_walk.h"

static void run(struct cursor input)
{
	struct goroutine_walk walk = {.thread_pointer = FIRST_ADDRESS + 8,
				      .reader = (uintptr_t)&input};
	if (!goroutine_find(&walk))
		return;
	struct raw_goroutine goroutine;
	goroutine_fill(&walk, &goroutine);
	CLAIM(!walk.frame || walk.frame >= goroutine.frame_pointer);
}

const struct target fuzz_goroutine = {"goroutine", run};
