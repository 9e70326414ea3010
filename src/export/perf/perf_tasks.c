#include "perf_tasks.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/mman.h>

#define KERNEL_NAME "[kernel.kallsyms]"
#define MISC_HAS_ID_LENGTH 0x8000U

struct perf_task {
	uint32_t pid;
	uint64_t from_ns; /* of the id_period that perf has been told of */
	uint32_t life;	  /* it rises when perf forgets the mappings */
	char name[TASK_NAME_BYTES];
};

void perf_record(struct bytes *to, uint32_t type, uint16_t misc, const void *body, size_t size,
		 const char *text, struct perf_trailer trailer)
{
	size_t text_bytes = text ? ROUND_UP(strlen(text) + 1, sizeof(uint64_t)) : 0;
	struct perf_event_header header = {
		.type = type,
		.misc = misc,
		.size = (uint16_t)(sizeof(header) + size + text_bytes + sizeof(trailer))};
	uint8_t *at = bytes_extend(to, header.size);
	if (!at)
		return;
	at = mempcpy(mempcpy(at, &header, sizeof(header)), body, size);
	if (text)
		memcpy(at, text, strlen(text) + 1);
	memcpy(at + text_bytes, &trailer, sizeof(trailer));
}

static void list_build_id(struct perf_tasks *tasks, const struct mapped_file *file,
			  const char *path, uint16_t mode)
{
	if (!file->identity.build_id_bytes || !idmap_mark(&tasks->files, file->identity.id))
		return;
	struct {
		struct perf_event_header header;
		uint32_t pid;
		uint8_t id[BUILD_ID_MAX_BYTES], length, padding[3];
	} entry = {.header = {.misc = mode | MISC_HAS_ID_LENGTH},
		   .pid = ID_UNKNOWN,
		   .length = (uint8_t)file->identity.build_id_bytes};
	memcpy(entry.id, file->identity.build_id, entry.length);
	size_t path_bytes = ROUND_UP(strlen(path) + 1, 64);
	entry.header.size = (uint16_t)(sizeof(entry) + path_bytes);
	uint8_t *at = bytes_extend(&tasks->build_ids, entry.header.size);
	if (at)
		memcpy(mempcpy(at, &entry, sizeof(entry)), path, strlen(path) + 1);
}

/* perf learns from one symbol where KASLR put the kernel, so no other should have that name. */
static const struct symbol *find_reference_symbol(const struct state *state,
						  const struct arch *arch)
{
	const struct symbol *any = NULL, *symbol;
	for (size_t i = 0; (symbol = state_symbol_at(state, i)); i++) {
		if (symbol->file_id != KERNEL_FILE_ID)
			continue;
		any = any ? any : symbol;
		for (const char *const *name = arch->unique_functions; *name; name++)
			if (strcmp(symbol->name, *name) == 0)
				return symbol;
	}
	return any;
}

/* Modules are left out, since perf would place them by those of the machine that it runs on. */
void perf_tell_kernel(struct perf_tasks *tasks, const struct state *state, const struct arch *arch,
		      struct bytes *to)
{
	const struct symbol *reference = arch ? find_reference_symbol(state, arch) : NULL;
	const struct mapped_file *file = state_kernel_place(state, 0).file;
	if (!reference || !file)
		return;
	struct {
		uint32_t pid, tid;
		uint64_t start, bytes, reference;
	} body = {.pid = ID_UNKNOWN,
		  .start = arch->kernel_start,
		  .bytes = arch->kernel_bytes,
		  .reference = reference->start};
	char name[256];
	snprintf(name, sizeof(name), KERNEL_NAME "%s", reference->name);
	perf_record(to, PERF_RECORD_MMAP, PERF_RECORD_MISC_KERNEL, &body, sizeof(body), name,
		    (struct perf_trailer){0});
	list_build_id(tasks, file, KERNEL_NAME, PERF_RECORD_MISC_KERNEL);
}

void perf_tell_thread(struct perf_tasks *tasks, const struct thread *thread, uint32_t tid,
		      uint64_t time_ns, struct bytes *to)
{
	uint32_t index = idmap_get(&tasks->task_by_tid, tid);
	struct perf_task *task = vec_at(&tasks->tasks, index);
	struct perf_task now = {.pid = thread ? thread->pid : ID_UNKNOWN,
				.from_ns = thread ? thread->period.from_ns : 0,
				.life = task ? task->life : 0};
	memccpy(now.name, thread_name(thread), 0, sizeof(now.name) - 1);
	if (!tid || tid == ID_UNKNOWN ||
	    (task && task->pid == now.pid && task->from_ns == now.from_ns &&
	     strcmp(task->name, now.name) == 0))
		return;
	struct perf_trailer trailer = {.pid = now.pid, .tid = tid, .time_ns = time_ns};
	/* Only a fork makes perf forget the task that had the id. */
	if (task && thread && (task->pid != now.pid || thread->is_new)) {
		struct {
			uint32_t pid, parent_pid, tid, parent_tid;
			uint64_t time_ns;
		} body = {.pid = now.pid, .tid = tid, .time_ns = time_ns};
		perf_record(to, PERF_RECORD_FORK, PERF_RECORD_MISC_FORK_EXEC, &body, sizeof(body),
			    NULL, trailer);
		now.life++;
	}
	perf_record(to, PERF_RECORD_COMM, 0, (uint32_t[]){now.pid, tid}, 2 * sizeof(uint32_t),
		    now.name, trailer);
	if (task)
		*task = now;
	else
		to->failed |= !idmap_push(&tasks->task_by_tid, tid, &tasks->tasks, now);
}

void perf_tell_frame(struct perf_tasks *tasks, const struct frame *frame, const struct stack *stack,
		     struct bytes *to)
{
	const struct place *place = &frame->place;
	if (frame->kernel || !place->mapped)
		return;
	struct {
		uint32_t pid, tid;
		uint64_t start, bytes, offset;
		uint8_t id_length, padding[3], id[BUILD_ID_MAX_BYTES];
		uint32_t protection, flags;
	} body = {.pid = stack->pid,
		  .tid = stack->pid,
		  .start = place->mapping_start,
		  .bytes = place->mapping_end - place->mapping_start,
		  .offset =
			  place->file ? place->offset - (frame->address - place->mapping_start) : 0,
		  .protection = PROT_READ | PROT_EXEC,
		  .flags = MAP_PRIVATE};
	const struct perf_task *leader =
		vec_at(&tasks->tasks, idmap_get(&tasks->task_by_tid, stack->pid));
	uint64_t key = hash_words((uint64_t[]){stack->pid, body.start}, 2);
	uint32_t what = (uint32_t)hash_words(
				(uint64_t[]){leader ? leader->life : 0, body.bytes, body.offset,
					     place->file ? place->file->identity.id : 0},
				4) /
			2;
	if (idmap_get(&tasks->mappings, key) == what)
		return;
	to->failed |= !idmap_put(&tasks->mappings, key, what);
	if (place->file) {
		body.id_length = (uint8_t)place->file->identity.build_id_bytes;
		memcpy(body.id, place->file->identity.build_id, body.id_length);
		list_build_id(tasks, place->file, place->file->path, PERF_RECORD_MISC_USER);
	}
	perf_record(to, PERF_RECORD_MMAP2,
		    PERF_RECORD_MISC_USER | (body.id_length ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0),
		    &body, sizeof(body), place->file ? place->file->path : "//anon",
		    (struct perf_trailer){
			    .pid = stack->pid, .tid = stack->pid, .time_ns = stack->time_ns});
}

void perf_tasks_clear(struct perf_tasks *tasks)
{
	vec_clear(&tasks->tasks);
	idmap_clear(&tasks->task_by_tid);
	idmap_clear(&tasks->mappings);
	idmap_clear(&tasks->files);
	bytes_clear(&tasks->build_ids);
}
