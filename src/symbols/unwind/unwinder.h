/*
 * An unwinder finds a frame's caller in one kind of code, and may name frames that no symbol can.
 * A new one is a file beside this, and a row in unwinders.c.
 */
#pragma once

#include "elf_file.h"
#include "idmap.h"
#include "raw_stack_layout.h"
#include "state.h"

/* Whether a call leaves its return address in a register, and not on the stack. */
#define HAS_LINK_REGISTER (RETURN_POPS_BYTES == 0)

/* The calls of an interpreter that were copied with a stack, innermost first. */
struct script_frames {
	VEC(struct script_frame) all;
	uint64_t thread;
	bool is_collecting, has_more;
};

struct stack_copy {
	uint32_t pid;
	uint64_t time_ns;
	uint64_t registers[UNWIND_REGISTERS];
	uint64_t address; /* of the first byte */
	struct bytes bytes;
	struct script_frames script;
	struct raw_goroutine goroutine;
	/* Set if the process has only just been at this point, so that its memory can name frames.
	 */
	struct live_process *process;
};

/* Reads a word. False if it lies outside the copy. */
bool stack_copy_load(const struct stack_copy *copy, uint64_t address, uint64_t *ret);

/* With all its addresses, a stack must fit a page. */
#define LOCATED_FRAMES_MAX 160

/* The user's half of a stack, innermost first. Start with the first two members. */
struct unwound {
	/* It gets each location's record, once for all the stacks that are unwound into this. */
	void (*emit)(void *context, const struct state_record *record);
	void *context;
	struct idmap emitted;
	uint8_t address_count, located_count;
	bool is_cut; /* then the last located frame is the mark of that, unless a script's follow */
	uint64_t addresses[STACK_MAX_FRAMES];
	struct located_frame located[LOCATED_FRAMES_MAX];
};

/* How to get from the frame at one instruction of a file to its caller, in every process. */
struct unwind_rule {
	enum { RULE_NONE, RULE_EXACT, RULE_INFERRED, RULE_OUTERMOST } kind : 8;
	uint8_t base;	       /* a register */
	int32_t caller_offset; /* from that to the caller's stack pointer */
	/* From there to where each register was saved; 0 if it is unchanged. */
	int16_t saved_at[UNWIND_REGISTERS];
};

/* The frame that unwinding has reached. */
struct unwind_frame {
	const struct stack_copy *copy;
	struct unwinding *unwinding;
	uint64_t registers[UNWIND_REGISTERS];
	bool ip_is_exact;   /* as opposed to a return address */
	bool sp_is_least;   /* a frame pointer led here, and the true stack pointer may be higher */
	struct place place; /* of the frame's instruction */
	struct unwound *result; /* NULL if nobody wants the frames */
	uint8_t position;	/* of its address in the result */
	size_t script_index; /* of the first of the copy's script frames that is yet to be named */
	struct unwind_rule rule; /* an unwinder may leave one, which then spares it the next time */
};

/* An address within the instruction that the frame is at. */
static inline uint64_t frame_instruction(const struct unwind_frame *frame)
{
	return frame->registers[UNWIND_IP] - !frame->ip_is_exact;
}

/*
 * With `has_address`, this names the frame itself, as for a JIT's code. Without, it adds a frame
 * inside that one, as for the function that an interpreter is running; add the innermost first.
 */
void unwind_add_location(struct unwind_frame *frame, const struct location *location,
			 bool has_address);
/* The same for a location that has been emitted. */
void unwind_add_id(struct unwind_frame *frame, uint64_t location_id, bool has_address);
/* Adds one of the marks in stack.h. */
void unwind_add_mark(struct unwind_frame *frame, const char *mark);

enum code_kind { CODE_IN_FILE = 1, CODE_WITHOUT_FILE = 2, CODE_ANY = 3 };

enum unwind_result {
	UNWIND_DECLINED,  /* the registers are as they were, and the next row is tried */
	UNWIND_STEPPED,	  /* the registers and ip_is_exact are now the caller's */
	UNWIND_ENDED,	  /* finding the caller would take a guess */
	UNWIND_OUTERMOST, /* there is none */
};

/* Follows a rule, but checks nothing. */
enum unwind_result unwind_by_rule(struct unwind_frame *frame, const struct unwind_rule *rule);
/* Makes the return address, which has been restored, the frame's own address. */
void unwind_return(struct unwind_frame *frame);
/* For a function that has saved the frame pointer, and made it point there. */
extern const struct unwind_rule frame_pointer_rule;

struct unwinder {
	enum code_kind kinds;
	bool infers;   /* it has no table to go by */
	bool is_large; /* it holds too much of a file for a worker that runs all the time */
	/*
	 * Optional. It runs once for each file, and returns the `data` for the others, or NULL to
	 * decline the whole file. A copy of `file` holds until close(), but may have no descriptor.
	 */
	void *(*open)(const struct elf_file *file);
	enum unwind_result (*step)(void *data, struct unwind_frame *frame);
	void (*close)(void *data);
};

/* In the order in which they are tried. Those that are not used are NULL. */
#define UNWINDERS_MAX 8
extern const struct unwinder *const unwinders[UNWINDERS_MAX];
