#include "seed.h"

#include "clocks.h"
#include "elf_file.h"
#include "fileio.h"
#include "formatted.h"
#include "idmap.h"
#include "maps_line.h"
#include "proc_task.h"
#include "worker.h"

#include <inttypes.h>

void seed_tasks(struct bytes *records)
{
	AUTO(closedir) DIR *proc = list_folder(AT_FDCWD, "/proc");
	for (uint32_t pid; proc && (pid = next_numbered(proc));) {
		AUTO(closedir) DIR *threads = proc_task_threads(pid);
		bool in_namespace = proc_task_inner_tid(pid) != pid;
		for (uint32_t tid; threads && (tid = next_numbered(threads));) {
			/* Before the read, so that a change during it is replayed on top. */
			uint64_t time_ns = monotonic_ns();
			struct proc_task task;
			if (!proc_task_read(pid, tid, &task))
				continue;
			struct state_record record = {.type = STATE_THREAD,
						      .time_ns = time_ns,
						      .thread = {.pid = pid, .tid = tid},
						      .text = {task.name}};
			record.thread.parent_pid = tid == pid ? task.parent_pid : 0;
			record.thread.inner_tid = in_namespace ? proc_task_inner_tid(tid) : 0;
			state_record_append(records, &record);
			record = (struct state_record){
				.type = STATE_EXIT, .time_ns = time_ns, .exit = {tid}};
			if (task.is_exiting)
				state_record_append(records, &record);
		}
	}
}

struct seeder {
	uint64_t secret;
	int fd; /* negative to keep the records */
	struct bytes records;
	/* Each file is opened once. */
	struct idmap file_by_inode;
	VEC(struct file_identity) files;
};

static void find_build_id(struct seeder *seeder, uint32_t tid, struct code_mapping *mapping)
{
	struct file_identity *identity = &mapping->identity;
	uint64_t key = hash_bytes(seeder->secret, identity, sizeof(*identity));
	key = hash_bytes(key, mapping->path, strlen(mapping->path));
	uint32_t index = idmap_get(&seeder->file_by_inode, key);
	if (index < seeder->files.count) {
		*identity = seeder->files.items[index];
		return;
	}
	AUTO_VALUE(elf_file_close) struct elf_file elf = {0};
	if (elf_file_open(formatted("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid, mapping->start,
				    mapping->start + mapping->bytes)
				  .text,
			  &elf) < 0)
		return;
	elf_build_id(&elf, identity);
	if (vec_push(&seeder->files, *identity))
		(void)idmap_put(&seeder->file_by_inode, key, (uint32_t)seeder->files.count - 1);
}

/* False unless it is executable. */
static bool parse_mapping(char *text, struct code_mapping *mapping)
{
	struct maps_line line;
	if (!maps_line_parse(text, &line) || !line.is_code)
		return false;
	mapping->start = line.start;
	mapping->bytes = line.bytes;
	mapping->offset = line.offset;
	mapping->identity.device = line.device;
	mapping->identity.inode = line.inode;
	mapping->path = line.path;
	return true;
}

static int flush(struct seeder *seeder)
{
	struct bytes *records = &seeder->records;
	if (seeder->fd < 0)
		return 0;
	int r = records->failed ? -ENOMEM : worker_send(seeder->fd, records->data, records->size);
	records->size = 0;
	return r;
}

/* Returns 1, or 0 if this thread has no memory any more. */
static int seed_from_thread(struct seeder *seeder, uint32_t pid, uint32_t tid)
{
	uint64_t time_ns = monotonic_ns();
	AUTO(fclose) FILE *maps = fopen(formatted("/proc/%u/maps", tid).text, "re");
	AUTO_FREE char *line = NULL;
	int found = 0;
	for (size_t size = 0; maps && getline(&line, &size, maps) > 0; found = 1) {
		struct code_mapping mapping = {.time_ns = time_ns, .pid = pid};
		struct state_record file, mapped;
		if (!parse_mapping(line, &mapping))
			continue;
		if (mapping.identity.inode)
			find_build_id(seeder, tid, &mapping);
		/* Always with its file, since a squash between two messages may drop the file. */
		if (code_mapping_records(&mapping, seeder->secret, &file, &mapped))
			state_record_append(&seeder->records, &file);
		state_record_append(&seeder->records, &mapped);
		int r = seeder->records.size > WORKER_MESSAGE_MAX_BYTES - PAGE_BYTES ? flush(seeder)
										     : 0;
		if (r < 0)
			return r;
	}
	return found;
}

/* The first thread may have exited while others live on. */
static int seed_process(struct seeder *seeder, uint32_t pid)
{
	AUTO(closedir) DIR *threads = proc_task_threads(pid);
	int r = 0;
	for (uint32_t tid; r == 0 && threads && (tid = next_numbered(threads));)
		r = seed_from_thread(seeder, pid, tid);
	return r < 0 ? r : flush(seeder);
}

static void seeder_clear(struct seeder *seeder)
{
	bytes_clear(&seeder->records);
	idmap_clear(&seeder->file_by_inode);
	vec_clear(&seeder->files);
}

int seed_mappings(const struct scope *scope, uint64_t secret, int fd)
{
	AUTO_VALUE(seeder_clear) struct seeder seeder = {.secret = secret, .fd = fd};
	AUTO(closedir) DIR *proc = list_folder(AT_FDCWD, "/proc");
	int r = proc ? 0 : negative_errno();
	for (uint32_t pid; r == 0 && (pid = next_numbered(proc));)
		if (scope_wants_mappings(scope, pid))
			r = seed_process(&seeder, pid);
	return r;
}

int seed_state_of(uint32_t pid, uint32_t tid, struct state **ret)
{
	AUTO_VALUE(seeder_clear) struct seeder seeder = {.secret = random_id(), .fd = -1};
	seed_from_thread(&seeder, pid, tid);
	return state_load(&seeder.records, UINT64_MAX, ret, NULL);
}

bool seed_find_mapping(uint32_t tid, uint64_t address, struct code_mapping *ret, char *path,
		       size_t path_size)
{
	AUTO(fclose) FILE *maps = fopen(formatted("/proc/%u/maps", tid).text, "re");
	AUTO_FREE char *line = NULL;
	for (size_t size = 0; maps && getline(&line, &size, maps) > 0;) {
		struct code_mapping mapping = {0};
		if (parse_mapping(line, &mapping) && address - mapping.start < mapping.bytes) {
			snprintf(path, path_size, "%s", mapping.path);
			mapping.path = path;
			*ret = mapping;
			return true;
		}
	}
	return false;
}
