/* Samples for Perfetto, whose packets bring along whatever part of their stack is new. */
#pragma once

#include "event.h"
#include "stack_tree.h"

/* All zeros is an empty one. */
struct perfetto_samples {
	struct stack_tree tree;
	size_t mappings_sent, frames_sent;
	struct idmap texts_sent, stacks_sent;
};

/* Appends the fields of a packet that has been opened. */
void perfetto_sample(struct perfetto_samples *samples, const struct event *event, struct bytes *to);
void perfetto_samples_clear(struct perfetto_samples *samples);
