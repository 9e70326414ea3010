/* What one machine instruction means to a probe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* On any architecture. */
#define INSTRUCTION_MAX_BYTES 15

enum instruction_kind {
	INSTRUCTION_PLAIN,
	INSTRUCTION_MOVES_STACK, /* and then goes on to the next */
	INSTRUCTION_CALL,
	INSTRUCTION_JUMP,
	INSTRUCTION_RETURN,
	INSTRUCTION_TRAP,
};

struct instruction {
	uint64_t address;
	uint64_t target;    /* of a call or a jump; 0 if a register or memory holds it */
	uint64_t reference; /* the address of its operand in memory; 0 if a register decides that */
	enum instruction_kind kind;
	uint8_t bytes;
	bool is_indexed; /* its operand is one of a table */
	/* The kernel refuses a probe on some instructions, and runs others wrongly under one. */
	bool takes_probe;
	bool is_wide_nop;     /* newer kernels make a probe there a call, which uses the stack */
	bool is_landing_mark; /* it only allows indirect jumps here, and is slow under a probe */
};
