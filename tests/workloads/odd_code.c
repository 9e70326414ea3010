/* odd_code WAY [PLUGIN...] runs code that no plain mapping of a file names, until it is ended. */
#include "common.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE_BYTES 4096

/* It makes a frame, and counts down from its argument. */
static const uint8_t countdown[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff,
				    0xcf, 0x75, 0xfb, 0x5d, 0xc3};

static void *generate(int protection)
{
	void *code = mmap(NULL, PAGE_BYTES, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return protection & PROT_WRITE ? memcpy(code, countdown, sizeof(countdown)) : code;
}

__attribute__((noinline)) static void enter_code(void *code)
{
	puts("ready");
	fflush(stdout);
	for (;;)
		((void (*)(long))code)(100000000);
}

static void write_map(void *code)
{
	char path[64];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "w");
	fprintf(map, "%lx 100 earlier code\n0x%lx 0x%zx  hot loop\r\n%lx 100 unfinis", (long)code,
		(long)code, sizeof(countdown), (long)code);
	fclose(map);
}

/* The code is announced at another address, and then moved. */
static void write_dump(void *code)
{
	struct {
		uint32_t header[10];
		uint32_t load_type, load_bytes;
		uint64_t load[6];
		char name[16];
		uint32_t move_type, move_bytes;
		uint64_t move[7];
	} dump = {
		{0x4a695444, 1, 40}, 0, 72, {0, 0, 0, 0x1000, sizeof(countdown)},
		"hot loop",	     1, 64, {0, 0, 0, 0x1000, (uintptr_t)code, sizeof(countdown)}};
	int fd = open("jit-1.dump", O_RDWR | O_CREAT, 0600);
	MUST(write(fd, &dump, sizeof(dump)));
	MUST(mmap(NULL, PAGE_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0));
}

/* Moves the page of the first plugin's function to where the second's was. */
static void *move_over(char **plugins)
{
	void *moving = dlsym(dlopen(plugins[0], RTLD_NOW), "count_down");
	void *old = dlopen(plugins[1], RTLD_NOW);
	uintptr_t target = (uintptr_t)dlsym(old, "count_up") & -PAGE_BYTES;
	dlclose(old);
	void *page = (void *)((uintptr_t)moving & -PAGE_BYTES);
	MUST(mremap(page, PAGE_BYTES, PAGE_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, target));
	return (void *)(target + (uintptr_t)moving % PAGE_BYTES);
}

__attribute__((noinline)) static void spin_in_program(long count)
{
	for (volatile long i = 0; i < count; i++)
		continue;
}

int main(int argc, char **argv)
{
	const char *way = argc > 1 ? argv[1] : "";
	void *code = generate(PROT_READ | PROT_WRITE | PROT_EXEC);
	if (strcmp(way, "map") == 0)
		write_map(code);
	if (strcmp(way, "dump") == 0)
		write_dump(code);
	if (strcmp(way, "moved") == 0)
		code = move_over(argv + 2);
	/* The gaps keep the kernel from joining them. */
	for (int i = 0; strcmp(way, "many") == 0 && i < 9000; i++) {
		generate(PROT_READ | PROT_EXEC);
		generate(PROT_NONE);
		code = spin_in_program;
	}
	enter_code(code);
}
