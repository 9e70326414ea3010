/* The layouts of CPython's versions. From 3.13 on, a process describes most of its own. */
#include "python.h"

#include <stdio.h>

#define FIRST_MINOR 10
#define FIRST_DESCRIBED_MINOR 13
#define DESCRIPTION_COOKIE "xdebugpy"
#define DESCRIPTION_IS_FREE_THREADED 16

/* Its two addresses count from _PyRuntime. */
static const struct python_layout fixed_layouts[] = {
	{.interpreters_address = 32,
	 .gil_address = 352,
	 .interpreter_threads = 8,
	 .interpreter_collecting = 816,
	 .thread_next = 8,
	 .thread_pointer = 176,
	 .thread_frame = 24,
	 .thread_call = 48,
	 .call_previous = 8,
	 .frame_previous = 24,
	 .frame_code = 32,
	 .frame_instruction = 96,
	 .frame_locals = 352,
	 .code_name = 112,
	 .code_file = 104,
	 .code_lines = 120,
	 .code_first_line = 40},
	{.interpreters_address = 40,
	 .gil_address = 360,
	 .interpreter_threads = 16,
	 .interpreter_collecting = 848,
	 .thread_next = 8,
	 .thread_pointer = 152,
	 .thread_tid = 160,
	 .thread_call = 56,
	 .call_frame = 8,
	 .call_previous = 16,
	 .frame_previous = 48,
	 .frame_code = 32,
	 .frame_instruction = 56,
	 .frame_owner = 68,
	 .frame_locals = 72,
	 .code_name = 128,
	 .code_file = 112,
	 .code_lines = 136,
	 .code_first_line = 72,
	 .code_instructions = 184},
	{.interpreters_address = 40,
	 .interpreter_threads = 72,
	 .interpreter_gil = 384,
	 .interpreter_collecting = 312,
	 .thread_next = 8,
	 .thread_pointer = 136,
	 .thread_tid = 144,
	 .thread_call = 56,
	 .frame_previous = 8,
	 .frame_instruction = 56,
	 .frame_owner = 70,
	 .frame_locals = 72,
	 .code_name = 128,
	 .code_file = 112,
	 .code_lines = 136,
	 .code_first_line = 68,
	 .code_instructions = 192},
};

#define DESCRIBED_VERSIONS 3

/* Where _Py_DebugOffsets has each offset, in 3.13, 3.14 and 3.15. Those of one member add up. */
static const struct {
	size_t member;
	uint16_t at[DESCRIBED_VERSIONS];
} described[] = {
#define ROW(member, ...)                         \
	{                                        \
		offsetof(struct python, member), \
		{                                \
			__VA_ARGS__              \
		}                                \
	}
	ROW(layout.interpreter_next, 64, 64, 64),
	ROW(layout.interpreter_threads, 72, 72, 72),
	ROW(layout.interpreter_gil, 112, 120, 120),
	ROW(layout.interpreter_collecting, 80, 88, 88),
	ROW(layout.interpreter_collecting, 576, 656, 760),
	ROW(layout.thread_next, 168, 192, 192),
	ROW(layout.thread_frame, 184, 208, 208),
	ROW(layout.thread_pointer, 192, 216, 240),
	ROW(layout.thread_tid, 200, 224, 248),
	ROW(layout.frame_previous, 232, 256, 320),
	ROW(layout.frame_code, 240, 264, 328),
	ROW(layout.frame_instruction, 248, 272, 336),
	ROW(layout.frame_locals, 256, 280, 344),
	ROW(layout.frame_owner, 264, 288, 352),
	ROW(layout.code_file, 280, 320, 384),
	ROW(layout.code_name, 296, 336, 400),
	ROW(layout.code_lines, 304, 344, 408),
	ROW(layout.code_first_line, 312, 352, 416),
	ROW(layout.code_instructions, 344, 384, 448),
	ROW(object_type, 360, 408, 472),
	ROW(bytes_size, 520, 600, 696),
	ROW(bytes_data, 528, 608, 704),
	ROW(string_state, 544, 624, 720),
	ROW(string_length, 552, 632, 728),
	ROW(ascii_data, 560, 640, 736),
};

#define DESCRIBED_INTERPRETERS 40
#define IS_FINAL_RELEASE(version) (((version)&0xf0) == 0xf0)

static bool read_description(struct python *python, uint64_t runtime, unsigned minor)
{
	struct process_memory *memory = python->memory;
	char cookie[sizeof(DESCRIPTION_COOKIE) - 1];
	memory_read(memory, runtime, cookie, sizeof(cookie));
	for (size_t i = 0; i < ARRAY_SIZE(described); i++)
		*(uint16_t *)((char *)python + described[i].member) += memory_u16(
			memory, runtime + described[i].at[minor - FIRST_DESCRIBED_MINOR]);
	python->layout.interpreters_address =
		runtime + memory_u16(memory, runtime + DESCRIBED_INTERPRETERS);
	python->has_gil = !memory_word(memory, runtime + DESCRIPTION_IS_FREE_THREADED);
	return memcmp(cookie, DESCRIPTION_COOKIE, sizeof(cookie)) == 0;
}

static void take_fixed_layout(struct python *python, uint64_t runtime, unsigned minor)
{
	struct python_layout *layout = &python->layout;
	*layout = fixed_layouts[minor - FIRST_MINOR];
	layout->interpreters_address += runtime;
	layout->gil_address += layout->gil_address ? runtime : 0;
	python->object_type = 8;
	python->bytes_size = python->string_length = 16;
	python->bytes_data = python->string_state = 32;
	python->ascii_data = minor < 12 ? 48 : 40;
	python->has_gil = true;
}

bool python_recognize(struct runtime_search *search, struct python *python)
{
	const struct exports *exports = &search->exports;
	*python = (struct python){.memory = exports->memory,
				  .code_type = exports_find(exports, "PyCode_Type"),
				  .sites.language = "python"};
	if (!python->code_type)
		return false;
	python->string_type = exports_find(exports, "PyUnicode_Type");
	python->bytes_type = exports_find(exports, "PyBytes_Type");
	python->dictionary_type = exports_find(exports, "PyDict_Type");
	uint64_t runtime = exports_find(exports, "_PyRuntime");
	/* 3.11 brought the first of these, and 3.10 the second. */
	uint32_t version = memory_u32(python->memory, exports_find(exports, "Py_Version"))
				   ?: exports_find(exports, "Py_NewRef") ? 0x030a00f0
									 : 0;
	unsigned major = version >> 24, minor = version >> 16 & 0xff;
	bool is_known = runtime && major == 3 && minor >= FIRST_MINOR &&
			IS_FINAL_RELEASE(version) &&
			minor < FIRST_DESCRIBED_MINOR + DESCRIBED_VERSIONS;
	if (is_known && minor < FIRST_DESCRIBED_MINOR)
		take_fixed_layout(python, runtime, minor);
	else if (is_known)
		is_known = read_description(python, runtime, minor);
	python->layout.minor = (uint16_t)minor;
	if (!is_known)
		snprintf(search->problem, sizeof(search->problem),
			 "its Python is not a release from 3.%d to 3.%d", FIRST_MINOR,
			 FIRST_DESCRIBED_MINOR + DESCRIBED_VERSIONS - 1);
	return is_known;
}
