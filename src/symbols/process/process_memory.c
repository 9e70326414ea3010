#include "process_memory.h"

#include "cleanup.h"

#include <iconv.h>
#include <string.h>
#include <sys/uio.h>

#define LEAST_ADDRESS 4096
#define ADDRESS_END (1ULL << 56)

void memory_begin(struct process_memory *memory, uint32_t tid, uint32_t reads)
{
	if (!memory->blocks)
		memory->blocks = calloc(MEMORY_BLOCKS, sizeof(*memory->blocks));
	memory->epoch += tid != memory->tid || !memory->epoch;
	memory->tid = tid;
	memory->reads_left = memory->blocks ? reads : 0;
}

void memory_forget(struct process_memory *memory)
{
	memory->epoch++;
}

void memory_clear(struct process_memory *memory)
{
	free(TAKE(memory->blocks));
	memory->reads_left = 0;
}

bool memory_fetch(const struct process_memory *memory, uint64_t address, void *to, size_t size)
{
	return process_vm_readv((pid_t)memory->tid, &(struct iovec){to, size}, 1,
				&(struct iovec){(void *)address, size}, 1, 0) == (ssize_t)size;
}

static const struct memory_block *block_at(struct process_memory *memory, uint64_t address)
{
	if (!memory->reads_left || address < LEAST_ADDRESS || address >= ADDRESS_END)
		return NULL;
	memory->reads_left--;
	uint64_t number = address / MEMORY_BLOCK_BYTES;
	struct memory_block *block =
		&memory->blocks[(number * 0x9e3779b97f4a7c15ULL >> 32) % MEMORY_BLOCKS];
	if (block->epoch != memory->epoch || block->address != number * MEMORY_BLOCK_BYTES) {
		block->epoch = memory->epoch;
		block->address = number * MEMORY_BLOCK_BYTES;
		block->is_readable = (memory->fetch ?: memory_fetch)(
			memory, block->address, block->bytes, sizeof(block->bytes));
	}
	return block->is_readable ? block : NULL;
}

bool memory_read(struct process_memory *memory, uint64_t address, void *to, size_t size)
{
	for (size_t done = 0; done < size;) {
		const struct memory_block *block = block_at(memory, address + done);
		if (!block) {
			memset(to, 0, size);
			return false;
		}
		size_t offset = address + done - block->address;
		size_t bytes = LESSER(size - done, MEMORY_BLOCK_BYTES - offset);
		memcpy((uint8_t *)to + done, block->bytes + offset, bytes);
		done += bytes;
	}
	return true;
}

bool memory_string(struct process_memory *memory, uint64_t address, char *text, size_t size)
{
	for (size_t done = 0; done < size;) {
		size_t bytes = LESSER(size - done,
				      MEMORY_BLOCK_BYTES - (address + done) % MEMORY_BLOCK_BYTES);
		if (!memory_read(memory, address + done, text + done, bytes))
			break;
		if (memchr(text + done, '\0', bytes))
			return true;
		done += bytes;
	}
	*text = '\0';
	return false;
}

#define DEFINE_READER(function, type)                                  \
	type function(struct process_memory *memory, uint64_t address) \
	{                                                              \
		type value;                                            \
		memory_read(memory, address, &value, sizeof(value));   \
		return value;                                          \
	}

DEFINE_READER(memory_word, uint64_t)
DEFINE_READER(memory_u32, uint32_t)
DEFINE_READER(memory_u16, uint16_t)
DEFINE_READER(memory_u8, uint8_t)

uint8_t stream_byte(struct memory_stream *stream)
{
	uint8_t byte = 0;
	stream->has_failed = !stream_has_more(stream) ||
			     !memory_read(stream->memory, stream->address++, &byte, 1);
	return byte;
}

bool memory_append_text(struct process_memory *memory, uint64_t address, uint64_t length,
			unsigned character_bytes, struct name *name)
{
	uint32_t characters[NAME_BYTES];
	uint8_t raw[sizeof(characters)];
	size_t count = LESSER(length, NAME_BYTES);
	if (character_bytes > sizeof(*characters) ||
	    !memory_read(memory, address, raw, count * character_bytes))
		return false;
	for (size_t i = 0; i < count; i++) {
		characters[i] = 0;
		memcpy(&characters[i], raw + i * character_bytes, character_bytes);
	}
	/* The C library has this conversion built in. It leaves out the halves of UTF-16's pairs.
	 */
	iconv_t converter = iconv_open("UTF-8//IGNORE", "WCHAR_T");
	if (converter == (iconv_t)-1)
		return false;
	char *from = (char *)characters, *to = name->text + strlen(name->text);
	size_t from_bytes = count * sizeof(*characters);
	size_t room = (size_t)(name->text + sizeof(name->text) - 1 - to);
	iconv(converter, &from, &from_bytes, &to, &room);
	iconv_close(converter);
	*to = '\0';
	return true;
}
