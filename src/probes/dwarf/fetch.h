/* Writes ftrace's way to fetch each of a probe's arguments. */
#pragma once

#include "definition.h"
#include "parameters.h"
#include "vec.h"

/* All zeros is an empty one. In both lists, each item begins with a space. */
struct fetches {
	struct bytes present; /* " name=%REGISTER:s32" */
	struct bytes absent;  /* " name", of those that cannot be had */
};

/* Does nothing if it has one of that name. A NULL `fetch` makes it an absent one. */
void fetches_add(struct fetches *fetches, const char *name, const char *fetch);
void fetches_clear(struct fetches *fetches);

/* With `strings`, a `char *` is followed. It fails only if the definition names a parameter or
 * member that the function lacks. */
int fetch_parameters(struct parameters *parameters, const struct probe_definition *definition,
		     bool strings, struct fetches *fetches, struct error *err);
void fetch_result(Dwarf_Die *function, const struct copy_facts *copy, bool strings,
		  struct fetches *fetches);

/* Whether a list of words has this one, or one that begins with it and "=". */
bool words_have(const char *words, const char *word, size_t length);
