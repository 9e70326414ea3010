/* HotSpot's threads: their names, the owners of the locks that they wait for, and their pauses. */
#include "jvm.h"

#define THREADS_MAX 32768
#define COUNTERS_MAX 2048
#define ANONYMOUS_OWNER 1
#define LOCK_STACK_MAX 8
#define THREAD_CLASS "java.lang.Thread"
#define LOCKS_PACKAGE "java.util.concurrent.locks."

static uint32_t tid_of(const struct jvm *jvm, uint64_t thread)
{
	uint64_t system = memory_word(jvm->memory, thread + jvm->at.thread_system);
	return system ? memory_u32(jvm->memory, system + jvm->at.system_tid) : 0;
}

/* Reading every thread takes long, so that is done only if the list has changed. */
static void list_threads(struct jvm *jvm, bool is_stale)
{
	struct process_memory *memory = jvm->memory;
	uint64_t list = memory_word(memory, jvm->at.threads);
	size_t count = LESSER(memory_u32(memory, list + jvm->at.threads_length), THREADS_MAX);
	AUTO_FREE uint64_t *addresses = calloc(count + 1, sizeof(*addresses));
	if (!addresses || !memory_read(memory, memory_word(memory, list + jvm->at.threads_items),
				       addresses, count * sizeof(*addresses)))
		return;
	uint64_t hash = hash_words(addresses, count) ^ list;
	if (hash == jvm->threads_hash && !is_stale)
		return;
	jvm->threads_hash = hash;
	jvm->threads.count = 0;
	idmap_clear(&jvm->thread_by_tid);
	for (size_t i = 0; i < count; i++) {
		struct java_thread thread = {addresses[i], tid_of(jvm, addresses[i])};
		(void)idmap_push(&jvm->thread_by_tid, thread.tid, &jvm->threads, thread);
	}
}

static uint64_t known_thread(const struct jvm *jvm, uint32_t tid)
{
	const struct java_thread *known =
		vec_at(&jvm->threads, idmap_get(&jvm->thread_by_tid, tid));
	return known ? known->address : 0;
}

/* 0 for one of the JVM's own, such as a collector's. */
static uint64_t find_thread(struct jvm *jvm, uint32_t tid)
{
	uint64_t thread = known_thread(jvm, tid);
	if (thread && tid_of(jvm, thread) == tid)
		return thread;
	list_threads(jvm, thread);
	return known_thread(jvm, tid);
}

static uint64_t object_of(const struct jvm *jvm, uint64_t thread)
{
	return memory_word(jvm->memory, memory_word(jvm->memory, thread + jvm->at.thread_object));
}

/* Until a monitor's owner comes back to it, only the owner knows that it has the object. */
static bool has_on_lock_stack(const struct jvm *jvm, uint64_t thread, uint64_t object)
{
	/* The stack begins with the offset of its end within the thread. */
	uint64_t stack = thread + jvm->at.thread_locks, at = stack + jvm->at.locks_first;
	uint64_t end = thread + memory_u32(jvm->memory, stack);
	for (int i = 0; object && i < LOCK_STACK_MAX && at < end; i++, at += sizeof(uint64_t))
		if (memory_word(jvm->memory, at) == object)
			return true;
	return false;
}

/* An owner is a thread's id from 25 on. Before, it is the thread, or a place on its stack. */
static bool owns(const struct jvm *jvm, uint64_t thread, uint64_t owner, uint64_t object)
{
	struct process_memory *memory = jvm->memory;
	if (owner == ANONYMOUS_OWNER)
		return jvm->at.thread_locks && has_on_lock_stack(jvm, thread, object);
	if (jvm->at.thread_owner_id)
		return memory_word(memory, thread + jvm->at.thread_owner_id) == owner;
	return thread == owner || memory_word(memory, thread + jvm->at.thread_stack_end) - owner <
					  memory_word(memory, thread + jvm->at.thread_stack_bytes);
}

static uint32_t monitor_owner(struct jvm *jvm, uint64_t monitor)
{
	struct process_memory *memory = jvm->memory;
	uint64_t owner = memory_word(memory, monitor + jvm->at.monitor_owner);
	uint64_t object =
		memory_word(memory, memory_word(memory, monitor + jvm->at.monitor_object));
	if (!owner)
		return 0;
	/* Many threads wait for the same one. */
	if (jvm->last_owner && owns(jvm, jvm->last_owner, owner, object))
		return tid_of(jvm, jvm->last_owner);
	list_threads(jvm, false);
	vec_each(thread, &jvm->threads) {
		if (owns(jvm, thread->address, owner, object)) {
			jvm->last_owner = thread->address;
			return tid_of(jvm, thread->address);
		}
	}
	return 0;
}

/* A parked thread names what it waits for, and a lock names the thread that has it for itself. */
static void find_lock_owner(struct jvm *jvm, uint64_t thread, struct runtime_wait *wait)
{
	uint64_t lock = jvm_reference_at(
		jvm, jvm_field(jvm, object_of(jvm, thread), THREAD_CLASS, "parkBlocker"));
	uint64_t owner = jvm_reference_at(
		jvm, jvm_field(jvm, lock, LOCKS_PACKAGE "AbstractOwnableSynchronizer",
			       "exclusiveOwnerThread"));
	uint64_t owning_thread =
		memory_word(jvm->memory, jvm_field(jvm, owner, THREAD_CLASS, "eetop"));
	struct name class;
	/* A collection may have moved either object meanwhile. */
	if (!owning_thread || object_of(jvm, owning_thread) != owner ||
	    !jvm_class_name(jvm, jvm_class_of(jvm, lock), &class))
		return;
	wait->owner_tid = tid_of(jvm, owning_thread);
	wait->stack_flags =
		strstr(class.text, LOCKS_PACKAGE "ReentrantLock$") ? STACK_ON_REENTRANT_LOCK
		: strstr(class.text, LOCKS_PACKAGE "ReentrantReadWriteLock$") ? STACK_ON_RWLOCK
									      : STACK_ON_JAVA_LOCK;
}

/* The layout of the counters is that of the files in hsperfdata, which every version keeps. */
static uint64_t find_counter(const struct jvm *jvm, const char *wanted)
{
	struct process_memory *memory = jvm->memory;
	uint64_t start = memory_word(memory, jvm->at.counters);
	uint64_t entry = start + memory_u32(memory, start + 24);
	uint32_t count = memory_u32(memory, start + 28);
	struct name name;
	for (uint32_t i = 0; i < LESSER(count, COUNTERS_MAX);
	     i++, entry += memory_u32(memory, entry))
		if (memory_string(memory, entry + memory_u32(memory, entry + 4), name.text,
				  sizeof(name.text)) &&
		    strcmp(name.text, wanted) == 0)
			return entry + memory_u32(memory, entry + 16);
	return 0;
}

static void find_pause(struct jvm *jvm, struct runtime_wait *wait)
{
	uint64_t heap = memory_word(jvm->memory, jvm->at.collected_heap);
	if (memory_u8(jvm->memory, heap + jvm->at.heap_is_collecting) != 1)
		return;
	jvm->cause_address = jvm->cause_address ?: find_counter(jvm, "sun.gc.cause");
	if (!memory_string(jvm->memory, jvm->cause_address, wait->pause, sizeof(wait->pause)) ||
	    !*wait->pause || strcmp(wait->pause, "No GC") == 0)
		strcpy(wait->pause, NOTE_OF_UNKNOWN_CAUSE);
}

void jvm_look(void *data, const struct runtime_thread *thread, struct runtime_wait *wait)
{
	struct jvm *jvm = data;
	find_pause(jvm, wait);
	uint64_t own = thread->futex ? find_thread(jvm, thread->inner_tid) : 0;
	uint64_t monitor = own ? memory_word(jvm->memory, own + jvm->at.thread_monitor) : 0;
	if (monitor) {
		wait->owner_tid = monitor_owner(jvm, monitor);
		wait->stack_flags = STACK_ON_MONITOR;
	} else if (own && !*wait->pause) {
		find_lock_owner(jvm, own, wait);
	}
	/* It has just got the lock, or it waits to get it back after a condition. */
	if (wait->owner_tid == thread->inner_tid)
		wait->owner_tid = 0;
}

void jvm_name_thread(void *data, const struct runtime_thread *thread, struct name *name)
{
	struct jvm *jvm = data;
	uint64_t own = find_thread(jvm, thread->inner_tid);
	uint64_t object = own ? object_of(jvm, own) : 0;
	/* A collection may have left something else where the object was. */
	if (own && memory_word(jvm->memory, jvm_field(jvm, object, THREAD_CLASS, "eetop")) == own)
		jvm_string(jvm, jvm_reference_at(jvm, jvm_field(jvm, object, THREAD_CLASS, "name")),
			   name);
}
