#include "code_rules.h"

#include "unwind_files.h"

#define INSTRUCTIONS_MAX 1500
#define PARTIAL_FRAME_INSTRUCTIONS 8
#define PROLOGUE_INSTRUCTIONS_MAX 32
#define BRANCHES_MAX 64
#define WINDOW_BYTES 256

/* A place on the stack, counted from what a register held where the frame was found. */
struct spot {
	uint8_t base;
	bool is_known;
	int64_t offset;
};

/* What a path has done with a register that a function must restore. */
struct saving {
	struct spot stored; /* where the path has put it, before it changed it */
	struct spot loaded; /* from where it has last taken it, unless that is the same */
	bool has_changed;
};

/* One way through the code. */
struct path {
	uint64_t address;
	struct spot stack, frame;
	struct saving of_frame, of_link;
};

struct search {
	const struct unwind_frame *frame;
	const struct arch *arch;
	uint64_t window_address;
	size_t window_bytes;
	uint8_t window[WINDOW_BYTES];
	struct path branches[BRANCHES_MAX]; /* that were not taken */
	size_t branch_count;
	struct idmap visited; /* the targets of jumps */
};

static bool decode_at(struct search *search, uint64_t address, struct instruction *ret)
{
	uint64_t at = address - search->window_address;
	if (at >= search->window_bytes || at + INSTRUCTION_MAX_BYTES > search->window_bytes) {
		search->window_address = address;
		search->window_bytes = unwind_read_code(search->frame, address, search->window,
							sizeof(search->window));
		at = 0;
	}
	return search->arch->decode(search->window + at, search->window_bytes - at, address, ret);
}

static struct spot moved(struct spot spot, int64_t bytes)
{
	spot.offset += bytes;
	return spot;
}

static bool is_same_spot(struct spot one, struct spot other)
{
	return one.is_known && other.is_known && one.base == other.base &&
	       one.offset == other.offset;
}

static void store(struct saving *saving, struct spot to)
{
	if (!saving->has_changed && !saving->stored.is_known)
		saving->stored = to;
}

static void load(struct saving *saving, struct spot from)
{
	saving->has_changed = !is_same_spot(from, saving->stored);
	saving->loaded = saving->has_changed ? from : (struct spot){0};
}

static void load_frame(struct path *path, struct spot from)
{
	load(&path->of_frame, from);
	path->frame = (struct spot){.base = UNWIND_FP, .is_known = !path->of_frame.has_changed};
}

static void apply_to_link(struct path *path, const struct instruction *instruction)
{
	struct spot there = moved(path->stack, instruction->link_offset);
	if (instruction->link_effect == LINK_STORES)
		store(&path->of_link, there);
	else if (instruction->link_effect)
		load(&path->of_link,
		     instruction->link_effect == LINK_LOADS ? there : (struct spot){0});
}

static void apply(struct path *path, const struct instruction *instruction)
{
	apply_to_link(path, instruction);
	struct spot there = moved(path->stack, instruction->amount);
	switch (instruction->effect) {
	case EFFECT_NONE:
		break;
	case EFFECT_PUSHES_FRAME:
		store(&path->of_frame, there);
		path->stack = there;
		break;
	case EFFECT_POPS_FRAME:
		load_frame(path, path->stack);
		path->stack = there;
		break;
	case EFFECT_ADDS:
		path->stack = there;
		break;
	case EFFECT_STORES_FRAME:
		store(&path->of_frame, there);
		break;
	case EFFECT_LOADS_FRAME:
		load_frame(path, there);
		break;
	case EFFECT_BEGINS_FRAME:
	case EFFECT_CHANGES_FRAME:
		path->frame = instruction->effect == EFFECT_BEGINS_FRAME ? there : (struct spot){0};
		path->of_frame.has_changed = true;
		break;
	case EFFECT_ENDS_FRAME:
		path->stack = moved(path->frame, instruction->amount);
		break;
	case EFFECT_LEAVES:
		path->stack = moved(path->frame, sizeof(uint64_t));
		load_frame(path, path->frame);
		break;
	case EFFECT_CHANGES_STACK:
		path->stack.is_known = false;
		break;
	}
}

/* From the caller's stack pointer to where the register was last taken from. Else 0. */
static int16_t saved_at(const struct saving *saving, struct spot caller)
{
	int64_t offset = saving->loaded.offset - caller.offset;
	bool restores = saving->loaded.is_known && saving->loaded.base == caller.base &&
			offset < 0 && offset > INT16_MIN;
	return (int16_t)(restores ? offset : 0);
}

static struct unwind_rule rule_of(const struct path *path, struct spot caller)
{
	int16_t return_at = (int16_t)(HAS_LINK_REGISTER ? saved_at(&path->of_link, caller)
							: -RETURN_POPS_BYTES);
	if (!caller.is_known || caller.offset < RETURN_POPS_BYTES ||
	    caller.offset > INT32_MAX / 2 || (path->of_link.has_changed && !return_at))
		return (struct unwind_rule){0};
	return (struct unwind_rule){.kind = RULE_INFERRED,
				    .base = caller.base,
				    .caller_offset = (int32_t)caller.offset,
				    .saved_at = {[UNWIND_FP] = saved_at(&path->of_frame, caller),
						 [UNWIND_RETURN] = return_at}};
}

/* Returns whether the path goes on. */
static bool follow_jump(struct search *search, struct path *path, const struct instruction *jump)
{
	bool is_new = jump->target && idmap_mark(&search->visited, jump->target);
	struct path taken = *path;
	taken.address = jump->target;
	if (!jump->is_conditional)
		*path = taken;
	else if (is_new && search->branch_count < BRANCHES_MAX)
		search->branches[search->branch_count++] = taken;
	return jump->is_conditional || is_new;
}

static struct path first_path(const struct unwind_frame *frame)
{
	return (struct path){.address = frame->registers[UNWIND_IP],
			     .stack = {.base = UNWIND_SP, .is_known = true},
			     .frame = {.base = UNWIND_FP, .is_known = true}};
}

static struct unwind_rule search_return(struct search *search, unsigned instructions_left)
{
	struct path path = first_path(search->frame);
	struct unwind_rule by_prologue = {0};
	for (struct instruction next; instructions_left; instructions_left--) {
		bool goes_on =
			decode_at(search, path.address, &next) && next.kind != INSTRUCTION_TRAP;
		if (goes_on && next.kind == INSTRUCTION_RETURN && path.stack.is_known)
			return rule_of(&path, moved(path.stack, RETURN_POPS_BYTES));
		if (goes_on) {
			path.address += next.bytes;
			apply(&path, &next);
			/*
			 * A function that makes a frame has its return address right above that.
			 * With a link register, only a JIT's frame is sure to end there.
			 */
			if (next.effect == EFFECT_BEGINS_FRAME && !by_prologue.kind &&
			    is_same_spot(path.frame, path.of_frame.stored)) {
				by_prologue =
					rule_of(&path, moved(path.frame, 2 * sizeof(uint64_t)));
				if (!HAS_LINK_REGISTER)
					break;
			}
			goes_on = next.kind == INSTRUCTION_JUMP ? follow_jump(search, &path, &next)
								: next.kind != INSTRUCTION_RETURN;
		}
		if (!goes_on && !search->branch_count)
			break;
		if (!goes_on)
			path = search->branches[--search->branch_count];
	}
	return by_prologue;
}

struct unwind_rule rule_from_code(const struct unwind_frame *frame, unsigned most_instructions)
{
	struct search search = {.frame = frame, .arch = arch_named(HOST_MACHINE)};
	struct unwind_rule rule = search_return(&search, most_instructions);
	idmap_clear(&search.visited);
	return rule;
}

/* Takes the step only if it leads to a return address. */
static bool try_rule(struct unwind_frame *frame, const struct unwind_rule *rule)
{
	struct unwind_frame caller = *frame;
	if (!rule->kind || unwind_by_rule(&caller, rule) != UNWIND_STEPPED ||
	    caller.registers[UNWIND_SP] < frame->registers[UNWIND_SP] + RETURN_POPS_BYTES ||
	    !unwind_is_return_address(frame, caller.registers[UNWIND_IP]))
		return false;
	*frame = caller;
	return true;
}

bool step_out_of_partial_frame(struct unwind_frame *frame)
{
	if (!frame->ip_is_exact)
		return false;
	struct search search = {.frame = frame, .arch = arch_named(HOST_MACHINE)};
	struct instruction next;
	struct unwind_rule rule = rule_from_code(frame, PARTIAL_FRAME_INSTRUCTIONS);
	/* It has pushed the frame pointer, and is about to make that point there. */
	if (decode_at(&search, frame->registers[UNWIND_IP], &next) &&
	    next.effect == EFFECT_BEGINS_FRAME && !next.amount) {
		rule = frame_pointer_rule;
		rule.base = UNWIND_SP;
	}
	return rule.base == UNWIND_SP && try_rule(frame, &rule);
}

bool step_out_of_frameless_code(struct unwind_frame *frame)
{
	static const struct unwind_rule frameless = {.kind = RULE_INFERRED,
						     .base = UNWIND_SP,
						     .caller_offset = RETURN_POPS_BYTES,
						     .saved_at[UNWIND_RETURN] = -RETURN_POPS_BYTES};
	/* A link register keeps its value when a frame is made, which then has the same. */
	uint64_t saved = 0;
	bool has_frame =
		HAS_LINK_REGISTER &&
		stack_copy_load(frame->copy, frame->registers[UNWIND_FP] + sizeof(saved), &saved) &&
		without_signature(saved) == without_signature(frame->registers[UNWIND_RETURN]);
	return step_out_of_partial_frame(frame) ||
	       (frame->ip_is_exact && !has_frame && try_rule(frame, &frameless));
}

bool stack_change_until(const struct unwind_frame *frame, uint64_t end, int64_t *ret)
{
	struct search search = {.frame = frame, .arch = arch_named(HOST_MACHINE)};
	struct path path = first_path(frame);
	struct instruction next;
	for (int i = 0; i < PROLOGUE_INSTRUCTIONS_MAX && path.address < end &&
			decode_at(&search, path.address, &next);
	     i++) {
		path.address += next.bytes;
		apply(&path, &next);
	}
	*ret = path.stack.offset;
	return path.address == end && path.stack.is_known && path.stack.base == UNWIND_SP;
}

bool step_by_frame_pointer(struct unwind_frame *frame)
{
	return try_rule(frame, &frame_pointer_rule);
}

static enum unwind_result step_by_code(void *data, struct unwind_frame *frame)
{
	(void)data;
	struct unwind_rule rule = rule_from_code(frame, INSTRUCTIONS_MAX);
	if (!try_rule(frame, &rule))
		return UNWIND_DECLINED;
	frame->rule = rule;
	return UNWIND_STEPPED;
}

/* For files without tables: musl, assembly, and Go where its own table would take too much room. */
const struct unwinder code_unwinder = {.kinds = CODE_IN_FILE, .infers = true, .step = step_by_code};

static enum unwind_result step_as_last_resort(void *data, struct unwind_frame *frame)
{
	(void)data;
	if (step_out_of_partial_frame(frame))
		return UNWIND_STEPPED;
	/* Without a rule, a file's code would be searched in vain each time. */
	frame->rule = frame_pointer_rule;
	return unwind_by_rule(frame, &frame_pointer_rule);
}

const struct unwinder frame_pointer_unwinder = {
	.kinds = CODE_ANY, .infers = true, .step = step_as_last_resort};
