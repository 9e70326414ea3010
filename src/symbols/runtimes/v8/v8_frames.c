/*
 * Unwinds and names V8's frames, which all have frame pointers. A collection may have moved a
 * closure since the stack was copied, so names go by code and bytecode, which seldom move.
 */
#include "code_rules.h"
#include "units.h"
#include "unwind_files.h"
#include "v8.h"

#define FRAME_CONTEXT (-8) /* or, in a frame of V8's own, its type as an integer */
#define FRAME_FUNCTION (-16)
#define FRAME_BYTECODE (-32)
#define FRAME_OFFSET (-40)
#define SHARED_DATA 8
#define STREAM_CODE 8
#define CODE_KIND_BITS 15
#define CODE_ALIGNMENT 16
#define PAGE_BYTES_OF_HEAP (256 * KIB)
#define CHECKED_BYTES 96
#define INLINING_BYTES 16
#define INLINING_SHIFT 31
#define INLINED_MAX 32
/* An address may be used again for something that no check tells apart. */
#define KEPT_NS (30 * NS_PER_S)

void v8_forget(struct v8 *v8)
{
	site_cache_clear(&v8->sites);
	idmap_clear(&v8->pages_without_code);
	v8_forget_scripts(v8);
}

static bool begins_code(struct v8 *v8, uint64_t address)
{
	uint64_t map = memory_word(v8->memory, address);
	if (!v8->stream_map && map % 8 == 1 && v8_type_of(v8, address + 1) == v8->at.stream_type)
		v8->stream_map = map;
	return map && map == v8->stream_map;
}

/* Searches backwards for the object that holds an instruction. */
static uint64_t stream_before(struct v8 *v8, const struct unwind_frame *frame)
{
	uint64_t address = frame_instruction(frame) & ~(CODE_ALIGNMENT - 1ULL);
	uint64_t page = address & ~(PAGE_BYTES_OF_HEAP - 1);
	/* A copy of the builtins has no objects, and would be searched in vain each time. */
	uint32_t searched = idmap_get(&v8->pages_without_code, page);
	uint64_t least = page + (searched == NO_INDEX ? 0 : searched);
	for (uint64_t at = address; at > least; at -= CODE_ALIGNMENT)
		if (begins_code(v8, at))
			return at + 1;
	if (address > least && v8->memory->reads_left)
		(void)idmap_put(&v8->pages_without_code, page, (uint32_t)(address - page));
	return 0;
}

static uint64_t check_of(struct v8 *v8, uint64_t address)
{
	uint64_t words[CHECKED_BYTES / sizeof(uint64_t)];
	memory_read(v8->memory, address, words, sizeof(words));
	return hash_words(words, ARRAY_SIZE(words));
}

/* Returns false if some function on the way is gone. */
static bool name_optimized(struct v8 *v8, uint64_t code, uint64_t offset)
{
	const struct v8_layout *at = &v8->at;
	uint64_t data = v8_field(v8, code, at->code_data);
	uint64_t outermost = v8_element(v8, data, at->data_shared);
	if (at->wrapper_type != at->shared_type && v8_type_of(v8, outermost) == at->wrapper_type)
		outermost = v8_field(v8, outermost, SHARED_DATA);
	uint64_t position = v8_position_at(v8, v8_field(v8, code, at->code_positions), offset);
	struct memory_stream calls = v8_bytes_of(v8, v8_element(v8, data, at->data_inlinings));
	for (int i = 0; i < INLINED_MAX && position >> INLINING_SHIFT; i++) {
		/* Each inlined call has its own position, and the number of its function. */
		uint64_t call = calls.address + ((position >> INLINING_SHIFT) - 1) * INLINING_BYTES;
		uint32_t number = memory_u32(v8->memory, call + 8);
		uint64_t shared =
			number == UINT32_MAX
				? outermost
				: v8_element(v8, v8_element(v8, data, at->data_literals), number);
		if (call >= calls.end || !v8_add_frame(v8, shared, position))
			return false;
		position = memory_word(v8->memory, call);
	}
	return !(position >> INLINING_SHIFT) && v8_add_frame(v8, outermost, position);
}

/* Baseline code has, for its prologue and then for each bytecode, the length of its instructions.
 */
static uint64_t baseline_position(const struct v8 *v8, uint64_t code, uint64_t offset)
{
	uint64_t bytecode = v8_field(v8, code, v8->at.code_data);
	uint64_t start = bytecode - 1 + v8->at.bytecode_data, index = 0, end = 0;
	struct memory_stream lengths = v8_bytes_of(v8, v8_field(v8, code, v8->at.code_positions));
	for (bool is_prologue = true; v8->bytecode_count && stream_has_more(&lengths);
	     is_prologue = false) {
		end += v8_read_number(&lengths);
		if (offset < end)
			return v8_position_at(v8, v8_field(v8, bytecode, v8->at.bytecode_positions),
					      is_prologue ? UINT64_MAX : index);
		/* The first four are prefixes, which widen the operands of the next twice or
		 * fourfold. */
		uint8_t first = memory_u8(v8->memory, start + index);
		size_t scale = first < 4 ? first % 2 + 1U : 0;
		size_t number = scale ? memory_u8(v8->memory, start + index + 1) : first;
		if (number >= v8->bytecode_count)
			break;
		if (!is_prologue)
			index += (scale > 0) +
				 v8->bytecode_sizes[scale * v8->bytecode_count + number];
	}
	return V8_NO_POSITION;
}

/* The function of a frame that runs this bytecode, or 0 if its closure has been lost. */
static uint64_t shared_of(const struct v8 *v8, const struct unwind_frame *frame, uint64_t bytecode)
{
	uint64_t closure = 0;
	stack_copy_load(frame->copy, frame->registers[UNWIND_FP] + (uint64_t)FRAME_FUNCTION,
			&closure);
	uint64_t shared = v8_field(v8, closure, v8->at.function_shared);
	uint64_t data = v8_field(v8, shared, SHARED_DATA);
	if (data != bytecode && v8_type_of(v8, data) == v8->at.code_type)
		data = v8_field(v8, data, v8->at.code_data);
	return data == bytecode && v8_type_of(v8, bytecode) == v8->at.bytecode_type ? shared : 0;
}

/* NULL unless the frame is in code that V8 has generated for one function. */
static struct site *generated_site(struct v8 *v8, const struct unwind_frame *frame)
{
	const struct v8_layout *at = &v8->at;
	uint64_t key = frame_instruction(frame);
	struct site *site = site_find(&v8->sites, key);
	if (site && site->depth && check_of(v8, site->check_address) == site->check)
		return site;
	uint64_t stream = stream_before(v8, frame);
	uint64_t code = at->code_stream ? v8_field(v8, stream, STREAM_CODE) : stream;
	uint64_t offset = key - (at->code_stream ? v8_field(v8, code, at->code_start)
						 : stream - 1 + at->code_start);
	if (!stream || (at->code_stream && v8_field(v8, code, at->code_stream) != stream) ||
	    offset >= v8_small_field(v8, code, at->code_bytes))
		return NULL;
	site = site_begin(
		&v8->sites, key,
		(struct site){.check_address = stream - 1, .check = check_of(v8, stream - 1)});
	if (site &&
	    (v8_small_field(v8, code, at->code_flags) & CODE_KIND_BITS) == at->baseline_kind)
		v8_add_frame(v8, shared_of(v8, frame, v8_field(v8, code, at->code_data)),
			     baseline_position(v8, code, offset));
	else if (site && !name_optimized(v8, code, offset))
		site_drop_frames(&v8->sites);
	return site;
}

static struct site *interpreted_site(struct v8 *v8, const struct unwind_frame *frame)
{
	uint64_t base = frame->registers[UNWIND_FP], context, bytecode, saved;
	if (base + (uint64_t)FRAME_OFFSET < frame->registers[UNWIND_SP] ||
	    !stack_copy_load(frame->copy, base + (uint64_t)FRAME_CONTEXT, &context) ||
	    !stack_copy_load(frame->copy, base + (uint64_t)FRAME_BYTECODE, &bytecode) ||
	    !stack_copy_load(frame->copy, base + (uint64_t)FRAME_OFFSET, &saved) ||
	    !(context & 1) || bytecode % 8 != 1)
		return NULL;
	uint64_t key = hash_words((const uint64_t[]){bytecode, (uint32_t)saved ? 0 : saved}, 2);
	struct site *site = site_find(&v8->sites, key);
	if (site && site->depth && check_of(v8, site->check_address) == site->check)
		return site;
	uint64_t shared = shared_of(v8, frame, bytecode);
	/* The offset counts from the tagged reference. A baseline frame has something else there.
	 */
	uint64_t offset = (saved >> 32) + 1 - v8->at.bytecode_data;
	if (!shared || !(site = site_begin(&v8->sites, key,
					   (struct site){.check_address = bytecode - 1,
							 .check = check_of(v8, bytecode - 1)})))
		return NULL;
	v8_add_frame(v8, shared,
		     (uint32_t)saved
			     ? V8_NO_POSITION
			     : v8_position_at(v8, v8_field(v8, bytecode, v8->at.bytecode_positions),
					      offset));
	return site;
}

enum unwind_result v8_step(void *data, struct unwind_frame *frame)
{
	struct v8 *v8 = data;
	/* Another library may lack unwinding tables too, and frame pointers as well. */
	if (frame->place.file && frame->place.file->identity.inode != v8->inode)
		return UNWIND_DECLINED;
	if (frame->copy->time_ns > v8->cleared_ns + KEPT_NS) {
		v8_forget(v8);
		v8->cleared_ns = frame->copy->time_ns;
	}
	struct site *site = frame->place.file ? NULL : generated_site(v8, frame);
	if (site) {
		site_name_frame(&v8->sites, site, frame, true);
		if (step_out_of_partial_frame(frame))
			return UNWIND_STEPPED;
	} else if (step_out_of_frameless_code(frame)) {
		return UNWIND_STEPPED;
	} else {
		site_name_frame(&v8->sites, interpreted_site(v8, frame), frame, false);
	}
	/* V8 rewrites some return addresses, so they need not follow a call. */
	return unwind_by_rule(frame, &frame_pointer_rule);
}
