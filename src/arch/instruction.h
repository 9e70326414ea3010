/* What one machine instruction means to a probe, and to an unwinder. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* On any architecture. */
#define INSTRUCTION_MAX_BYTES 15
#define CALL_MAX_BYTES 8

enum instruction_kind {
	INSTRUCTION_PLAIN,
	INSTRUCTION_MOVES_STACK, /* and then goes on to the next */
	INSTRUCTION_CALL,
	INSTRUCTION_JUMP,
	INSTRUCTION_RETURN,
	INSTRUCTION_TRAP,
};

/* What it does to the stack pointer and the frame pointer. Some have an `amount` of bytes. */
enum stack_effect {
	EFFECT_NONE,
	EFFECT_ADDS,	     /* to the stack pointer */
	EFFECT_PUSHES_FRAME, /* the frame pointer, here and below */
	EFFECT_POPS_FRAME,
	EFFECT_STORES_FRAME, /* at that distance from the stack pointer */
	EFFECT_LOADS_FRAME,
	EFFECT_BEGINS_FRAME, /* it becomes the stack pointer plus the amount */
	EFFECT_ENDS_FRAME,   /* the reverse */
	EFFECT_LEAVES,	     /* it ends the frame, and pops */
	EFFECT_CHANGES_FRAME,
	EFFECT_CHANGES_STACK, /* by an amount that is not known */
};

/* What it does to the register in which a call leaves its return address, if there is one. */
enum link_effect { LINK_KEPT, LINK_STORES, LINK_LOADS, LINK_CHANGES };

struct instruction {
	uint64_t address;
	uint64_t target;    /* of a call or a jump; 0 if a register or memory holds it */
	uint64_t reference; /* the address of its operand in memory; 0 if a register decides that */
	enum instruction_kind kind;
	enum stack_effect effect;
	int32_t amount;
	enum link_effect link_effect;
	int32_t link_offset; /* of its place, from the stack pointer before the instruction */
	uint8_t bytes;
	/* If the reference is to data that may lie among the instructions without shifting them. */
	uint8_t literal_bytes;
	bool is_conditional;
	bool is_indexed; /* its operand may be one of a table */
	/* The kernel refuses a probe on some instructions, and runs others wrongly under one. */
	bool takes_probe;
	bool is_wide_nop;     /* newer kernels make a probe there a call, which uses the stack */
	bool is_landing_mark; /* it only allows indirect jumps here, and is slow under a probe */
};
