#include "raw_stacks.h"

void unwind_registers_of(const struct saved_registers *saved, uint64_t registers[UNWIND_REGISTERS])
{
	static const uint8_t places[UNWIND_REGISTERS] = DWARF_REGISTER_PLACES;
	for (size_t i = 0; registers_are_native(saved) && i < UNWIND_REGISTERS; i++)
		registers[i] = saved->values[places[i]];
}

static bool add_head(struct raw_stacks *stacks, struct record *record)
{
	struct raw_stack stack = {.copy.time_ns = record->time};
	cursor_copy(&record->body, &stack.head, sizeof(stack.head));
	stack.copy.pid = stack.head.pid;
	unwind_registers_of(&stack.head.registers, stack.copy.registers);
	return vec_push(&stacks->all, stack);
}

static void add_piece(struct stack_copy *copy, struct record *record)
{
	struct raw_piece piece = {0};
	cursor_copy(&record->body, &piece, sizeof(piece));
	if (!copy->bytes.size)
		copy->address = piece.address;
	if (piece.address && piece.address == copy->address + copy->bytes.size)
		bytes_append(&copy->bytes, piece.bytes, sizeof(piece.bytes));
}

int raw_stacks_add(struct raw_stacks *stacks, const struct page *pages, size_t count,
		   uint64_t from_ns)
{
	bool has_head = false;
	for (size_t i = 0; i < count; i++) {
		struct record_walk walk = page_records(&pages[i]);
		for (struct record record; record_next(&walk, &record) > 0;) {
			if (record.tag != TAG_SIZED)
				continue;
			if (record.type == RAW_HEAD_RECORD)
				has_head = record.time >= from_ns;
			if (has_head && record.type == RAW_HEAD_RECORD &&
			    !add_head(stacks, &record))
				return -ENOMEM;
			if (!has_head)
				continue;
			struct raw_stack *stack = &stacks->all.items[stacks->all.count - 1];
			if (record.type == RAW_PIECE_RECORD)
				add_piece(&stack->copy, &record);
			else if (record.type == RAW_AWAITED_RECORD)
				cursor_copy(&record.body, &stack->awaited,
					    sizeof(stack->awaited) - 1);
		}
	}
	return 0;
}

void raw_stacks_clear(struct raw_stacks *stacks)
{
	vec_each(stack, &stacks->all)
		bytes_clear(&stack->copy.bytes);
	vec_clear(&stacks->all);
}

struct state_record raw_stack_record(const struct raw_stack *stack, const struct unwound *user,
				     uint8_t frames[UNWOUND_MAX_BYTES])
{
	const struct raw_head *head = &stack->head;
	uint8_t kernel_frames = LESSER(head->kernel_frames, RAW_KERNEL_FRAMES);
	uint8_t *at = mempcpy(frames, head->frames, kernel_frames * sizeof(uint64_t));
	at = mempcpy(at, user->addresses, user->address_count * sizeof(uint64_t));
	*at++ = user->located_count;
	memcpy(at, user->located, user->located_count * sizeof(*user->located));
	return (struct state_record){.type = STATE_STACK,
				     .time_ns = stack->copy.time_ns,
				     .stack = {.since_ns = head->since_ns,
					       .pid = head->pid,
					       .tid = head->tid,
					       .lock_owner = head->lock_owner,
					       .cpu = head->cpu,
					       .flags = head->flags},
				     .kernel_frames = kernel_frames,
				     .user_frames = user->address_count,
				     .located_frames = user->located_count,
				     .frames = frames};
}

bool raw_stack_awaited(const struct raw_stack *stack, struct state_record *ret)
{
	*ret = (struct state_record){.type = STATE_AWAITED,
				     .time_ns = stack->copy.time_ns,
				     .awaited = {.pid = stack->head.pid,
						 .tid = stack->head.tid,
						 .socket = stack->awaited.socket},
				     .text = {stack->awaited.path}};
	return stack->awaited.socket.peer.family || *stack->awaited.path;
}
