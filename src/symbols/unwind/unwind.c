#include "unwind.h"

#include "live_process.h"
#include "runtime.h"
#include "stack.h"

static struct unwind_frame first_frame(struct unwinding *unwinding, const struct stack_copy *copy,
				       struct unwound *result)
{
	struct unwind_frame frame = {
		.copy = copy, .unwinding = unwinding, .ip_is_exact = true, .result = result};
	memcpy(frame.registers, copy->registers, sizeof(frame.registers));
	frame.place = unwind_place(&frame, frame_instruction(&frame));
	return frame;
}

static enum unwind_result ask_rows(struct unwind_file *file, struct unwind_frame *frame,
				   bool may_infer)
{
	enum code_kind kind = file ? CODE_IN_FILE : CODE_WITHOUT_FILE;
	enum unwind_result result = UNWIND_DECLINED;
	for (size_t i = 0; i < UNWINDERS_MAX && unwinders[i] && result == UNWIND_DECLINED; i++) {
		const struct unwinder *row = unwinders[i];
		void *data = file ? file->data[i] : NULL;
		if ((row->kinds & kind) && (data || !row->open) && (may_infer || !row->infers))
			result = row->step(data, frame);
	}
	return result;
}

static enum unwind_result find_caller(struct unwind_frame *frame, bool may_infer)
{
	struct unwind_file *file = unwind_file_of(frame, &frame->place);
	/* What is inferred from the code goes by the next instruction, not by the call before it.
	 */
	uint64_t key = frame->place.offset << 1 | frame->ip_is_exact;
	const struct unwind_rule *known =
		file ? vec_at(&file->rules, idmap_get(&file->rule_by_offset, key)) : NULL;
	frame->rule.kind = RULE_NONE;
	/* The rule may date from a process whose runtime was not known. */
	enum unwind_result result =
		known && known->kind == RULE_INFERRED ? runtime_step(NULL, frame) : UNWIND_DECLINED;
	if (result != UNWIND_DECLINED)
		return result;
	if (known) {
		frame->rule = *known;
		return unwind_by_rule(frame, known);
	}
	result = ask_rows(file, frame, may_infer);
	if (file && frame->rule.kind)
		unwind_file_add_rule(file, key, frame->rule);
	return result;
}

static enum unwind_result step(struct unwind_frame *frame, bool may_infer)
{
	uint64_t stack_pointer = frame->registers[UNWIND_SP];
	bool was_interrupted = frame->ip_is_exact;
	enum unwind_result result =
		frame->place.mapped ? find_caller(frame, may_infer) : UNWIND_DECLINED;
	if (result != UNWIND_STEPPED)
		return result;
	if (!frame->registers[UNWIND_IP])
		return UNWIND_OUTERMOST;
	frame->place = unwind_place(frame, frame_instruction(frame));
	const struct mapped_file *file = frame->place.file;
	/* A return probe puts the address of its trampoline in place of the caller's. */
	if (!frame->place.mapped || (file && strcmp(file->path, "[uprobes]") == 0))
		return UNWIND_ENDED;
	if (frame->rule.kind == RULE_INFERRED &&
	    !unwind_is_return_address(frame, frame->registers[UNWIND_IP]))
		return UNWIND_ENDED;
	/* A frame that has made a call lies below its caller. Else this could go on for ever. */
	return frame->registers[UNWIND_SP] > stack_pointer || was_interrupted ? UNWIND_STEPPED
									      : UNWIND_ENDED;
}

/* Adds the interpreter's calls that lie in native frames below this address. */
static void add_script_frames(struct unwind_frame *frame, uint64_t stack_end)
{
	const struct live_process *process = frame->copy->process;
	if (frame->script_index < frame->copy->script.all.count && process && process->runtime &&
	    process->runtime->name_script_frames)
		process->runtime->name_script_frames(process->runtime_data, frame, stack_end);
}

/* Goes on from the function that changed stacks. Returns whether that leads to the end. */
static bool add_goroutine(struct unwind_frame *frame)
{
	const struct raw_goroutine *goroutine = &frame->copy->goroutine;
	struct unwound *result = frame->result;
	for (size_t i = 0; i < GOROUTINE_CALLERS_MAX && goroutine->callers[i]; i++) {
		if (frame->position == STACK_MAX_FRAMES ||
		    !unwind_place(frame, goroutine->callers[i] - 1).file)
			return false;
		result->addresses[frame->position++] = goroutine->callers[i];
		result->address_count++;
	}
	/*
	 * Before 1.21, Go loses frame pointers when it moves a stack that has links. A whole chain
	 * ends in runtime.goexit, at an address that follows no call.
	 */
	return !goroutine->has_more &&
	       !(HAS_LINK_REGISTER &&
		 unwind_is_return_address(frame, result->addresses[frame->position - 1]));
}

void unwind(struct unwinding *unwinding, const struct stack_copy *copy, struct unwound *result)
{
	struct unwind_frame frame = first_frame(unwinding, copy, result);
	result->address_count = result->located_count = 0;
	enum unwind_result last = frame.registers[UNWIND_IP] ? UNWIND_STEPPED : UNWIND_OUTERMOST;
	for (; last == UNWIND_STEPPED && frame.position < STACK_MAX_FRAMES &&
	       result->located_count < LOCATED_FRAMES_MAX;
	     frame.position++) {
		/* Readers take every frame but the first for a return address. */
		result->addresses[result->address_count++] =
			frame_instruction(&frame) + (frame.position > 0);
		last = step(&frame, true);
		if (last == UNWIND_STEPPED)
			add_script_frames(&frame, frame.registers[UNWIND_SP]);
	}
	/* With a link register, older releases of Go begin the thread's stack with no frame
	 * pointer. */
	uint64_t base = frame.registers[UNWIND_FP];
	bool changed_stacks =
		last != UNWIND_STEPPED && copy->goroutine.frame_pointer &&
		(copy->goroutine.frame_pointer == base || (HAS_LINK_REGISTER && !base));
	result->is_cut = changed_stacks ? !add_goroutine(&frame) : last != UNWIND_OUTERMOST;
	if (result->is_cut)
		unwind_add_mark(&frame, MARK_OF_CUT);
	add_script_frames(&frame, UINT64_MAX);
}

bool unwind_may_reach(struct unwinding *unwinding, const struct stack_copy *copy,
		      uint64_t stack_pointer, uint64_t return_address)
{
	struct unwind_frame frame = first_frame(unwinding, copy, NULL);
	/* With a link register, a function without a frame has its caller's stack pointer. */
	for (size_t count = 0;
	     frame.registers[UNWIND_SP] < stack_pointer + (HAS_LINK_REGISTER && !count); count++) {
		enum unwind_result result = step(&frame, false);
		/*
		 * A JIT's code has no unwinding tables, nor has musl's innermost frame. Further
		 * out, a file without them may be where a coroutine's stack ends, so that does not
		 * count.
		 */
		if (result == UNWIND_DECLINED)
			return frame.place.mapped && (!frame.place.file || !count);
		if (result != UNWIND_STEPPED || count > copy->bytes.size)
			break;
	}
	return frame.registers[UNWIND_SP] == stack_pointer &&
	       (!HAS_LINK_REGISTER || frame.registers[UNWIND_IP] == return_address);
}
