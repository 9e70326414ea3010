/* The memory of a Python, Java or Node process. runtime_reading.h says what the pieces are. */
#include "fuzz.h"

#include "fileio.h"
#include "runtime_reading.h"

static VEC(struct cursor) blocks;
static struct idmap block_by_address;

static bool fetch(const struct process_memory *memory, uint64_t address, void *to, size_t size)
{
	(void)memory;
	const struct cursor *block = vec_at(&blocks, idmap_get(&block_by_address, address));
	memset(to, 0, size);
	if (block)
		memcpy(to, block->data + block->offset, LESSER(size, cursor_left(block)));
	return block;
}

static void run(struct cursor input)
{
	struct cursor text, stack;
	struct read_thread thread;
	piece_next(&input, &text);
	piece_copy(&input, &thread, sizeof(thread));
	piece_next(&input, &stack);
	uint64_t address;
	for (struct cursor block; piece_next(&input, &block);)
		if (cursor_copy(&block, &address, sizeof(address)))
			CLAIM(idmap_push(&block_by_address, address, &blocks, block));
	AUTO(fclose) FILE *maps = text.size ? fmemopen((void *)text.data, text.size, "r") : NULL;
	if (maps)
		CLAIM(read_process(&(struct process_memory){.fetch = fetch}, maps, &thread,
				   stack) <= LOCATED_FRAMES_MAX);
	vec_clear(&blocks);
	idmap_clear(&block_by_address);
}

const struct target fuzz_runtime = {"runtime", run};
