/*
 * Keeps a daemon's BPF maps and links alive past its death, for the next daemon of the same runtime
 * folder. Each daemon's lie in a folder that is named after all that must match for an adoption.
 * Every function accepts NULL, which stands for pinning nothing.
 */
#pragma once

#include "kernel_access.h"
#include "page.h"

struct pins;

/* Finds the pins to adopt, if any, and borrows the path. Nothing is pinned until pins_commit(). */
int pins_open(const char *runtime_dir, uint64_t fingerprint, struct pins **ret, struct error *err);
/* The pins themselves stay. */
void pins_free(struct pins *pins);
bool pins_are_adopted(const struct pins *pins);
/* Whether they are in a file system that we mounted, and must unmount. */
bool pins_need_mounting(const struct pins *pins);

/* A descriptor of an adopted one, or -ENOENT. */
int pins_get(const struct pins *pins, const char *name);
/* The same for a program that was attached through its skeleton. */
int pins_get_program(const struct pins *pins, const char *name);
/* Pins a map or a link, in place of any of that name. Borrows the descriptor. */
void pins_put(struct pins *pins, const char *name, int fd);
/* For a ring that a later daemon can save, but not go on with. The name has at most 22 bytes. */
void pins_put_per_run(struct pins *pins, const char *name, int fd);
/* The adopted array of this name, or else a new one. */
int pins_array(struct pins *pins, const char *name, size_t item_bytes, size_t count,
	       struct shared_array *ret);
/* Before an object loads: has it use the adopted maps. */
int pins_reuse_maps(const struct pins *pins, struct bpf_object *object);
/* Once it is attached: pins its maps, its links and their programs. */
void pins_put_skeleton(struct pins *pins, const struct bpf_object_skeleton *skeleton);
/* Makes a later daemon save these rings' history, instead of going on with them. */
void pins_forbid_adoption(struct pins *pins);
/* Pins all that has been put so far. Call it once the start has succeeded. */
int pins_commit(struct pins *pins, struct error *err);

/* Whether we have adopted rings of ftrace's events, which we cannot go on with. */
bool pins_have_earlier_runs(const struct pins *pins);
/* Whether a dead daemon has left any history that we do not go on with. */
bool pins_have_leftovers(const struct pins *pins);
/* Removes that history. Call it once the history has been saved. */
void pins_remove_leftovers(struct pins *pins);
/* For when saving fails: keeps the first run's and the latest three. True if it removed any. */
bool pins_thin_leftovers(struct pins *pins);

/* Calls back with each array of pages that is pinned for a runtime folder. */
void pins_visit_pages(const char *runtime_dir,
		      void (*visit)(void *context, const struct page *pages, size_t count),
		      void *context);
/* Returns whether there were any. */
bool pins_remove_all(const char *runtime_dir);
