/* What a calling convention needs to know of a value, and where it then puts that value. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define WORD_BYTES 8
/* A shape has the classes of this many of a value's first bytes. */
#define CLASSED_BYTES 16

/* Of two that share a word, the greater counts. */
enum word_class { WORD_NONE, WORD_FLOAT, WORD_INTEGER };

struct value_shape {
	enum word_class words[CLASSED_BYTES / WORD_BYTES];
	uint64_t bytes, alignment;
	uint64_t end;	       /* of its last member */
	uint64_t float_bytes;  /* of each of its floats or vectors; 0 if it has none */
	uint64_t member_bytes; /* of all of those together, as far as they were counted */
	bool is_mixed;	       /* it has an integer, or floats of two types */
	bool is_record, is_base_type, has_vector, has_empty_member;
	bool is_by_reference; /* C++ passes its address instead */
	bool is_unknown, is_unaligned, has_long_double, has_open_array;
};

/* What a call's arguments have used up so far. It starts as all zeros. */
struct call_progress {
	unsigned registers, vectors;
	uint64_t stack_bytes;
};

struct argument_place {
	enum { PASSED_ELSEWHERE, PASSED_IN_REGISTER, PASSED_ON_STACK } where; /* its first byte */
	uint64_t number; /* DWARF's for the register, or the offset among the stack's arguments */
};
