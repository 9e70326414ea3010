/* The recorder's side of liblookback: who owns which ring, their triggers, and their folder. */
#pragma once

#include "loop.h"
#include "vec.h"

#define COOLDOWN_DEFAULT_NS (5 * NS_PER_S)

/* What the kernel said of the process that announced a ring. */
struct greeting {
	uint64_t ring_id;
	uint32_t pid, uid;
};

struct programs_setup {
	struct loop *loop;
	int runtime_fd;
	uint64_t cooldown_ns; /* between the triggers of one user */
	/* Returns whether it takes a snapshot. */
	bool (*on_trigger)(void *context, uint32_t pid, uint32_t uid, const char *reason);
	void (*on_warning)(void *context, const char *message);
	void *context;
};

struct programs;

int programs_start(const struct programs_setup *setup, struct programs **ret, struct error *err);
void programs_free(struct programs *programs);
/* Takes in the messages that wait, so that a snapshot knows the programs that have just begun. */
void programs_catch_up(struct programs *programs);

/* Borrowed until the loop's next step. */
struct programs_view {
	int folder_fd;
	const struct greeting *greetings;
	size_t greeting_count;
	uint64_t retired, without_ring, triggers_suppressed;
};
struct programs_view programs_view(const struct programs *programs);
