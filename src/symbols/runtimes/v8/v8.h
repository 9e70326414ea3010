/* What the files that read V8 share. */
#pragma once

#include "runtime.h"
#include "site_cache.h"

/* Offsets in objects, indexes in arrays, and the numbers of types. */
struct v8_layout {
	uint32_t function_shared, shared_name, scope_first_variable, bytecode_data, baseline_kind;
	uint32_t shared_type, script_type, scope_type, bytecode_type, code_type, stream_type;
	uint32_t wrapper_type;
	/* V8 does not describe the rest for debuggers. */
	uint16_t major, minor;
	uint16_t bytecode_positions;
	uint16_t code_data, code_positions, code_stream, code_start, code_flags, code_bytes;
	uint16_t data_literals, data_shared, data_inlinings;
};

/* Where a script's lines end. */
struct v8_script {
	bool has_lines;
	VEC(uint32_t) line_ends;
};

struct v8 {
	struct process_memory *memory;
	struct v8_layout at;
	uint64_t inode;			     /* of the file that has its builtins */
	uint8_t bytecode_sizes[2 * 3 * 128]; /* for each scale of operands in turn */
	size_t bytecode_count;		     /* 0 if the process does not export those */
	struct site_cache sites;
	VEC(struct v8_script) scripts;
	struct idmap script_by_address;
	size_t line_count;
	uint64_t stream_map; /* with which each piece of generated code begins; 0 until found */
	struct idmap pages_without_code; /* each with how far into it that is known */
	uint64_t cleared_ns;
};

/* From v8_objects.c. References keep their tag, and offsets count from the object's start. */
uint64_t v8_field(const struct v8 *v8, uint64_t object, uint64_t offset);
uint32_t v8_small_field(const struct v8 *v8, uint64_t object, uint64_t offset);
/* UINT32_MAX if it is no object. */
uint32_t v8_type_of(const struct v8 *v8, uint64_t object);
/* An element of an array of references, or 0. */
uint64_t v8_element(const struct v8 *v8, uint64_t array, uint64_t index);
struct memory_stream v8_bytes_of(const struct v8 *v8, uint64_t array);
/* Seven bits at a time, lowest first. */
uint64_t v8_read_number(struct memory_stream *table);

/* A place in a script, and the inlined call that it belongs to, as V8 packs them. */
#define V8_NO_POSITION 0
uint64_t v8_position_at(const struct v8 *v8, uint64_t table, uint64_t code_offset);
/* Adds a frame to the newest site. False unless `shared` is a SharedFunctionInfo. */
bool v8_add_frame(struct v8 *v8, uint64_t shared, uint64_t position);
void v8_forget_scripts(struct v8 *v8);

/* From v8_frames.c. */
enum unwind_result v8_step(void *data, struct unwind_frame *frame);
void v8_forget(struct v8 *v8);
