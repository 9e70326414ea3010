#include "unwind.h"

struct unwind_file {
	struct elf_file elf;
	void *data[UNWINDERS_MAX]; /* NULL for each row that does not apply to it */
};

/* All code without a file counts as one file. NULL when memory ran out. */
static const struct unwind_file *find_file(struct unwinding *unwinding,
					   const struct unwind_frame *frame)
{
	const struct place *place = &frame->place;
	uint64_t id = place->file ? place->file->identity.id : ANONYMOUS_FILE_ID;
	uint32_t index = idmap_get(&unwinding->file_by_id, id);
	if (index != NO_INDEX)
		return vec_at(&unwinding->files, index);
	if (!idmap_push(&unwinding->file_by_id, id, &unwinding->files, (struct unwind_file){0}))
		return NULL;
	struct unwind_file *file = &unwinding->files.items[unwinding->files.count - 1];
	struct mapped_address address = {
		.place = *place, .pid = frame->copy->pid, .time_ns = frame->copy->time_ns};
	if (place->file &&
	    mapped_file_open(unwinding->state, unwinding->sources, &address, 1, &file->elf) < 0)
		return file;
	for (size_t i = 0; i < UNWINDERS_MAX && unwinders[i]; i++)
		if (unwinders[i]->kind == (place->file ? CODE_IN_FILE : CODE_WITHOUT_FILE))
			file->data[i] = unwinders[i]->open(place->file ? &file->elf : NULL);
	return file;
}

/* An address within the instruction that the frame is at. */
static uint64_t inside_of(const struct unwind_frame *frame)
{
	return frame->registers[UNWIND_IP] - !frame->ip_is_exact;
}

static void find_place(const struct unwinding *unwinding, struct unwind_frame *frame)
{
	frame->place = state_user_place(unwinding->state, frame->copy->pid, inside_of(frame),
					frame->copy->time_ns);
}

static struct unwind_frame first_frame(const struct unwinding *unwinding,
				       const struct stack_copy *copy, struct unwound *result)
{
	struct unwind_frame frame = {.copy = copy, .ip_is_exact = true, .result = result};
	memcpy(frame.registers, copy->registers, sizeof(frame.registers));
	find_place(unwinding, &frame);
	return frame;
}

static enum unwind_result step(struct unwinding *unwinding, struct unwind_frame *frame)
{
	const struct unwind_file *file = frame->place.mapped ? find_file(unwinding, frame) : NULL;
	uint64_t stack_pointer = frame->registers[UNWIND_SP];
	bool was_interrupted = frame->ip_is_exact;
	enum unwind_result result = UNWIND_DECLINED;
	for (size_t i = 0; file && i < UNWINDERS_MAX && result == UNWIND_DECLINED; i++)
		if (file->data[i])
			result = unwinders[i]->step(file->data[i], frame);
	if (result != UNWIND_STEPPED)
		return result;
	find_place(unwinding, frame);
	/* A frame that has made a call lies below its caller. Otherwise this could go on for ever.
	 */
	return frame->registers[UNWIND_SP] > stack_pointer || was_interrupted ? UNWIND_STEPPED
									      : UNWIND_ENDED;
}

void unwind(struct unwinding *unwinding, const struct stack_copy *copy, struct unwound *result)
{
	struct unwind_frame frame = first_frame(unwinding, copy, result);
	result->address_count = result->located_count = 0;
	for (size_t count = 0; count < STACK_MAX_FRAMES && frame.registers[UNWIND_IP]; count++) {
		const struct mapped_file *file = frame.place.file;
		/* A return probe puts the address of its trampoline in place of the caller's. */
		if (count &&
		    (!frame.place.mapped || (file && strcmp(file->path, "[uprobes]") == 0)))
			break;
		/* Readers take every frame but the first for a return address. */
		result->addresses[result->address_count++] = inside_of(&frame) + (count > 0);
		if (step(unwinding, &frame) != UNWIND_STEPPED)
			break;
	}
}

bool unwind_may_reach(struct unwinding *unwinding, const struct stack_copy *copy,
		      uint64_t stack_pointer)
{
	struct unwind_frame frame = first_frame(unwinding, copy, NULL);
	for (size_t count = 0; frame.registers[UNWIND_SP] < stack_pointer; count++) {
		enum unwind_result result = step(unwinding, &frame);
		/*
		 * A JIT's code has no unwinding tables, nor has musl's innermost frame. Further
		 * out, a file without them may be where a coroutine's stack ends, so that does not
		 * count.
		 */
		if (result == UNWIND_DECLINED)
			return frame.place.mapped && (!frame.place.file || !count);
		if (result == UNWIND_ENDED || count > copy->bytes.size)
			return false;
	}
	return frame.registers[UNWIND_SP] == stack_pointer;
}

void unwinding_clear(struct unwinding *unwinding)
{
	vec_each(file, &unwinding->files) {
		for (size_t i = 0; i < UNWINDERS_MAX; i++)
			if (file->data[i])
				unwinders[i]->close(file->data[i]);
		elf_file_close(&file->elf);
	}
	vec_clear(&unwinding->files);
	idmap_clear(&unwinding->file_by_id);
}
