/* What the files that read HotSpot share. */
#pragma once

#include "runtime.h"
#include "site_cache.h"

struct jvm_layout {
#define FIELD(member, ...) uint64_t member;
#define MAYBE FIELD
#define SIZE FIELD
#define ALIAS(...)
#include "jvm_fields.h"
};

struct jvm {
	struct process_memory *memory;
	struct jvm_layout at;
	unsigned version;
	bool has_short_references, has_short_classes, has_compact_headers;
	struct site_cache sites;

	uint64_t cause_address; /* of the text that says why it collects garbage; 0 until found */
	struct idmap field_offsets; /* by a hash of the class and the name */
	VEC(struct java_thread {
		uint64_t address;
		uint32_t tid;
	}) threads;
	struct idmap thread_by_tid;
	uint64_t threads_hash; /* of the list from which those came */
	uint64_t last_owner;   /* of a monitor */
};

/* From jvm_layout.c. Fills in all but the caches. False if it is no JVM that is known. */
bool jvm_recognize(struct runtime_search *search, struct jvm *jvm);

/* From jvm_classes.c. */
uint32_t jvm_read_number(const struct jvm *jvm, struct memory_stream *stream);
/* Adds a frame to the newest site. False unless this is a method, with such a bytecode. */
bool jvm_add_frame(struct jvm *jvm, uint64_t method, int64_t bytecode_index);
/* These give 0, or false, for an object that is not what it should be. */
uint64_t jvm_class_of(const struct jvm *jvm, uint64_t object);
bool jvm_class_name(const struct jvm *jvm, uint64_t class, struct name *ret);
/* The address of an object's field, which the class of that name declares. */
uint64_t jvm_field(struct jvm *jvm, uint64_t object, const char *class_name, const char *name);
uint64_t jvm_reference_at(const struct jvm *jvm, uint64_t address);
bool jvm_string(struct jvm *jvm, uint64_t object, struct name *ret);

/* The parts of its row, from jvm_frames.c and jvm_threads.c. */
enum unwind_result jvm_step(void *data, struct unwind_frame *frame);
bool jvm_is_interpreter(void *data, uint64_t address);
void jvm_look(void *data, const struct runtime_thread *thread, struct runtime_wait *wait);
void jvm_name_thread(void *data, const struct runtime_thread *thread, struct name *name);
