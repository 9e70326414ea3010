/*
 * A function that ends in a tail call returns from other code, so its end shows only where it
 * returns to. This sets probes at the return addresses that its calls turn out to have.
 */
#pragma once

#include "breakpoints.h"
#include "latency_programs.h"
#include "timed_calls_shared.h"

/* Set `latency` and `breakpoints`, and zero the rest. */
struct return_sites {
	const struct latency *latency;
	struct breakpoints *breakpoints;

	struct ring_buffer *requests;
	VEC(struct return_site) planned;
	unsigned events_left;
};

/* Forgets the sites of an earlier worker, whose probes have gone with it. */
int return_sites_start(struct return_sites *sites);
/* Readable when there are requests. */
int return_sites_fd(const struct return_sites *sites);
/* Adds the breakpoints that have been asked for. It reads programs' files. */
void return_sites_plan(struct return_sites *sites);
/* Tells the BPF program whether those are now set. */
void return_sites_settle(struct return_sites *sites, bool are_set);
