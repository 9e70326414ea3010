/* The table of providers. provider.h has what they are asked, and what they answer. */
#pragma once

#include "timeline.h"

struct claims;
struct observation;
struct stretch;

/* Whose time is being divided. */
enum subject {
	SUBJECT_THREAD,
	SUBJECT_MACHINE, /* a CPU or a device, in a stall that the kernel has measured whole */
	SUBJECT_REQUEST,
};

struct claim;

struct provider {
	void (*provide)(struct stretch *stretch);
	/* Optional. It sees each latency event as that is stored, and may change the key or the
	 * time of those of its own kinds. An event that is left with no time is dropped. */
	void (*file)(struct observation *event);
};

/* Begins the definition of a provider's function, whose parameter is `stretch`. */
#define PROVIDER(name, ...)                                                               \
	static void provide_##name(struct stretch *stretch);                              \
	const struct provider provider_##name = {.provide = provide_##name, __VA_ARGS__}; \
	static void provide_##name(struct stretch *stretch)

#define WHEN(activity) (1U << ACTIVITY_##activity)
#define WHEN_WAITING (~0U << ACTIVITY_SLEEPING)

/* A provider is asked only about the time that the rows above it have left. */
struct precedence_row {
	const struct provider *provider; /* NULL ends a table */
	enum subject subject;
	unsigned activities; /* a bit for each about which it is asked */
};

extern const struct precedence_row precedence[];
