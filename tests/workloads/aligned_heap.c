/*
 * Preloaded, it starts every large block at a page boundary, and leaves it whole when it grows.
 * Any copy of a page is then where a scan of a memory dump looks, as otherwise one in 256 is.
 */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#define PAGE_BYTES 4096

void *malloc(size_t size)
{
	return memalign(size < PAGE_BYTES ? 32 : PAGE_BYTES, size);
}

void *realloc(void *ptr, size_t size)
{
	size_t had = malloc_usable_size(ptr);
	if (ptr && size <= had)
		return ptr;
	void *grown = malloc(size);
	if (grown && ptr)
		memcpy(grown, ptr, had);
	if (grown && had < PAGE_BYTES)
		free(ptr);
	return grown;
}
