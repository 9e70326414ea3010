/* The BPF programs that measure latency, and their memory. They load with the scheduler's. */
#pragma once

#include "cpu_timers.h"
#include "request_programs.h"
#include "source_setup.h"

/* A stall that has ended can be followed to its root, so one gets this long past its threshold. */
#define OPEN_GRACE_NS NS_PER_S

/* Workers may use all of it but the descriptors, which latency_fds() names. */
struct latency {
	const struct latency_config *config;
	struct scheduler_bpf *bpf;
	struct latency_settings settings;
	unsigned kinds_refused; /* the kernel would not load their programs */
	struct latency_control *control;
	struct shared_array cpus, slots, slot_marks, io_slots;
	struct request_tables requests;
	struct bpf_rings tables;
	const struct bpf_rings *run_stacks;
	struct cpu_timers ticks;
	struct ring_buffer *breaches;
	int end_fds[END_PROGRAM_COUNT]; /* of those that run, which may be adopted; or negative */

	void (*on_breach)(void *context, const struct stall *stall,
			  const struct task_occurrence *who);
	void *context;
};

/* Returns `latency`, or NULL unless it times functions. Accepts NULL. */
static inline const struct latency *latency_if_timing(const struct latency *latency)
{
	return latency && latency->config->spans.count &&
			       (latency->settings.kinds & KIND_BIT(LATENCY_SPAN))
		       ? latency
		       : NULL;
}

/* The first slot from this index on that is in use, or else their number. */
static inline uint32_t next_used_slot(const struct latency *latency, uint32_t index)
{
	const uint8_t *marks = latency->slot_marks.data;
	uint32_t count = latency->settings.slot_mask + 1;
	const uint8_t *found = memchr(marks + index, 1, count - index);
	return found ? (uint32_t)(found - marks) : count;
}

#define each_used_slot(index, latency)                    \
	for (uint32_t index = next_used_slot(latency, 0); \
	     (index) <= (latency)->settings.slot_mask;    \
	     (index) = next_used_slot(latency, (index) + 1))

/* Before the object loads. Unless `wanted`, only the scheduler's own programs are left to load. */
int latency_prepare(struct latency *latency, struct scheduler_bpf *bpf,
		    const struct source_setup *setup, bool wanted, unsigned kinds);
/* Once it has loaded, and before its programs are attached. */
int latency_map(struct latency *latency, const struct source_setup *setup);
/* Once they are attached. */
void latency_start(struct latency *latency, const struct source_setup *setup);
/* Accepts one that is all zeros. */
void latency_clear(struct latency *latency);

#define LATENCY_FDS (6 + END_PROGRAM_COUNT)
void latency_fds(const struct latency *latency, int fds[LATENCY_FDS]);

/* The map that tells the programs where a Python process has its frames. */
int latency_pythons_fd(const struct latency *latency);

/* Readable when a rule has been breached; latency_drain() then calls on_breach(). */
int latency_breach_fd(const struct latency *latency);
void latency_drain(struct latency *latency);
/* UINT64_MAX if no rule applies. */
uint64_t latency_threshold(const struct latency *latency, const struct task_occurrence *who);
struct stall latency_stall(const struct latency *latency, const struct task_occurrence *who,
			   uint64_t end_ns);
