/* What the state records say about any moment: task names, mappings, symbols and wall time. */
#pragma once

#include "app_layout.h"
#include "cgroup_names.h"
#include "cleanup.h"
#include "fail.h"
#include "kind_traits.h"
#include "trace_event.h"

#define TASK_NAME_BYTES 16

/* The stretch of time in which an id meant one thing. */
struct id_period {
	uint32_t id, order;
	uint64_t from_ns, until_ns;
};

/* A task under one name, and in one cgroup. It stays valid past its exit, since its last switch
 * comes later. */
struct thread {
	struct id_period period; /* its id is the tid */
	char name[TASK_NAME_BYTES];
	uint32_t pid, parent_pid;
	uint32_t inner_tid; /* in its pid namespace; 0 if that is the host's, or not known */
	uint32_t cgroup; /* of a process's first thread: see state_cgroup(); 0 if it is not known */
	uint64_t exit_ns;  /* 0 if it was not seen to exit */
	uint64_t ended_ns; /* by a new name, an exit, an exec or a gap; else UINT64_MAX */
	uint8_t name_length;
	bool named, is_new;
	bool plain; /* the name needs no escaping */
};

struct mapped_file {
	struct file_identity identity;
	uint64_t seen_ns;
	const char *path;
	const char *no_symbols; /* why its symbols could not be read, or NULL */
};

/* Where an address lay. Whatever is not known is NULL. */
struct place {
	bool mapped;
	uint64_t mapping_start, mapping_end;
	const struct mapped_file *file;
	uint64_t offset; /* into the file; for the kernel, the address itself */
};

#define BPF_MODULE "bpf"

struct symbol {
	uint64_t file_id, start, bytes, from_ns;
	const char *name, *module;
	uint64_t until_ns;
	bool is_past; /* the kernel itself listed it for this time */
};

/* A place in a program's source. A state keeps each once. */
struct location {
	const char *function;
	const char *file;	       /* NULL if it is not known */
	const struct location *caller; /* where the function was inlined; NULL if it was not */
	uint32_t line;		       /* 0 if it is not known */
	char language[LANGUAGE_BYTES]; /* like "python"; empty if it is not known */
};

/* A location has fewer callers than this. */
#define INLINED_DEPTH_MAX 64

struct slab_cache {
	const char *name;
	uint64_t objects, object_bytes;
};

struct program {
	struct program_facts facts;
	const char *problem; /* NULL if its ring was sound */
};

struct definition {
	uint64_t ring_id;
	uint32_t id, shape;
	const char *name; /* "app:request" */
	const char *fields[APP_FIELDS_MAX];
};

/* See stack.h. All zeros is none. */
struct stack {
	const uint8_t *frames; /* the kernel's, then the user's: 8 bytes each, innermost first */
	uint64_t time_ns;
	uint32_t pid;
	uint8_t kernel_frames, user_frames;
	bool from_tracepoint;
	uint8_t located_frames; /* they follow the addresses; see struct located_frame */
};

/* The stack in a record that has frames. It borrows them. */
struct stack stack_of_record(const struct state_record *record, uint32_t pid);

struct thread_stack {
	struct stack_facts facts;
	struct stack stack;
	struct socket_facts socket; /* on which it waits */
	const char *file;	    /* whose page it waits for, or NULL */
};

struct note {
	struct note_facts facts;
	uint64_t time_ns;
	const char *text;
};

struct saved_segment {
	uint64_t start_ns;
	struct segment_facts facts;
};

struct offender {
	struct offender_facts facts;
	const char *name, *comm;
	struct stack stack; /* its time is when the worst one ended */
};

struct recorded_service {
	struct service_facts facts;
	const char *process, *path; /* the path is empty unless it has a Unix socket */
	const char *container;	    /* empty or NULL for none */
};

struct state_totals {
	size_t tasks, mappings, files, symbols, gaps;
	uint64_t lost;		   /* records that the kernel could not deliver */
	uint64_t dropped;	   /* live tasks and mappings that did not fit the budget */
	uint64_t resolved_from_ns; /* state before this was dropped to fit the budget; or 0 */
};

struct state;

/*
 * Replays the records up to `settled_ns`; later ones are only carried along, for state_squash().
 * Takes over the string, even on failure. -EBADMSG if it is malformed.
 */
int state_load(struct bytes *records, uint64_t settled_ns, struct state **ret, struct error *err);
void state_free(struct state *state);
DEFINE_AUTO(struct state *, state_free)

/* Those from which it was loaded. Any definitions among them are no longer whole. */
const struct bytes *state_records(const struct state *state);

/* Results are borrowed from the state, and NULL when not known. */
const struct thread *state_thread(const struct state *state, uint32_t tid, uint64_t time_ns);
/* The last task to have had the id by then, and the time from its start to its exit, under any
 * name. */
const struct thread *state_thread_life(const struct state *state, uint32_t tid, uint64_t time_ns,
				       struct id_period *ret_life);
struct recorded_cgroup state_cgroup(const struct state *state, uint32_t pid, uint64_t time_ns);
struct place state_user_place(const struct state *state, uint32_t pid, uint64_t address,
			      uint64_t time_ns);
struct place state_kernel_place(const struct state *state, uint64_t address);
const struct symbol *state_symbol(const struct state *state, uint64_t file_id, uint64_t offset,
				  uint64_t time_ns);
const struct location *state_location(const struct state *state, uint64_t id);
/* The innermost location of the instruction at this offset of a file. */
const struct location *state_code_location(const struct state *state, uint64_t file_id,
					   uint64_t offset);
bool state_has_locations(const struct state *state);
const struct mapped_file *state_file(const struct state *state, uint64_t id);
/* Steps through the files: pass 0, 1, 2... until it returns NULL. */
const struct mapped_file *state_file_at(const struct state *state, size_t index);

/* The same for the instructions that have no names, by file. */
const struct unnamed_facts *state_unnamed_at(const struct state *state, size_t index);
/* The same for the symbols that are no module's. */
const struct symbol *state_symbol_at(const struct state *state, size_t index);

/* The host's id for a thread of `pid` that knows itself as `inner_tid`, or ID_UNKNOWN. */
uint32_t state_outer_tid(const struct state *state, uint32_t pid, uint32_t inner_tid,
			 uint64_t time_ns);
const struct program *state_program(const struct state *state, uint64_t ring_id);
const struct definition *state_definition(const struct state *state, uint64_t ring_id, uint32_t id);
/* These step as state_file_at() does, and the entries lie in one array. */
const struct program *state_program_at(const struct state *state, size_t index);
const struct definition *state_definition_at(const struct state *state, size_t index);

/* By thread, then by time. */
const struct thread_stack *state_stack_at(const struct state *state, size_t index);
/* Of the thread's wait between these times. NULL unless its program's frames were taken. */
const struct stack *state_stack_of_wait(const struct state *state, uint32_t tid, uint64_t start_ns,
					uint64_t end_ns);
size_t state_stack_count(const struct state *state);
/* Of those of one kind and id, the one that is nearest to the time. */
const struct note *state_note(const struct state *state, struct note_facts wanted,
			      uint64_t time_ns);
/* By kind, then by id, then by time. */
const struct note *state_note_at(const struct state *state, size_t index);
/* Those of one thread or CPU are in time order. */
const struct saved_segment *state_segment_at(const struct state *state, size_t index);
/* One key may have several rows, which add up. */
const struct offender *state_offender_at(const struct state *state, size_t index);
const struct recorded_service *state_service_at(const struct state *state, size_t index);
const struct slab_cache *state_slab_cache_at(const struct state *state, size_t index);
const struct trace_catalog *state_trace_catalog(const struct state *state);
/* When the module of this name was last loaded; 0 if that is not known, or it has been unloaded. */
uint64_t state_module_loaded_ns(const struct state *state, const char *name);
/* NULL for a kind that was not measured. */
const struct profile_facts *state_profile(const struct state *state, enum latency_kind kind);
/* Nanoseconds since 1970; 0 when not known, as around a step of the clock. */
uint64_t state_wall_ns(const struct state *state, uint64_t time_ns);
/* When the wall clock first read `wall_ns`, or else jumped past it. False with no clock record. */
bool state_time_of_wall(const struct state *state, uint64_t wall_ns, uint64_t *ret_ns);

/* Gives every file this reason for having no symbols. */
void state_lack_symbols(struct state *state, const char *reason);

struct state_totals state_totals(const struct state *state);
