/* The recorder's side of liblookback: who owns which ring, their triggers, and their folder. */
#pragma once

#include "recorder_parts.h"

struct programs_listener {
	void (*on_ring)(void *context, const struct greeting *greeting);
	/* A trigger has a reason or a span. The span's tid is as the program knows it. */
	void (*on_trigger)(void *context, uint32_t pid, uint32_t uid, const char *reason,
			   const struct stall *span);
	void *context;
};

int programs_start(const struct recorder_parts *parts, struct programs_listener listener,
		   struct programs **ret, struct error *err);
void programs_free(struct programs *programs);
/* Call when the rules have changed. */
int programs_apply_rules(const struct programs *programs, struct error *err);
/* Takes in the messages that wait, so that a snapshot knows the programs that have just begun. */
void programs_catch_up(struct programs *programs);

/* Takes in the greetings that an earlier recorder has received. */
void programs_remember(struct programs *programs, const struct greeting *greetings, size_t count);

/* Borrowed until the loop's next step. */
struct programs_view programs_view(const struct programs *programs);
