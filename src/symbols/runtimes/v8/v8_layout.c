/* The layouts of V8's objects, in the versions that Node's even releases have. */
#include "formatted.h"
#include "v8.h"

#include <stdio.h>

#define SIZES_SYMBOL "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"

/* In the first, code follows its description in one object, at an offset of `code_start`. */
static const struct v8_layout versions[] = {
	{.major = 10,
	 .minor = 2,
	 .bytecode_positions = 32,
	 .code_data = 16,
	 .code_positions = 24,
	 .code_start = 128,
	 .code_flags = 48,
	 .code_bytes = 40,
	 .data_literals = 2,
	 .data_shared = 6,
	 .data_inlinings = 7},
	{.major = 11,
	 .minor = 3,
	 .bytecode_positions = 32,
	 .code_data = 16,
	 .code_positions = 24,
	 .code_stream = 32,
	 .code_start = 40,
	 .code_flags = 48,
	 .code_bytes = 56,
	 .data_literals = 2,
	 .data_shared = 6,
	 .data_inlinings = 7},
	{.major = 12,
	 .minor = 4,
	 .bytecode_positions = 24,
	 .code_data = 8,
	 .code_positions = 16,
	 .code_stream = 32,
	 .code_start = 40,
	 .code_flags = 48,
	 .code_bytes = 52,
	 .data_literals = 2,
	 .data_shared = 6,
	 .data_inlinings = 7},
	{.major = 13,
	 .minor = 6,
	 .bytecode_positions = 24,
	 .code_data = 8,
	 .code_positions = 16,
	 .code_stream = 32,
	 .code_start = 40,
	 .code_flags = 52,
	 .code_bytes = 56,
	 .data_literals = 3,
	 .data_shared = 7,
	 .data_inlinings = 8},
	{.major = 14,
	 .minor = 6,
	 .bytecode_positions = 24,
	 .code_data = 8,
	 .code_positions = 16,
	 .code_stream = 32,
	 .code_start = 40,
	 .code_flags = 52,
	 .code_bytes = 56,
	 .data_literals = 3,
	 .data_shared = 7,
	 .data_inlinings = 8},
};

/* Each follows "v8dbg_". Of the rows of one member, the first that the process has counts. */
static const struct {
	size_t member;
	const char *symbol;
} described[] = {
#define ROW(member, symbol)                                \
	{                                                  \
		offsetof(struct v8_layout, member), symbol \
	}
	ROW(function_shared, "class_JSFunction__shared__SharedFunctionInfo"),
	ROW(shared_name, "class_SharedFunctionInfo__name_or_scope_info__Object"),
	ROW(shared_name, "class_SharedFunctionInfo__name_or_scope_info__Tagged_Object_"),
	ROW(shared_name, "class_SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_"),
	ROW(scope_first_variable, "scopeinfo_idx_first_vars"),
	ROW(bytecode_data, "class_BytecodeArray__data__uintptr_t"),
	ROW(baseline_kind, "CodeKindBaseline"),
	ROW(shared_type, "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE"),
	ROW(script_type, "type_Script__SCRIPT_TYPE"),
	ROW(scope_type, "type_ScopeInfo__SCOPE_INFO_TYPE"),
	ROW(bytecode_type, "type_BytecodeArray__BYTECODE_ARRAY_TYPE"),
	ROW(code_type, "type_Code__CODE_TYPE"),
	ROW(stream_type, "type_InstructionStream__INSTRUCTION_STREAM_TYPE"),
	ROW(stream_type, "type_Code__CODE_TYPE"),
	ROW(wrapper_type, "type_SharedFunctionInfoWrapper__SHARED_FUNCTION_INFO_WRAPPER_TYPE"),
	ROW(wrapper_type, "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE"),
};

static uint32_t exported(const struct exports *exports, const char *name)
{
	return memory_u32(exports->memory, exports_find(exports, name));
}

static bool read_layout(const struct exports *exports, struct v8_layout *layout)
{
	uint32_t major = exported(exports, "_ZN2v88internal7Version6major_E");
	uint32_t minor = exported(exports, "_ZN2v88internal7Version6minor_E");
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
		if (versions[i].major == major && versions[i].minor == minor)
			*layout = versions[i];
	bool is_whole = layout->major && exported(exports, "v8dbg_TaggedSize") == sizeof(uint64_t);
	for (size_t i = 0; i < ARRAY_SIZE(described); i++) {
		uint32_t *member = (uint32_t *)((char *)layout + described[i].member);
		*member = *member
				  ?: exported(exports,
					      formatted("v8dbg_%s", described[i].symbol).text);
		is_whole &= *member || (i + 1 < ARRAY_SIZE(described) &&
					described[i + 1].member == described[i].member);
	}
	/* This version describes the size of the header, which is rounded up. */
	if (major == 10)
		layout->bytecode_data = 54;
	return is_whole;
}

static void read_bytecode_sizes(const struct exports *exports, struct v8 *v8)
{
	uint64_t bytes = 0, address = exports_find_sized(exports, SIZES_SYMBOL, &bytes);
	if (bytes <= sizeof(v8->bytecode_sizes) &&
	    memory_read(v8->memory, address, v8->bytecode_sizes, bytes))
		v8->bytecode_count = bytes / 3;
}

static void *open_v8(struct runtime_search *search)
{
	const struct exports *exports = &search->exports;
	AUTO_FREE struct v8 *v8 =
		exports_find(exports, "v8dbg_SmiTag") ? calloc(1, sizeof(*v8)) : NULL;
	if (!v8)
		return NULL;
	v8->memory = exports->memory;
	v8->inode = search->inode;
	v8->sites.language = "javascript";
	read_bytecode_sizes(exports, v8);
	if (read_layout(exports, &v8->at))
		return TAKE(v8);
	snprintf(search->problem, sizeof(search->problem),
		 "its V8 is not that of Node 18, 20, 22, 24 or 26");
	return NULL;
}

static void close_v8(void *data)
{
	v8_forget(data);
	free(data);
}

const struct runtime v8_runtime = {
	.library = "libnode.so", .open = open_v8, .close = close_v8, .step = v8_step};
