#include "symbolize.h"

#include "clocks.h"
#include "elf_file.h"
#include "fileio.h"

#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

/* How many of the processes that mapped a file are asked for it. */
#define PROCESSES_TRIED_MAX 8

struct job {
	const struct state *state;
	const struct symbol_sources *sources;
	void (*emit)(void *context, const struct state_record *record);
	void *context;
	/* The addresses of the file in hand, by offset. */
	const struct mapped_file *file;
	const struct wanted_address *addresses;
	size_t count;
};

bool wanted_add(struct wanted *wanted, const struct frame *frame, uint32_t pid, uint64_t time_ns)
{
	const struct place *place = &frame->place;
	if (!place->file)
		return true;
	uint64_t key =
		hash_bytes(place->file->identity.id, &frame->lookup_offset, sizeof(uint64_t));
	if (idmap_get(&wanted->seen, key) != NO_INDEX)
		return true;
	return idmap_put(&wanted->seen, key, 0) &&
	       vec_push(&wanted->addresses,
			(struct wanted_address){place->file, frame->lookup_offset, pid,
						place->mapping_start, place->mapping_end, time_ns});
}

void wanted_clear(struct wanted *wanted)
{
	vec_clear(&wanted->addresses);
	idmap_clear(&wanted->seen);
}

static void emit_no_symbols(const struct job *job, const char *reason)
{
	job->emit(job->context,
		  &(struct state_record){STATE_NO_SYMBOLS, .no_symbols = {job->file->identity.id},
					 .text = {reason}});
}

static bool table_suffices(const struct job *job, const void *table)
{
	if (!table || !kernel_symbols_outdated(table, job->sources->modules))
		return table;
	struct kernel_function function;
	for (size_t i = 0; i < job->count; i++)
		if (!kernel_symbols_find(table, job->sources->modules, job->addresses[i].offset,
					 &function))
			return false;
	return true;
}

static void name_kernel(const struct job *job)
{
	AUTO_VALUE(bytes_clear) struct bytes fresh = {0};
	const void *table = job->sources->kernel_table;
	if (!table_suffices(job, table)) {
		struct error err;
		if (kernel_symbols_read(&fresh, &err) < 0) {
			emit_no_symbols(job, err.message);
			return;
		}
		table = fresh.data;
	}
	uint64_t named_until = 0;
	for (size_t i = 0; i < job->count; i++) {
		struct kernel_function function;
		uint64_t address = job->addresses[i].offset;
		if (address < named_until ||
		    !kernel_symbols_find(table, job->sources->modules, address, &function))
			continue;
		named_until = function.start + function.bytes;
		job->emit(job->context,
			  &(struct state_record){
				  STATE_SYMBOL, function.since_ns,
				  .symbol = {KERNEL_FILE_ID, function.start, function.bytes},
				  .text = {function.name, function.module}});
	}
}

static bool has_build_id(const struct elf_file *elf, const struct file_identity *wanted)
{
	struct file_identity found = {0};
	return elf_build_id(elf, &found) && found.build_id_bytes == wanted->build_id_bytes &&
	       memcmp(found.build_id, wanted->build_id, found.build_id_bytes) == 0;
}

/*
 * Without a build-id, it must be the same inode, untouched since it was first mapped. The device
 * is compared only when the file was found by name, since stacked file systems report another.
 */
static bool is_untouched(const struct job *job, const struct elf_file *elf, bool by_name)
{
	const struct file_identity *identity = &job->file->identity;
	struct stat status;
	if (fstat(elf->fd, &status) < 0 || status.st_ino != identity->inode ||
	    (by_name && status.st_dev != identity->device))
		return false;
	uint64_t seen_wall_ns = state_wall_ns(job->state, job->file->seen_ns);
	if (!seen_wall_ns)
		seen_wall_ns = clock_ns(CLOCK_REALTIME) - (monotonic_ns() - job->file->seen_ns);
	/* Unlinking changes ctime, but then nobody can have set mtime back either. */
	return timespec_ns(status.st_nlink ? status.st_ctim : status.st_mtim) <= seen_wall_ns;
}

struct hunt {
	struct elf_file elf;
	int error; /* the most telling failure so far */
};

static bool try_path(const struct job *job, const char *path, bool by_name, struct hunt *hunt)
{
	int r = elf_file_open(path, &hunt->elf);
	if (r == 0 &&
	    (job->file->identity.build_id_bytes ? has_build_id(&hunt->elf, &job->file->identity)
						: is_untouched(job, &hunt->elf, by_name)))
		return true;
	elf_file_close(&hunt->elf);
	if (hunt->error == -ENOENT)
		hunt->error = r < 0 ? r : -ESTALE;
	return false;
}

static bool try_process(const struct job *job, const struct wanted_address *address,
			struct hunt *hunt)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, address->pid,
		 address->mapping_start, address->mapping_end);
	if (try_path(job, path, false, hunt))
		return true;
	/* A short life in a container leaves nothing, but its parent is there too. */
	uint32_t pid = address->pid;
	for (int generation = 0; pid && generation < PROCESSES_TRIED_MAX; generation++) {
		snprintf(path, sizeof(path), "/proc/%u/root%s", pid, job->file->path);
		if (try_path(job, path, true, hunt))
			return true;
		const struct thread *thread = state_thread(job->state, pid, address->time_ns);
		pid = thread ? thread->parent_pid : 0;
	}
	return false;
}

static bool find_file(const struct job *job, struct hunt *hunt)
{
	if (strcmp(job->file->path, "[vdso]") == 0)
		return job->addresses->mapping_start > UINT32_MAX &&
		       elf_file_open_vdso(&hunt->elf) == 0;
	if (job->file->path[0] == '/' && try_path(job, job->file->path, true, hunt))
		return true;
	for (size_t i = 0; i < job->sources->held_count; i++)
		if (job->sources->held[i].file_id == job->file->identity.id &&
		    try_path(job, fd_path(job->sources->held[i].fd).text, false, hunt))
			return true;
	uint32_t tried[PROCESSES_TRIED_MAX];
	size_t tried_count = 0;
	for (size_t i = 0; i < job->count && tried_count < ARRAY_SIZE(tried); i++) {
		size_t at = 0;
		while (at < tried_count && tried[at] != job->addresses[i].pid)
			at++;
		if (at < tried_count)
			continue;
		tried[tried_count++] = job->addresses[i].pid;
		if (try_process(job, &job->addresses[i], hunt))
			return true;
	}
	return false;
}

static void open_debug_file(const struct job *job, const struct elf_file *elf,
			    struct elf_file *debug)
{
	struct file_identity identity = {0};
	if (!elf_build_id(elf, &identity))
		return;
	struct build_id_text id = build_id_text(&identity);
	char process_root[32], path[PATH_MAX];
	snprintf(process_root, sizeof(process_root), "/proc/%u/root", job->addresses->pid);
	const char *roots[] = {"", process_root};
	for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
		snprintf(path, sizeof(path), "%s/usr/lib/debug/.build-id/%.2s/%s.debug", roots[i],
			 id.text, id.text + 2);
		if (elf_file_open(path, debug) == 0 && has_build_id(debug, &identity))
			return;
		elf_file_close(debug);
	}
}

static void emit_function(void *context, uint64_t offset, uint64_t bytes, const char *name)
{
	const struct job *job = context;
	job->emit(job->context,
		  &(struct state_record){STATE_SYMBOL,
					 .symbol = {job->file->identity.id, offset, bytes},
					 .text = {name}});
}

static const char *why_not(int error)
{
	if (error == -ENOENT)
		return "the file is gone";
	if (error == -ESTALE)
		return "the file has been replaced";
	return error == -ENOEXEC ? "not an ELF file" : strerror(-error);
}

static void name_file(struct job *job)
{
	struct hunt hunt = {.error = -ENOENT};
	if (!find_file(job, &hunt)) {
		emit_no_symbols(job, why_not(hunt.error));
		return;
	}
	AUTO_VALUE(elf_file_close) struct elf_file elf = hunt.elf;
	AUTO_VALUE(elf_file_close) struct elf_file debug = {0};
	open_debug_file(job, &elf, &debug);
	AUTO_FREE uint64_t *offsets = calloc(job->count, sizeof(*offsets));
	for (size_t i = 0; offsets && i < job->count; i++)
		offsets[i] = job->addresses[i].offset;
	if (!offsets ||
	    elf_find_functions(&elf, &debug, offsets, job->count, emit_function, job) < 0)
		emit_no_symbols(job, why_not(-ENOMEM));
}

static int compare_addresses(const void *left, const void *right)
{
	const struct wanted_address *a = left, *b = right;
	return a->file != b->file ? COMPARE(a->file->identity.id, b->file->identity.id)
				  : COMPARE(a->offset, b->offset);
}

void symbolize(struct wanted *wanted, const struct state *state,
	       const struct symbol_sources *sources,
	       void (*emit)(void *context, const struct state_record *record), void *context)
{
	vec_sort(&wanted->addresses, compare_addresses);
	struct job job = {.state = state, .sources = sources, .emit = emit, .context = context};
	for (size_t first = 0; first < wanted->addresses.count; first += job.count) {
		job.addresses = &wanted->addresses.items[first];
		job.file = job.addresses->file;
		for (job.count = 1; first + job.count < wanted->addresses.count &&
				    job.addresses[job.count].file == job.file;)
			job.count++;
		if (job.file->identity.id == KERNEL_FILE_ID)
			name_kernel(&job);
		else
			name_file(&job);
	}
}
