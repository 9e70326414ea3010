/* Reads a running process's memory, which is untrusted and changes meanwhile. It may block. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MEMORY_BLOCK_BYTES 512
#define MEMORY_BLOCKS 256

/* All zeros is a new one. Each system call brings a whole block, which later reads share. */
struct process_memory {
	/* Replaces the system call if it is set. */
	bool (*fetch)(const struct process_memory *memory, uint64_t address, void *to, size_t size);
	uint32_t tid;
	uint32_t reads_left; /* once there are none, all fail, and so every walk ends */
	uint64_t epoch;	     /* blocks of any other are void */
	struct memory_block {
		uint64_t address, epoch;
		bool is_readable;
		uint8_t bytes[MEMORY_BLOCK_BYTES];
	} * blocks;
};

/* Allows so many more reads, of the process that has this thread. */
void memory_begin(struct process_memory *memory, uint32_t tid, uint32_t reads);
/* Makes the next reads see the memory as it is by then. */
void memory_forget(struct process_memory *memory);
void memory_clear(struct process_memory *memory);

/* On failure it zeroes `to`. */
bool memory_read(struct process_memory *memory, uint64_t address, void *to, size_t size);
/* The same without the blocks. */
bool memory_fetch(const struct process_memory *memory, uint64_t address, void *to, size_t size);
/* False unless it ends within `size` bytes. */
bool memory_string(struct process_memory *memory, uint64_t address, char *text, size_t size);

/* These give 0 for what cannot be read. */
uint64_t memory_word(struct process_memory *memory, uint64_t address);
uint32_t memory_u32(struct process_memory *memory, uint64_t address);
uint16_t memory_u16(struct process_memory *memory, uint64_t address);
uint8_t memory_u8(struct process_memory *memory, uint64_t address);

/* Steps through bytes. Past `end`, or at one that cannot be read, it gives zeros and has failed. */
struct memory_stream {
	struct process_memory *memory;
	uint64_t address, end;
	bool has_failed;
};

uint8_t stream_byte(struct memory_stream *stream);

static inline bool stream_has_more(const struct memory_stream *stream)
{
	return !stream->has_failed && stream->address < stream->end;
}

/* Longer names are cut. */
#define NAME_BYTES 512

struct name {
	char text[NAME_BYTES];
};

/* Appends characters of 1 (Latin-1), 2 (UTF-16) or 4 bytes, as UTF-8. */
bool memory_append_text(struct process_memory *memory, uint64_t address, uint64_t length,
			unsigned character_bytes, struct name *name);
