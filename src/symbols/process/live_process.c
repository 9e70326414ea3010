#include "live_process.h"

#include "clocks.h"
#include "fileio.h"
#include "jit_names.h"
#include "maps_line.h"
#include "proc_task.h"
#include "runtime.h"

#include <inttypes.h>
#include <sys/stat.h>

#define PROCESSES_MAX 512
#define MAPPINGS_MAX 16384
#define UNUSED_MAX_NS (30 * NS_PER_S)
/* A process with thousands of threads has as many mappings, so reading them is kept to this part of
 * the time. */
#define REREAD_COST_FACTOR 1000
#define REREAD_MIN_NS (20 * NS_PER_MS)
/* One library can take another's place and size, which nothing else would tell. */
#define REREAD_MAX_NS (20 * NS_PER_S)
#define YOUNG_REREADS 8
#define OPENING_READS 100000
#define STACK_READS 200000

/* Where the files begin that may hold a runtime. */
struct file_starts {
	uint64_t latest, latest_inode;
	uint64_t program, library;
	uint64_t inode; /* of the second, or else the first */
};

static bool is_runtime_library(const char *path)
{
	for (const struct runtime *const *row = runtimes; *row; row++)
		if (strncmp(basename(path), (*row)->library, strlen((*row)->library)) == 0)
			return true;
	return false;
}

static void note_file(struct file_starts *starts, const struct maps_line *line)
{
	if (!line->offset && line->inode && line->inode != starts->latest_inode) {
		starts->latest = line->start;
		starts->latest_inode = line->inode;
	}
	if (!line->is_code || !line->inode || line->inode != starts->latest_inode)
		return;
	if (is_runtime_library(line->path)) {
		starts->library = starts->latest;
		starts->inode = line->inode;
	} else if (!starts->program) {
		starts->program = starts->latest;
		starts->inode = starts->inode ?: line->inode;
	}
}

static void add_mapping(struct live_process *process, const struct maps_line *line, bool is_apart)
{
	struct live_mapping mapping = {
		.start = line->start,
		.bytes = line->bytes,
		.offset = line->offset,
		.is_apart = is_apart && *line->path != '[',
		.file.identity = {.device = line->device, .inode = line->inode}};
	if (!is_anonymous_path(line->path))
		mapping.file.path =
			name_table_at(&process->paths, name_table_add(&process->paths, line->path));
	/* The kernel's own pages have names in brackets, and so have named anonymous ones. */
	process->has_unfiled_code |= !*line->path || strncmp(line->path, "[anon", 5) == 0;
	if (process->mappings.count < MAPPINGS_MAX || mapping.file.path)
		(void)vec_push(&process->mappings, mapping);
}

static void find_runtime(struct live_process *process, const struct file_starts *starts)
{
	struct runtime_search search = {.exports.memory = process->memory, .inode = starts->inode};
	exports_add(&search.exports, starts->program);
	exports_add(&search.exports, starts->library);
	for (const struct runtime *const *row = runtimes; *row && !process->runtime; row++) {
		process->runtime_data = (*row)->open(&search);
		process->runtime = process->runtime_data ? *row : NULL;
	}
	snprintf(process->problem, sizeof(process->problem), "%s", search.problem);
	process->is_unsure |= !process->runtime && search.is_starting;
}

void live_process_learn(struct live_process *process, FILE *maps)
{
	process->mappings.count = 0;
	name_table_clear(&process->paths);
	process->has_unfiled_code = process->is_unsure = false;
	struct file_starts starts = {0};
	AUTO_FREE char *text = NULL;
	struct maps_line line, previous = {0};
	for (size_t size = 0; getline(&text, &size, maps) > 0;) {
		if (!maps_line_parse(text, &line))
			continue;
		bool is_apart = !line.inode || line.inode != previous.inode ||
				line.start != previous.start + previous.bytes;
		note_file(&starts, &line);
		if (line.is_code)
			add_mapping(process, &line, is_apart);
		previous = line;
	}
	if (!process->runtime)
		find_runtime(process, &starts);
}

void live_process_clear(struct live_process *process)
{
	if (process->runtime)
		process->runtime->close(process->runtime_data);
	jit_names_free(process->jit_names);
	vec_clear(&process->mappings);
	name_table_clear(&process->paths);
	*process = (struct live_process){.pid = process->pid, .memory = process->memory};
}

/* The stack's own thread may have ended, and so may the main one. 0 if both have. */
static uint32_t thread_in_space(const struct raw_head *head)
{
	return proc_task_stack_end(head->pid) == head->memory.stack_end	  ? head->pid
	       : proc_task_stack_end(head->tid) == head->memory.stack_end ? head->tid
									  : 0;
}

static void reread(struct live_processes *processes, struct live_process *process,
		   const struct raw_head *head, uint64_t now_ns)
{
	uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint32_t tid = thread_in_space(head);
	AUTO(fclose) FILE *maps = tid ? fopen(formatted("/proc/%u/maps", tid).text, "re") : NULL;
	bool had_runtime = process->runtime;
	process->read_ns = now_ns;
	process->mark = head->memory;
	if (!maps)
		return;
	process->reading_tid = tid;
	process->inner_pid = process->inner_pid ?: proc_task_inner_tid(process->pid);
	memory_begin(process->memory, tid, OPENING_READS);
	memory_forget(process->memory);
	live_process_learn(process, maps);
	if (process->runtime && processes->on_runtime)
		processes->on_runtime(processes->context, process);
	/* Finding a runtime costs more, but only once. */
	cpu_ns = process->runtime && !had_runtime ? 0 : clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	process->reread_ns = now_ns + GREATER(cpu_ns * REREAD_COST_FACTOR, REREAD_MIN_NS);
}

static struct live_mapping *mapping_at(const struct live_process *process, uint64_t address)
{
	size_t index =
		bisect(i, 0, process->mappings.count, process->mappings.items[i].start <= address);
	struct live_mapping *mapping = vec_at(&process->mappings, index - 1);
	return mapping && address - mapping->start < mapping->bytes ? mapping : NULL;
}

static struct live_process *intern(struct live_processes *processes, uint32_t pid)
{
	uint32_t index = idmap_get(&processes->by_pid, pid);
	if (index != NO_INDEX)
		return processes->all.items[index];
	AUTO_FREE struct live_process *process =
		processes->all.count < PROCESSES_MAX ? calloc(1, sizeof(*process)) : NULL;
	if (!process || !vec_push(&processes->all, process))
		return NULL;
	*process = (struct live_process){.pid = pid, .memory = &processes->memory};
	(void)idmap_put(&processes->by_pid, pid, (uint32_t)processes->all.count - 1);
	return TAKE(process);
}

struct live_process *live_process_of(struct live_processes *processes, const struct raw_head *head,
				     uint64_t now_ns)
{
	struct live_process *process = head->memory.space_id ? intern(processes, head->pid) : NULL;
	if (!process)
		return NULL;
	if (process->mark.space_id != head->memory.space_id)
		live_process_clear(process);
	/* Code that moves keeps its number of pages. */
	process->is_unsure |= !mapping_at(process, head->registers.values[REGISTER_IP]) ||
			      process->mark.code_pages != head->memory.code_pages ||
			      now_ns > process->read_ns + REREAD_MAX_NS;
	/* A program that has only just begun is still loading its libraries, and perhaps a runtime.
	 */
	bool is_young = !process->runtime && process->reread_count < YOUNG_REREADS;
	if (process->is_unsure && now_ns > process->read_ns &&
	    (is_young || now_ns >= process->reread_ns)) {
		process->reread_count++;
		reread(processes, process, head, now_ns);
	}
	process->used_ns = now_ns;
	memory_begin(process->memory, process->reading_tid, STACK_READS);
	return process->mappings.count ? process : NULL;
}

void live_processes_expire(struct live_processes *processes, uint64_t now_ns)
{
	uint64_t unused_max_ns = processes->all.count > PROCESSES_MAX / 2 ? 0 : UNUSED_MAX_NS;
	for (size_t i = processes->all.count; i-- > 0;) {
		struct live_process *process = processes->all.items[i];
		if (process->used_ns + unused_max_ns >= now_ns)
			continue;
		struct live_process *last = processes->all.items[--processes->all.count];
		processes->all.items[i] = last;
		(void)idmap_put(&processes->by_pid, last->pid, (uint32_t)i);
		idmap_remove(&processes->by_pid, process->pid);
		live_process_clear(process);
		free(process);
	}
}

void live_processes_clear(struct live_processes *processes)
{
	live_processes_expire(processes, UINT64_MAX);
	vec_clear(&processes->all);
	idmap_clear(&processes->by_pid);
	memory_clear(&processes->memory);
}

struct formatted live_process_path(const struct live_process *process, uint64_t start, uint64_t end)
{
	return formatted("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, process->reading_tid, start,
			 end);
}

/* The path that still leads to the mapping's file, or an empty one. The process may have ended. */
static struct formatted find_file(const struct live_process *process, const struct place *place,
				  struct stat *status)
{
	const struct file_identity *identity = &place->file->identity;
	struct formatted path =
		live_process_path(process, place->mapping_start, place->mapping_end);
	if (stat(path.text, status) == 0 && is_reported_inode(status->st_ino, identity->inode))
		return path;
	bool is_same = stat(place->file->path, status) == 0 && status->st_ino == identity->inode &&
		       status->st_dev == identity->device;
	return formatted("%s", is_same ? place->file->path : "");
}

/* A file that is built again may get its inode back, so the id goes by its time too. */
static uint64_t id_of_file(const struct live_process *process, const struct place *place)
{
	struct stat status = {0};
	if (place->file->identity.inode && !*find_file(process, place, &status).text)
		return random_id();
	uint64_t parts[] = {place->file->identity.device, place->file->identity.inode,
			    timespec_ns(status.st_mtim), (uint64_t)status.st_size};
	return hash_words(parts, ARRAY_SIZE(parts)) | 1ULL << 63;
}

struct place live_process_place(struct live_process *process, uint64_t address)
{
	struct live_mapping *mapping = mapping_at(process, address);
	if (!mapping)
		return (struct place){0};
	struct place place = {.mapped = true,
			      .mapping_start = mapping->start,
			      .mapping_end = mapping->start + mapping->bytes,
			      .file = mapping->file.path ? &mapping->file : NULL,
			      .offset = address - mapping->start + mapping->offset};
	if (place.file && !mapping->file.identity.id)
		mapping->file.identity.id = id_of_file(process, &place);
	return place;
}

int live_process_open(const struct live_process *process, const struct place *place,
		      struct elf_file *ret)
{
	struct stat status;
	return place->file->identity.inode
		       ? elf_file_open(find_file(process, place, &status).text, ret)
		       : elf_file_open_vdso(ret);
}
