#include "symbol_cache.h"

#include "clocks.h"
#include "fileio.h"

#include <sys/mman.h>

/* Modules load in bursts, and one may crash the kernel soon after. */
#define REFILL_INTERVAL_NS NS_PER_S

static int fill(void *context, int fd)
{
	(void)fd;
	const struct symbol_cache *cache = context;
	AUTO_VALUE(bytes_clear) struct bytes table = {0};
	AUTO_VALUE(bytes_clear) struct bytes pages = {0};
	int r = kernel_symbols_read(&table, NULL);
	if (r < 0)
		return r;
	kernel_symbols_paginate(table.data, &pages);
	return pages.failed ? -ENOMEM : write_all(cache->filling_fd, pages.data, pages.size);
}

static void on_filled(void *context)
{
	struct symbol_cache *cache = context;
	if (worker_receive(&cache->worker, &(char){0}, 1) != 0)
		return;
	loop_forget(cache->loop, cache->worker.fd);
	size_t bytes = worker_finish(&cache->worker, NULL) == 0
			       ? (size_t)lseek(cache->filling_fd, 0, SEEK_END)
			       : 0;
	void *pages = mmap(NULL, bytes, PROT_READ, MAP_SHARED | MAP_POPULATE, cache->filling_fd, 0);
	if (pages != MAP_FAILED) {
		fact_store_put_pages(cache->facts, FACT_SYMBOLS, pages, bytes / PAGE_BYTES);
		munmap(pages, bytes);
	}
	cache->filled_ns = monotonic_ns();
	close_fd(&cache->filling_fd);
}

/* Failing costs only time: a snapshot then reads the symbols itself. */
static void start_filling(struct symbol_cache *cache)
{
	cache->is_outdated = false;
	cache->filling_fd = memfd_create("lookback-kernel-symbols", MFD_CLOEXEC);
	struct worker_job job = {.name = "lookback-ksyms",
				 .run = fill,
				 .context = cache,
				 .keep_fds = &cache->filling_fd,
				 .keep_count = 1,
				 .capabilities = CAN(SYSLOG)};
	if (cache->filling_fd >= 0 && worker_start(&job, &cache->worker, NULL) == 0 &&
	    loop_watch(cache->loop, cache->worker.fd, on_filled, cache, NULL) == 0)
		return;
	worker_abandon(&cache->worker);
	close_fd(&cache->filling_fd);
}

void symbol_cache_init(struct symbol_cache *cache, struct loop *loop, struct fact_store *facts)
{
	*cache = (struct symbol_cache){
		.loop = loop, .facts = facts, .filling_fd = -1, .is_outdated = true};
	AUTO_VALUE(bytes_clear) struct bytes known = {0};
	fact_store_get(facts, FACT_MODULES, &known);
	kernel_modules_parse(&known, &cache->modules);
	symbol_cache_refresh(cache, true);
}

void symbol_cache_refresh(struct symbol_cache *cache, bool thorough)
{
	if (!cache->loop)
		return;
	if (thorough) {
		cache->is_outdated |= kernel_modules_refresh(&cache->modules);
		fact_store_put(cache->facts, FACT_MODULES, cache->modules.items,
			       cache->modules.count * sizeof(struct kernel_module),
			       sizeof(struct kernel_module));
	}
	if (cache->is_outdated && !cache->worker.pid &&
	    (!cache->filled_ns || monotonic_ns() >= cache->filled_ns + REFILL_INTERVAL_NS))
		start_filling(cache);
}

void symbol_cache_clear(struct symbol_cache *cache)
{
	if (!cache->loop)
		return;
	if (cache->worker.pid)
		loop_forget(cache->loop, cache->worker.fd);
	worker_abandon(&cache->worker);
	close_fd(&cache->filling_fd);
	vec_clear(&cache->modules);
}
