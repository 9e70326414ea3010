#include "kernel_memory.h"

#include "fileio.h"
#include "idmap.h"

#include <fcntl.h>
#include <string.h>

/* 0 if the text lacks it. */
static uint64_t number_after(const char *text, const char *key)
{
	const char *found = strstr(text, key);
	return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

static uint64_t bpf_bytes(void)
{
	AUTO(closedir) DIR *descriptors = list_folder(AT_FDCWD, "/proc/self/fdinfo");
	AUTO_VALUE(idmap_clear) struct idmap seen = {0};
	uint64_t total = 0;
	for (struct dirent *each; descriptors && (each = readdir(descriptors));) {
		char text[1024];
		if (read_text(dirfd(descriptors), each->d_name, text, sizeof(text)) < 0)
			continue;
		uint64_t bytes = number_after(text, "\nmemlock:");
		/* Several descriptors may lead to one map. */
		uint64_t id =
			number_after(text, "\nmap_id:") << 32 | number_after(text, "\nprog_id:");
		total += bytes && idmap_mark(&seen, id) ? bytes : 0;
	}
	return total;
}

static uint64_t mapped_bytes(void)
{
	AUTO(fclose) FILE *maps = fopen("/proc/self/maps", "re");
	uint64_t total = 0;
	for (char line[PATH_MAX]; maps && fgets(line, sizeof(line), maps);) {
		char *rest;
		uint64_t start = strtoull(line, &rest, 16);
		if (strstr(line, " anon_inode:[perf_event]") ||
		    strstr(line, " /dev/zero (deleted)"))
			total += strtoull(rest + 1, NULL, 16) - start;
	}
	return total;
}

uint64_t kernel_memory_bytes(void)
{
	return bpf_bytes() + mapped_bytes();
}
