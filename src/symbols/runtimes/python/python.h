/* What the files that read CPython share. */
#pragma once

#include "python_layout.h"
#include "runtime.h"
#include "site_cache.h"

struct python {
	struct process_memory *memory;
	struct python_layout layout;
	uint64_t code_type, string_type, bytes_type, dictionary_type;
	/* Offsets that BPF programs do not need. */
	uint16_t object_type, bytes_size, bytes_data, string_length, string_state, ascii_data;
	bool has_gil;
	struct site_cache sites;
	/* Where threads were found before, by their thread pointers. */
	VEC(uint64_t) threads;
	struct idmap thread_by_pointer;
};

/* From python_versions.c. Fills in all but the caches. False if it is no Python that is known. */
bool python_recognize(struct runtime_search *search, struct python *python);

/* From python_objects.c. These return false or 0 for an object that is not what it should be. */
bool python_string(const struct python *python, uint64_t object, struct name *ret);
uint32_t python_line(const struct python *python, uint64_t code, uint32_t offset);
/* Of an instance of a plain class. */
uint64_t python_attribute(const struct python *python, uint64_t object, const char *name);
