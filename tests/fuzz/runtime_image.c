/* runtime_image TID writes an input for the target `runtime`: all that is read for that thread. */
#include "fuzz.h"

#include "fileio.h"
#include "raw_stacks.h"
#include "runtime_reading.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

static struct bytes blocks;

static bool fetch(const struct process_memory *memory, uint64_t address, void *to, size_t size)
{
	if (!memory_fetch(memory, address, to, size))
		return false;
	bytes_append(&blocks, PIECE_MARK, strlen(PIECE_MARK));
	bytes_append(&blocks, &address, sizeof(address));
	bytes_append(&blocks, to, size);
	return true;
}

/* The target can open no file, so neither may this. */
static void read_maps(pid_t tid, struct bytes *ret)
{
	read_file(AT_FDCWD, formatted("/proc/%d/maps", tid).text, SIZE_MAX / 2, ret);
	for (char *slash = (char *)ret->data; slash && (slash = strstr(slash, " /"));)
		(slash += 2)[0] = '?';
}

int main(int argc, char **argv)
{
	pid_t tid = argc > 1 ? (pid_t)strtol(argv[1], NULL, 10) : 0;
	/* The kernel's own record of the registers comes first, and the thread pointer next. */
	struct {
		struct saved_registers saved;
		uint64_t thread_pointer;
	} registers;
	if (ptrace(PTRACE_SEIZE, tid, 0, 0) < 0 || ptrace(PTRACE_INTERRUPT, tid, 0, 0) < 0 ||
	    waitpid(tid, NULL, __WALL) < 0 ||
	    ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS,
		   &(struct iovec){&registers, sizeof(registers)}) < 0)
		return 1;
	struct read_thread thread = {
		.thread = {.inner_tid = (uint32_t)tid,
			   .thread_pointer = registers.thread_pointer,
			   .futex = registers.saved.values[REGISTER_FIRST_ARGUMENT]}};
	unwind_registers_of(&registers.saved, thread.registers);
	struct process_memory memory = {.fetch = fetch, .tid = (uint32_t)tid};
	static uint8_t stack[RAW_PIECES_MAX * RAW_PIECE_BYTES];
	size_t size = sizeof(stack);
	while (size && !memory_fetch(&memory, thread.registers[UNWIND_SP], stack, size))
		size -= RAW_PIECE_BYTES;
	AUTO_VALUE(bytes_clear) struct bytes text = {0};
	read_maps(tid, &text);
	AUTO(fclose) FILE *maps = fmemopen(text.data, text.size, "r");
	size_t named = read_process(&memory, maps, &thread, cursor_over(stack, size));
	bytes_append(&text, PIECE_MARK, strlen(PIECE_MARK));
	bytes_append(&text, &thread, sizeof(thread));
	bytes_append(&text, PIECE_MARK, strlen(PIECE_MARK));
	bytes_append(&text, stack, size);
	bytes_append(&text, blocks.data, blocks.size);
	/* An input that names nothing would not lead far into the readers. */
	return write_all(STDOUT_FILENO, text.data, text.size) < 0 || named < 4;
}
