#include "raw_stacks.h"

void unwind_registers_of(const struct saved_registers *saved, uint64_t registers[UNWIND_REGISTERS])
{
	static const uint8_t places[UNWIND_REGISTERS] = DWARF_REGISTER_PLACES;
	for (size_t i = 0; registers_are_native(saved) && i < UNWIND_REGISTERS; i++)
		registers[i] = saved->values[places[i]];
}

void raw_stack_clear(struct raw_stack *stack)
{
	bytes_clear(&stack->copy.bytes);
	vec_clear(&stack->copy.script.all);
}

/* It keeps the room that the last stack had. */
static void begin_stack(struct raw_stack *stack, struct record *record)
{
	struct stack_copy copy = {.time_ns = record->time,
				  .bytes = stack->copy.bytes,
				  .script.all = stack->copy.script.all};
	copy.bytes.size = copy.script.all.count = 0;
	*stack = (struct raw_stack){.copy = copy};
	cursor_copy(&record->body, &stack->head, sizeof(stack->head));
	stack->copy.pid = stack->head.pid;
	unwind_registers_of(&stack->head.registers, stack->copy.registers);
}

static void add_awaited(struct raw_awaited *awaited, struct record *record)
{
	cursor_copy(&record->body, awaited, sizeof(*awaited));
	awaited->path[sizeof(awaited->path) - 1] = awaited->pause[sizeof(awaited->pause) - 1] =
		'\0';
}

static void add_script(struct script_frames *script, struct record *record)
{
	struct raw_script raw = {0};
	cursor_copy(&record->body, &raw, sizeof(raw));
	script->thread = raw.thread;
	script->is_collecting = raw.is_collecting;
	script->has_more = raw.has_more;
	for (size_t i = 0; i < LESSER(raw.count, SCRIPT_RECORD_FRAMES); i++)
		script->has_more |= !vec_push(&script->all, raw.frames[i]);
}

/* Returns whether the piece could be read. */
static bool add_piece(struct stack_copy *copy, struct record *record)
{
	uint64_t address = 0;
	cursor_copy(&record->body, &address, sizeof(address));
	const void *bytes = cursor_take(&record->body, RAW_PIECE_BYTES);
	if (!copy->bytes.size)
		copy->address = address;
	if (address && bytes && address == copy->address + copy->bytes.size)
		bytes_append(&copy->bytes, bytes, RAW_PIECE_BYTES);
	return address;
}

/* Returns whether the record is the last of its stack. */
static bool add_record(struct raw_reader *reader, struct record *record)
{
	struct raw_stack *stack = &reader->stack;
	if (record->type == RAW_HEAD_RECORD) {
		begin_stack(stack, record);
		/* One of another size was recovered from a machine with other registers. */
		reader->pieces_left = record->body.size == sizeof(stack->head)
					      ? GREATER(stack->head.piece_count, 1)
					      : 0;
		return false;
	} else if (!reader->pieces_left) {
		return false;
	} else if (record->type == RAW_AWAITED_RECORD) {
		add_awaited(&stack->awaited, record);
	} else if (record->type == RAW_SCRIPT_RECORD) {
		add_script(&stack->copy.script, record);
	} else if (record->type == RAW_GOROUTINE_RECORD) {
		cursor_copy(&record->body, &stack->copy.goroutine, sizeof(stack->copy.goroutine));
	} else if (record->type == RAW_PIECE_RECORD) {
		bool is_first = reader->pieces_left-- >= stack->head.piece_count;
		if (!add_piece(&stack->copy, record) && !is_first)
			reader->pieces_left = 0;
	}
	return !reader->pieces_left;
}

void raw_reader_add(struct raw_reader *reader, const struct page *page)
{
	/* What follows a gap belongs to some other head. */
	if (page->header.events_before != reader->next_event)
		reader->pieces_left = 0;
	reader->next_event = page->header.events_before;
	struct record_walk walk = page_records(page);
	for (struct record record; record_next(&walk, &record) > 0; reader->next_event++)
		if (record.tag == TAG_SIZED && add_record(reader, &record))
			reader->found(reader->context, &reader->stack);
}

static void keep(void *context, struct raw_stack *stack)
{
	struct raw_stacks *stacks = context;
	if (stack->head.sample_ns || stack->copy.time_ns < stacks->from_ns)
		return;
	if (vec_push(&stacks->all, *stack))
		*stack = (struct raw_stack){0};
	else
		stacks->has_failed = true;
}

int raw_stacks_add(struct raw_stacks *stacks, const struct page *pages, size_t count)
{
	struct raw_reader reader = {.found = keep, .context = stacks};
	for (size_t i = 0; i < count; i++)
		raw_reader_add(&reader, &pages[i]);
	raw_stack_clear(&reader.stack);
	return stacks->has_failed ? -ENOMEM : 0;
}

void raw_stacks_clear(struct raw_stacks *stacks)
{
	vec_each(stack, &stacks->all)
		raw_stack_clear(stack);
	vec_clear(&stacks->all);
}

uint8_t *unwound_write(const struct unwound *user, size_t first, uint8_t *to)
{
	to = mempcpy(to, user->addresses + first, (user->address_count - first) * sizeof(uint64_t));
	*to++ = user->located_count;
	return mempcpy(to, user->located, user->located_count * sizeof(*user->located));
}

void raw_stack_emit(const struct raw_stack *stack, const struct unwound *user)
{
	const struct raw_head *head = &stack->head;
	const struct raw_awaited *awaited = &stack->awaited;
	uint8_t frames[sizeof(head->frames) + sizeof(*user)];
	uint8_t kernel_frames = (uint8_t)LESSER(head->kernel_frames, RAW_KERNEL_FRAMES);
	unwound_write(user, 0, mempcpy(frames, head->frames, kernel_frames * sizeof(uint64_t)));
	user->emit(user->context, &(struct state_record){.type = STATE_STACK,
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
							 .frames = frames});
	if (awaited->socket.peer.family || *awaited->path)
		user->emit(user->context,
			   &(struct state_record){.type = STATE_AWAITED,
						  .time_ns = stack->copy.time_ns,
						  .awaited = {.pid = head->pid,
							      .tid = head->tid,
							      .socket = awaited->socket},
						  .text = {awaited->path}});
	if (*awaited->pause)
		user->emit(user->context,
			   &(struct state_record){.type = STATE_NOTE,
						  .time_ns = stack->copy.time_ns,
						  .note = {NOTE_COLLECTION, head->pid},
						  .text = {awaited->pause}});
}
