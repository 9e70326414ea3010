/* Unwinds and names the code that HotSpot generates: its interpreter, methods and stubs. */
#include "code_rules.h"
#include "jvm.h"
#include "unwind_files.h"

#define HEAPS_MAX 8
#define SEGMENT_IS_FREE 0xff
#define FRAME_MAX_WORDS 8192
#define SCOPES_MAX 64
#define POINTS_SEARCHED 8
#define SLOT(number) ((uint64_t)(number) * sizeof(uint64_t))

/* A heap's map has a byte for each segment, which says how far to go back towards a blob's start.
 */
static uint64_t blob_in_heap(const struct jvm *jvm, uint64_t heap, uint64_t address)
{
	struct process_memory *memory = jvm->memory;
	const struct jvm_layout *at = &jvm->at;
	uint64_t low = memory_word(memory, heap + at->heap_memory + at->space_low);
	if (address < low ||
	    address >= memory_word(memory, heap + at->heap_memory + at->space_high))
		return 0;
	uint64_t map = memory_word(memory, heap + at->heap_map + at->space_low);
	unsigned shift = memory_u32(memory, heap + at->heap_segment_shift) % 32;
	uint64_t segment = (address - low) >> shift;
	for (uint8_t back, i = 0; (back = memory_u8(memory, map + segment)); i++) {
		if (back == SEGMENT_IS_FREE || back > segment || i == UINT8_MAX)
			return 0;
		segment -= back;
	}
	uint64_t block = low + (segment << shift), blob = block + at->block_bytes;
	return memory_u8(memory, block + at->block_is_used) &&
			       address - blob < memory_u32(memory, blob + at->blob_size)
		       ? blob
		       : 0;
}

static uint64_t blob_of(const struct jvm *jvm, uint64_t address)
{
	uint64_t list = memory_word(jvm->memory, jvm->at.heaps), blob = 0;
	uint64_t heaps = memory_word(jvm->memory, list + jvm->at.list_items);
	uint32_t count = memory_u32(jvm->memory, list + jvm->at.list_length);
	for (uint32_t i = 0; i < LESSER(count, HEAPS_MAX) && !blob; i++)
		blob = blob_in_heap(jvm, memory_word(jvm->memory, heaps + SLOT(i)), address);
	return blob;
}

static uint64_t code_of(const struct jvm *jvm, uint64_t blob)
{
	return jvm->at.blob_code ? memory_word(jvm->memory, blob + jvm->at.blob_code)
				 : blob + memory_u32(jvm->memory, blob + jvm->at.blob_code_offset);
}

/* Where a compiled method has its debugging information. */
struct compiled {
	uint64_t points, point_count; /* each leads from an instruction to its scope */
	uint64_t scopes, methods;
};

static struct compiled compiled_of(const struct jvm *jvm, uint64_t blob)
{
	struct process_memory *memory = jvm->memory;
	const struct jvm_layout *at = &jvm->at;
	uint32_t points = memory_u32(memory, blob + at->compiled_points);
	uint64_t point_bytes = GREATER(at->point_bytes, 1);
	if (!at->compiled_immutable)
		return (struct compiled){
			.points = blob + points,
			.point_count =
				(memory_u32(memory, blob + at->compiled_points_end) - points) /
				point_bytes,
			.scopes = memory_word(memory, blob + at->compiled_scopes),
			.methods = blob + memory_u32(memory, blob + at->compiled_metadata)};
	uint64_t base = memory_word(memory, blob + at->compiled_immutable);
	uint32_t scopes = memory_u32(memory, blob + at->compiled_scopes_offset);
	return (struct compiled){.points = base + points,
				 .point_count = (scopes - points) / point_bytes,
				 .scopes = base + scopes,
				 .methods = memory_word(memory, blob + at->blob_mutable) +
					    memory_u32(memory, blob + at->blob_relocation_bytes)};
}

/* A method and those into which it was inlined, innermost first. */
struct scopes {
	size_t count;
	struct scope {
		uint64_t method;
		int64_t bytecode_index;
	} items[SCOPES_MAX];
};

static void read_scopes(const struct jvm *jvm, const struct compiled *compiled, uint64_t point,
			struct scopes *scopes)
{
	scopes->count = 0;
	uint32_t offset =
		point < compiled->point_count
			? memory_u32(jvm->memory, compiled->points + point * jvm->at.point_bytes +
							  jvm->at.point_scope)
			: 0;
	while (offset && scopes->count < SCOPES_MAX) {
		struct memory_stream stream = {jvm->memory, compiled->scopes + offset, UINT64_MAX};
		offset = jvm_read_number(jvm, &stream);
		uint64_t method_slot = compiled->methods + SLOT(jvm_read_number(jvm, &stream) - 1);
		/* The entry of a synchronized method has an index of -1. */
		uint32_t index = jvm_read_number(jvm, &stream);
		scopes->items[scopes->count++] = (struct scope){
			memory_word(jvm->memory, method_slot), index ? index - 1 : 0};
	}
	if (offset)
		scopes->count = 0;
}

/* How many of the outermost methods are the same calls in both. */
static size_t shared_depth(const struct scopes *one, const struct scopes *other)
{
	size_t depth = 0;
	while (depth < LESSER(one->count, other->count)) {
		const struct scope *a = &one->items[one->count - 1 - depth];
		const struct scope *b = &other->items[other->count - 1 - depth];
		depth += a->method == b->method;
		if (a->method != b->method || a->bytecode_index != b->bytecode_index)
			break;
	}
	return depth;
}

/*
 * Only calls and safepoints have a point. Code between two points may be of a method that either is
 * inlined into, so it gets only the frames that they share, and the lines of the later one.
 */
static void name_compiled(struct jvm *jvm, uint64_t blob, const struct unwind_frame *frame)
{
	struct compiled compiled = compiled_of(jvm, blob);
	int64_t offset = (int64_t)(frame->registers[UNWIND_IP] - code_of(jvm, blob));
#define OFFSET_OF(point)                  \
	(int32_t) memory_u32(jvm->memory, \
			     compiled.points + (point)*jvm->at.point_bytes + jvm->at.point_offset)
	uint64_t point = bisect(i, 0, compiled.point_count, OFFSET_OF(i) < offset);
	struct scopes scopes = {0}, before = {0};
	bool is_exact = OFFSET_OF(point) == offset;
	/* Some points have no scope. */
	for (uint64_t i = 0; i < POINTS_SEARCHED && !scopes.count; i++) {
		read_scopes(jvm, &compiled, point + i, &scopes);
		is_exact &= scopes.count > 0;
	}
	for (uint64_t i = 1; i <= POINTS_SEARCHED && !is_exact && !before.count; i++)
		read_scopes(jvm, &compiled, point - i, &before);
	size_t depth = is_exact ? scopes.count : GREATER(shared_depth(&scopes, &before), 1);
	if (!scopes.count)
		scopes = before;
	depth = LESSER(depth, scopes.count);
	bool is_sound = depth;
	for (size_t i = scopes.count - depth; is_sound && i < scopes.count; i++)
		is_sound =
			jvm_add_frame(jvm, scopes.items[i].method, scopes.items[i].bytecode_index);
	if (is_sound)
		return;
	site_drop_frames(&jvm->sites);
	jvm_add_frame(jvm, memory_word(jvm->memory, blob + jvm->at.compiled_method), -1);
}

/* What is at the frame's address. A site's check is the id of its method, if it is in one. */
static struct site *code_site(struct jvm *jvm, const struct unwind_frame *frame)
{
	struct process_memory *memory = jvm->memory;
	uint64_t key = frame->registers[UNWIND_IP];
	struct site *site = site_find(&jvm->sites, key);
	if (site && memory_u32(memory, site->check_address) == site->check)
		return site;
	uint64_t blob = blob_of(jvm, frame_instruction(frame));
	struct name name;
	if (!blob || !memory_string(memory, memory_word(memory, blob + jvm->at.blob_name),
				    name.text, sizeof(name.text)))
		return NULL;
	bool is_method = !strcmp(name.text, "nmethod") || !strcmp(name.text, "native nmethod");
	uint64_t check_address = blob + (is_method ? jvm->at.compiled_id : jvm->at.blob_name);
	uint32_t words = memory_u32(memory, blob + jvm->at.blob_frame_words);
	site = site_begin(&jvm->sites, key,
			  (struct site){.check_address = check_address,
					.check = memory_u32(memory, check_address),
					.frame_bytes = words < FRAME_MAX_WORDS ? SLOT(words) : 0});
	if (site && is_method)
		name_compiled(jvm, blob, frame);
	return site;
}

/* A method's entry sets the frame pointer, and then pushes the rest of the frame word by word. */
static bool is_half_made(const struct unwind_frame *frame)
{
	uint64_t base = frame->registers[UNWIND_FP], top = frame->registers[UNWIND_SP];
	return frame->ip_is_exact && base + SLOT(JVM_BYTECODE_SLOT) < top &&
	       top <= base + SLOT(JVM_SENDER_SLOT);
}

/* NULL unless the frame pointer leads to an interpreted frame that is whole. */
static struct site *interpreted_site(struct jvm *jvm, const struct unwind_frame *frame)
{
	struct process_memory *memory = jvm->memory;
	uint64_t base = frame->registers[UNWIND_FP], method, saved;
	if (base + SLOT(JVM_BYTECODE_SLOT) < frame->registers[UNWIND_SP] ||
	    !stack_copy_load(frame->copy, base + SLOT(JVM_METHOD_SLOT), &method) ||
	    !stack_copy_load(frame->copy, base + SLOT(JVM_BYTECODE_SLOT), &saved))
		return NULL;
	uint64_t constant = memory_word(memory, method + jvm->at.method_constant);
	uint64_t code = constant + jvm->at.constant_bytes;
	uint64_t code_bytes = memory_u16(memory, constant + jvm->at.constant_code_bytes);
	/* It saves the register only for calls. */
	uint64_t index = frame->registers[JVM_BYTECODE_REGISTER] - code;
	if (!frame->ip_is_exact || index >= code_bytes)
		index = saved - code;
	/* A native method has no bytecodes. */
	if (!constant || (code_bytes && index >= code_bytes))
		return NULL;
	uint64_t pool = memory_word(memory, constant + jvm->at.constant_pool);
	uint64_t key =
		hash_words((const uint64_t[]){method, constant, pool, code_bytes ? index : 0}, 4);
	struct site *site = site_find(&jvm->sites, key);
	if (!site && (site = site_begin(&jvm->sites, key, (struct site){0})))
		jvm_add_frame(jvm, method, code_bytes ? (int64_t)index : -1);
	return site && site->depth ? site : NULL;
}

static enum unwind_result step_interpreted(struct jvm *jvm, struct unwind_frame *frame)
{
	struct site *site = interpreted_site(jvm, frame);
	uint64_t sender;
	if ((!site && !is_half_made(frame)) ||
	    !stack_copy_load(frame->copy, frame->registers[UNWIND_FP] + SLOT(JVM_SENDER_SLOT),
			     &sender))
		return UNWIND_ENDED;
	if (site)
		site_name_frame(&jvm->sites, site, frame, true);
	enum unwind_result result = unwind_by_rule(frame, &frame_pointer_rule);
	/* A compiled caller's frame was stretched to take this one's variables. */
	frame->registers[UNWIND_SP] = GREATER(sender, frame->registers[UNWIND_SP]);
	return result;
}

/* For a frame that was interrupted in its prologue: how much of it has yet to be made. */
static bool missing_bytes(const struct jvm *jvm, const struct unwind_frame *frame, int64_t *ret)
{
	uint64_t blob = blob_of(jvm, frame->registers[UNWIND_IP]);
	uint64_t address = blob + jvm->at.blob_frame_complete;
	int32_t offset = jvm->version >= 25 ? (int16_t)memory_u16(jvm->memory, address)
					    : (int32_t)memory_u32(jvm->memory, address);
	uint64_t whole_from = code_of(jvm, blob) + (uint64_t)offset;
	int64_t change = 0;
	bool is_known = frame->registers[UNWIND_IP] >= whole_from ||
			stack_change_until(frame, whole_from, &change);
	*ret = frame->registers[UNWIND_IP] < whole_from ? -change : -1;
	return is_known;
}

static enum unwind_result step_compiled(const struct jvm *jvm, struct unwind_frame *frame,
					uint32_t frame_bytes)
{
	struct unwind_rule rule = frame_pointer_rule;
	rule.base = UNWIND_SP;
	rule.caller_offset = (int32_t)frame_bytes;
	int64_t missing = -1;
	if (frame->ip_is_exact && !missing_bytes(jvm, frame, &missing))
		return UNWIND_ENDED;
	if (missing < 0 && step_out_of_partial_frame(frame))
		return UNWIND_STEPPED;
	if (missing + RETURN_POPS_BYTES > frame_bytes)
		return UNWIND_ENDED;
	/* Until the frame is whole, the registers still have the caller's values. */
	if (missing >= 0) {
		rule.caller_offset -= (int32_t)missing;
		rule.saved_at[UNWIND_FP] = 0;
		rule.saved_at[UNWIND_RETURN] = -RETURN_POPS_BYTES;
	}
	frame->rule.kind = frame->ip_is_exact ? RULE_INFERRED : RULE_NONE;
	/* This code may keep anything in the frame pointer. */
	frame->sp_is_least = false;
	return unwind_by_rule(frame, &rule);
}

/* A stub without a frame's size has a frame pointer, or else no frame at all. */
static enum unwind_result step_stub(struct unwind_frame *frame)
{
	if (step_out_of_frameless_code(frame))
		return UNWIND_STEPPED;
	return step_by_frame_pointer(frame) ? UNWIND_STEPPED : UNWIND_ENDED;
}

bool jvm_is_interpreter(void *data, uint64_t address)
{
	const struct jvm *jvm = data;
	uint64_t code = memory_word(jvm->memory, jvm->at.interpreter);
	return address - memory_word(jvm->memory, code + jvm->at.interpreter_start) <
	       memory_u32(jvm->memory, code + jvm->at.interpreter_bytes);
}

enum unwind_result jvm_step(void *data, struct unwind_frame *frame)
{
	struct jvm *jvm = data;
	if (frame->place.file)
		return UNWIND_DECLINED;
	if (jvm_is_interpreter(jvm, frame->registers[UNWIND_IP]))
		return step_interpreted(jvm, frame);
	struct site *site = code_site(jvm, frame);
	if (!site)
		return UNWIND_DECLINED;
	site_name_frame(&jvm->sites, site, frame, true);
	return site->frame_bytes ? step_compiled(jvm, frame, site->frame_bytes) : step_stub(frame);
}
