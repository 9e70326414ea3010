/*
 * The kernel never enters a BPF program on a CPU where a run of it is under way, whether that run
 * was interrupted or preempted. It skips the new run, and counts it.
 */
#pragma once

#include "pins.h"
#include "summary.h"

/* 0 for a descriptor that is negative. */
uint64_t skipped_runs_by_fd(int program_fd);
/* Includes those of the adopted program that runs in its place. `pins` may be NULL. */
uint64_t skipped_runs_of(const struct bpf_program *program, const struct pins *pins);
/* Adds those of each of the object's programs. */
void skipped_runs_add(const struct bpf_object *object, const struct pins *pins,
		      struct summary *summary);
