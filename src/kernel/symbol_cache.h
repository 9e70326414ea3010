/* Keeps the kernel's symbols ready for snapshots, and for whoever finds the rings after a crash. */
#pragma once

#include "fact_store.h"
#include "kernel_symbols.h"
#include "loop.h"
#include "worker.h"

struct symbol_cache {
	struct loop *loop;
	struct fact_store *facts; /* it keeps FACT_SYMBOLS and FACT_MODULES there */
	module_list modules;
	int filling_fd; /* the pages that the worker is writing */
	struct worker worker;
	uint64_t filled_ns;
	bool is_outdated;
};

/* Modules that the store already lists keep the times at which they were first seen. */
void symbol_cache_init(struct symbol_cache *cache, struct loop *loop, struct fact_store *facts);
void symbol_cache_clear(struct symbol_cache *cache);
/* Starts a worker if the table is out of date. If `thorough`, first looks for changed modules. */
void symbol_cache_refresh(struct symbol_cache *cache, bool thorough);
