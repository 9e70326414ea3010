/* The functions of this architecture's row. arch.h has their contracts. */
#pragma once

#include "arch.h"

/* DWARF's numbers, which are also those in an instruction. */
enum { ARM64_FRAME = 29, ARM64_LINK, ARM64_STACK };

extern const struct arch arch_arm64;

bool arm64_pass_result(struct call_progress *call, struct value_shape shape);
bool arm64_pass_argument(struct call_progress *call, struct value_shape shape,
			 struct argument_place *ret);
bool arm64_decode(const uint8_t *code, size_t size, uint64_t address, struct instruction *ret);
const uint8_t *arm64_find_call(const uint8_t *code, size_t size, uint64_t address, uint64_t target);
bool arm64_ends_with_call(const uint8_t code[CALL_MAX_BYTES]);
/* "-4@[sp,12]" becomes "+12(%sp):s32". */
bool arm64_translate_operand(const char *operand, const struct sdt_symbols *symbols,
			     struct sdt_fetch *ret);
