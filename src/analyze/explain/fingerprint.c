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

const struct tree_thread *cause_tree_lock_waiter(const struct cause_tree *tree)
{
	for (size_t i = 0; i < tree->chain_length; i++) {
		const struct tree_thread *thread = &tree->threads.items[i];
		if (thread->wait && thread->wait->cause == &cause_lock)
			return thread;
	}
	return NULL;
}

/* Whether a lock's holder was in turn waiting for another program, such as its client. */
static bool leaves_program(const struct cause_tree *tree, const struct tree_thread *waiter)
{
	const struct tree_thread *end = tree->threads.items + tree->chain_length;
	const struct tree_thread *holder = waiter + 1;
	/* Equal texts of one tree are one pointer. */
	for (const struct tree_thread *next = holder + 1; next < end; holder = next++)
		if (holder->wait && holder->wait->cause != &cause_lock &&
		    next->actor.process != holder->actor.process)
			return true;
	return false;
}

/* The waiters are left out, so that all who wait behind one culprit have the same. */
uint64_t cause_tree_fingerprint(const struct cause_tree *tree)
{
	const struct cause *cause = &tree->cause;
	const struct actor *root = cause_root(cause);
	const struct tree_thread *waiter = cause_tree_lock_waiter(tree);
	/* Which client sits in its transaction, and what it does meanwhile, is a matter of chance.
	 */
	if (waiter && leaves_program(tree, waiter))
		return add_name(add_name(0, waiter->wait->name), waiter[1].actor.process);
	if (cause->type->is_unknown)
		return add_name(add_name(0, cause_unknown.name),
				tree->threads.items->actor.process);
	uint64_t hash = add_name(0, cause->type->name);
	if (cause->type->is_external)
		return add_name(hash, cause->name);
	if (cause->type->is_of_process)
		return add_name(add_name(hash, root->process), cause->name);
	hash = add_function(add_name(hash, root->comm), root->steady_function ?: root->function);
	hash = add_name(hash, cause->wait ? cause->wait->name : NULL);
	/* What the last thread of the chain held up, if that was no lock. */
	waiter = waiter ?: vec_at(&tree->threads, tree->threads.items[cause->thread].parent);
	return add_name(hash, waiter && waiter->wait ? waiter->wait->name : NULL);
}
