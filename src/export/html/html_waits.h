/* What is known of a page's waits. Many are alike, so each description is kept once. */
#pragma once

#include "html_scene.h"

/* All zeros is an empty one. */
struct html_waits {
	VEC(struct html_wait {
		uint32_t stack, interrupt_stack;
		uint32_t reason, function, peer, file; /* among the texts */
		uint32_t is_for_lock;
		uint32_t was_sent_a_packet; /* by the task that seems only to have been interrupted
					     */
	}) all;
	struct idmap by_hash;
};

/* Of a segment in which the thread did not run. It counts from 1, and is 0 if nothing is known. */
uint32_t html_waits_add(struct html_scene *scene, struct html_waits *waits, uint32_t tid,
			const struct segment *segment);
/* Writes the member `waits`. */
void html_waits_write(struct json *json, const struct html_waits *waits);
void html_waits_clear(struct html_waits *waits);
