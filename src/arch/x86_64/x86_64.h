/* The functions of this architecture's row. arch.h has their contracts. */
#pragma once

#include "arch.h"

extern const struct arch arch_x86_64;

bool x86_64_pass_result(struct call_progress *call, struct value_shape shape);
bool x86_64_pass_argument(struct call_progress *call, struct value_shape shape,
			  struct argument_place *ret);
bool x86_64_decode(const uint8_t *code, size_t size, uint64_t address, struct instruction *ret);
const uint8_t *x86_64_find_call(const uint8_t *code, size_t size, uint64_t address,
				uint64_t target);
bool x86_64_ends_with_call(const uint8_t code[CALL_MAX_BYTES]);
/* "-4@8(%rbp)" becomes "+8(%bp):s32". */
bool x86_64_translate_operand(const char *operand, const struct sdt_symbols *symbols,
			      struct sdt_fetch *ret);
