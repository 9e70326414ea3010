/* The names that any JIT may write for perf: /tmp/perf-PID.map, and jitdump. */
#pragma once

#include <stdint.h>
#include <stdio.h>

struct jit_names;

struct jit_names *jit_names_new(void);
/* Accepts NULL. */
void jit_names_free(struct jit_names *names);
/* These take in what the file has gained since the last call. */
void jit_names_read_map(struct jit_names *names, FILE *file);
void jit_names_read_dump(struct jit_names *names, FILE *file);
/* The latest name for that address, or NULL. It is borrowed until the next read. */
const char *jit_names_find(const struct jit_names *names, uint64_t address);
