/* Fingerprints are compared between versions and machines, so their parts must never change. */
#include "cause_tree.h"

#include <ctype.h>

/* The threads of a pool, and the queues of a device, differ only in their digits. */
static uint64_t add_name(uint64_t hash, const char *name)
{
	for (; name && *name; name++)
		hash = isdigit((unsigned char)*name) ? hash : hash_bytes(hash, name, 1);
	return hash_bytes(hash, "", 1);
}

/* The suffixes of a function's clones and parts change from one build to the next. */
static uint64_t add_function(uint64_t hash, const char *name)
{
	return hash_bytes(hash_bytes(hash, name, function_stem_length(name)), "", 1);
}

/* The waiters are left out, so that all who wait behind one culprit have the same. */
uint64_t cause_tree_fingerprint(const struct cause_tree *tree)
{
	const struct cause *cause = &tree->cause;
	const struct actor *root = cause_root(cause);
	uint64_t hash = add_name(0, cause->type->name);
	if (cause->type->is_external)
		return add_name(hash, cause->name);
	if (cause->type->is_of_process)
		return add_name(add_name(hash, root->process), cause->name);
	hash = add_function(add_name(hash, root->comm), root->function);
	hash = add_name(hash, cause->wait ? cause->wait->name : NULL);
	/* What the last thread of the chain held up, such as a lock. */
	const struct tree_thread *waiter =
		vec_at(&tree->threads, tree->threads.items[cause->thread].parent);
	return add_name(hash, waiter && waiter->wait ? waiter->wait->name : NULL);
}
