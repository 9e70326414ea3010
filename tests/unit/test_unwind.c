/* Runs made-up unwinders in place of the product's, and reads what they find as a reader would. */
#include "unit.h"

#include "raw_stacks.h"
#include "stack.h"

#include <fcntl.h>

#define PID 100
#define FILE_ID 2
#define FILE_CODE 0x1000
#define JIT_CODE 0x8000
#define CODE_BYTES 0x1000
#define STACK_START 0x70000

static unsigned opened, closed;

static void *open_any(const struct elf_file *file)
{
	opened++;
	return &opened;
}

static void *open_none(const struct elf_file *file)
{
	return NULL;
}

static void close_any(void *data)
{
	closed++;
}

/* The made-up stacks hold nothing but return addresses. */
static enum unwind_result pop(void *data, struct unwind_frame *frame)
{
	if (!stack_copy_load(frame->copy, frame->registers[UNWIND_SP],
			     &frame->registers[UNWIND_IP]))
		return UNWIND_ENDED;
	frame->registers[UNWIND_SP] += sizeof(uint64_t);
	frame->ip_is_exact = false;
	return UNWIND_STEPPED;
}

static enum unwind_result interpret(void *data, struct unwind_frame *frame)
{
	static const struct location script = {
		.function = "handle", .file = "app.py", .line = 88, .language = "python"};
	unwind_add_location(frame, &script, false);
	return UNWIND_DECLINED;
}

static enum unwind_result leave_jit(void *data, struct unwind_frame *frame)
{
	static const struct location outer = {.function = "rebuild", .language = "java"};
	unwind_add_location(frame, &(struct location){.function = "get", .caller = &outer}, true);
	return pop(data, frame);
}

static enum unwind_result never(void *data, struct unwind_frame *frame)
{
	abort();
}

#define ROW(code, opener, stepper)                                                 \
	&(const struct unwinder)                                                   \
	{                                                                          \
		.kinds = code, .open = opener, .step = stepper, .close = close_any \
	}

const struct unwinder *const unwinders[UNWINDERS_MAX] = {
	ROW(CODE_IN_FILE, open_none, never),	ROW(CODE_WITHOUT_FILE, NULL, leave_jit),
	ROW(CODE_IN_FILE, open_any, interpret), ROW(CODE_IN_FILE, open_any, pop),
	ROW(CODE_IN_FILE, open_any, never),
};

static void append(void *records, const struct state_record *record)
{
	state_record_append(records, record);
}

static void append_mappings(struct bytes *records)
{
	AUTO_VALUE(elf_file_close) struct elf_file self = {0};
	struct state_record file = {
		.type = STATE_FILE, .file.id = FILE_ID, .text = {"/proc/self/exe"}};
	assert_int_equal(elf_file_open(file.text[0], &self), 0);
	assert_true(elf_build_id(&self, &file.file));
	append(records, &file);
	append(records, &(struct state_record){.type = STATE_MAPPING,
					       .mapping = {.start = FILE_CODE,
							   .bytes = CODE_BYTES,
							   .file_id = FILE_ID,
							   .pid = PID}});
	append(records, &(struct state_record){
				.type = STATE_MAPPING,
				.mapping = {.start = JIT_CODE, .bytes = CODE_BYTES, .pid = PID}});
}

/* Returns a state that has the stack, and how many locations were written for it. */
static struct state *unwind_callers(const uint64_t *callers, size_t count, size_t *ret_locations)
{
	struct bytes mappings = {0}, records = {0};
	append_mappings(&mappings);
	append_mappings(&records);
	AUTO(state_free) struct state *before = NULL;
	assert_int_equal(state_load(&mappings, UINT64_MAX, &before, NULL), 0);
	AUTO_CLOSE int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	struct symbol_sources sources = {.held = &(struct held_file){.file_id = FILE_ID, .fd = fd},
					 .held_count = 1};
	AUTO_VALUE(unwinding_clear)
	struct unwinding unwinding = {.state = before, .sources = &sources};
	struct raw_stack raw = {
		.head.pid = PID,
		.copy = {.pid = PID,
			 .address = STACK_START,
			 .registers = {[UNWIND_IP] = FILE_CODE, [UNWIND_SP] = STACK_START},
			 .bytes = {.data = (uint8_t *)callers, .size = count * sizeof(*callers)}},
	};
	struct unwound user = {.emit = append, .context = &records};
	unwind(&unwinding, &raw.copy, &user);
	idmap_clear(&user.emitted);
	raw_stack_emit(&raw, &user);
	struct state_record record;
	*ret_locations = 0;
	for (struct cursor all = cursor_over(records.data, records.size);
	     state_record_next(&all, &record) > 0;) {
		*ret_locations += record.type == STATE_LOCATION;
		assert_true(state_record_bytes(&record) <= PAGE_DATA_BYTES);
	}
	struct state *after = NULL;
	assert_int_equal(state_load(&records, UINT64_MAX, &after, NULL), 0);
	return after;
}

static void test_each_kind_of_code_gets_its_rows_in_order(void **unused)
{
	opened = closed = 0;
	size_t locations;
	const uint64_t callers[] = {JIT_CODE + 5, FILE_CODE + 9, 0xdead0000};
	AUTO(state_free)
	struct state *state = unwind_callers(callers, ARRAY_SIZE(callers), &locations);
	AUTO_VALUE(bytes_clear) struct bytes text = {0};
	struct frame_walk walk = frame_walk_from(&state_stack_at(state, 0)->stack, state, 0);
	for (const struct frame *frame; (frame = frame_next(&walk));)
		bytes_printf(&text, "%s%s %lx%s; ", frame->function ?: "?",
			     frame_source_text(frame).text, frame->address,
			     frame_is_inlined(frame) ? " inlined" : "");
	assert_string_equal(
		(const char *)text.data,
		"handle (app.py:88) 0; ? 1000; get 8005 inlined; rebuild 8005; handle (app.py:88) 0; ? 1009; [cut] 0; ");
	assert_int_equal(locations, 4);
	assert_int_equal(opened, 3);
	assert_int_equal(closed, 3);
}

static void test_a_deep_stack_is_cut_to_fit_its_record(void **unused)
{
	uint64_t callers[2 * STACK_MAX_FRAMES];
	for (size_t i = 0; i < ARRAY_SIZE(callers); i++)
		callers[i] = FILE_CODE + 9;
	size_t locations;
	AUTO(state_free)
	struct state *state = unwind_callers(callers, ARRAY_SIZE(callers), &locations);
	assert_int_equal(state_stack_at(state, 0)->stack.user_frames, STACK_MAX_FRAMES);
	assert_int_equal(state_stack_at(state, 0)->stack.located_frames, STACK_MAX_FRAMES + 1);
}

static void test_the_frames_of_one_function_share_its_name(void **unused)
{
	struct bytes records = {0};
	append(&records, &(struct state_record){.type = STATE_SYMBOL,
						.symbol = {.file_id = FILE_ID, .bytes = 1},
						.text = {"f"}});
	for (uint32_t id = 1; id <= 3; id++)
		append(&records, &(struct state_record){.type = STATE_LOCATION,
							.location = {.id = id, .line = id},
							.text = {id == 2 ? "g" : "f"}});
	AUTO(state_free) struct state *state = NULL;
	assert_int_equal(state_load(&records, UINT64_MAX, &state, NULL), 0);
	assert_ptr_equal(state_location(state, 1)->function, state_location(state, 3)->function);
	assert_ptr_equal(state_location(state, 1)->function, state_symbol_at(state, 0)->name);
	assert_string_equal(state_location(state, 2)->function, "g");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_each_kind_of_code_gets_its_rows_in_order),
		cmocka_unit_test(test_a_deep_stack_is_cut_to_fit_its_record),
		cmocka_unit_test(test_the_frames_of_one_function_share_its_name),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
