/* Builds text from phrases. It holds names from the recording, unescaped. */
#pragma once

#include "cause_tree.h"

struct sentences {
	char text[2048];
	size_t length;
};

__attribute__((format(printf, 2, 3))) void add_text(struct sentences *out, const char *format, ...);
/* `values` holds each placeholder and then its text, and ends in NULL. */
void add_phrase(struct sentences *out, const char *phrase, const char *const *values);
/* With the placeholders of struct cause_type. */
void add_cause_phrase(struct sentences *out, const char *phrase, const struct cause *cause);
/* Whether its type's words for many waits in a row apply. */
bool cause_is_repeated(const struct cause *cause);
/* "server (1234)" */
struct sentences actor_text(const struct actor *actor);
/* " of the container shop/orders-7d9f". Empty if it has none, or has that of `beside`, which may be
 * NULL. */
struct sentences of_container_text(const struct actor *actor, const struct actor *beside);
/* Without parameters, generic arguments or the suffix of a compiler's clone, and cut short if it is
 * very long. */
struct sentences function_text(const char *function);
