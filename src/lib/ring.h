/* Hands out the pages of the process's ring, and moves the process from one ring to another. */
#pragma once

#include "process.h"

/* Sets the process up, the first time. False if recording is impossible. */
bool process_prepare(void) PRIVATE(process_prepare);
/* Returns the index of a page that is now busy under `*ret_token`, or -1 if none can be had. */
int32_t ring_take_page(struct ring *ring, uint64_t *ret_token) PRIVATE(ring_take_page);
/* Makes `ring` the process's ring, and moves the old one's newest pages into it. */
void ring_switch(struct ring *ring) PRIVATE(ring_switch);

uint64_t random_number(void) PRIVATE(random_number);
