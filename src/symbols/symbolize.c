#include "symbolize.h"

#include "clocks.h"
#include "debug_files.h"
#include "demangle.h"
#include "elf_functions.h"
#include "location_records.h"
#include "source_lines.h"
#include "units.h"

/* For the lines of all files together. Those that it leaves out still have their functions. */
#define LINES_MAX_NS NS_PER_S

struct job {
	const struct state *state;
	const struct symbol_sources *sources;
	void (*emit)(void *context, const struct state_record *record);
	void *context;
	/* The file that is being named, and its addresses in order of offset. */
	const struct mapped_file *file;
	const struct mapped_address *addresses;
	size_t count;
	char **functions; /* of those addresses, by their symbols; NULL where there is none */
	size_t *indexes;  /* of the addresses whose lines are asked for */
	struct idmap emitted;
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
	struct mapped_address address = {.place = *place, .pid = pid, .time_ns = time_ns};
	address.place.offset = frame->lookup_offset;
	return idmap_put(&wanted->seen, key, 0) && vec_push(&wanted->addresses, address);
}

void wanted_clear(struct wanted *wanted)
{
	vec_clear(&wanted->addresses);
	idmap_clear(&wanted->seen);
}

static void emit_no_symbols(const struct job *job, const char *reason)
{
	job->emit(job->context,
		  &(struct state_record){.type = STATE_NO_SYMBOLS,
					 .no_symbols = {.file_id = job->file->identity.id},
					 .text = {reason}});
}

static bool table_suffices(const struct job *job, const void *table)
{
	if (!table || !kernel_symbols_outdated(table, job->sources->modules))
		return table;
	struct kernel_function function;
	for (size_t i = 0; i < job->count; i++)
		if (!kernel_symbols_find(table, job->sources->modules,
					 job->addresses[i].place.offset, &function))
			return false;
	return true;
}

static void name_kernel(const struct job *job)
{
	AUTO_VALUE(bytes_clear) struct bytes fresh = {0};
	const void *table = job->sources->kernel_table;
	if (!table && job->sources->is_of_other_boot) {
		emit_no_symbols(job, "the recorder's copy of them was not found");
		return;
	}
	if (!job->sources->is_of_other_boot && !table_suffices(job, table)) {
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
		uint64_t address = job->addresses[i].place.offset;
		if (address < named_until ||
		    !kernel_symbols_find(table, job->sources->modules, address, &function))
			continue;
		named_until = function.start + function.bytes;
		uint64_t loaded_ns =
			*function.module ? state_module_loaded_ns(job->state, function.module) : 0;
		job->emit(
			job->context,
			&(struct state_record){.type = STATE_SYMBOL,
					       .time_ns = loaded_ns ? loaded_ns : function.since_ns,
					       .symbol = {.file_id = KERNEL_FILE_ID,
							  .start = function.start,
							  .bytes = function.bytes},
					       .text = {function.name, function.module}});
	}
}

static void emit_function(void *context, uint64_t offset, uint64_t bytes, const char *name)
{
	const struct job *job = context;
	AUTO_FREE char *demangled = demangle(name);
	job->emit(job->context, &(struct state_record){.type = STATE_SYMBOL,
						       .symbol = {.file_id = job->file->identity.id,
								  .start = offset,
								  .bytes = bytes},
						       .text = {demangled ? demangled : name}});
	for (size_t at = bisect(i, 0, job->count, job->addresses[i].place.offset < offset);
	     job->functions && at < job->count && job->addresses[at].place.offset - offset < bytes;
	     at++) {
		free(job->functions[at]);
		job->functions[at] = strdup(demangled ? demangled : name);
	}
}

static const char *why_not(int error)
{
	if (error == -ENOENT)
		return "the file is gone";
	if (error == -ESTALE)
		return "the file has been replaced";
	return error == -ENOEXEC ? "not an ELF file" : strerror(-error);
}

/* A reader on another machine may have the debug file, which the build-id will lead it to. */
static void emit_unnamed(const struct job *job, const struct elf_file *elf)
{
	if (!job->file->identity.build_id_bytes || !job->functions || job->sources->only_file)
		return;
	for (size_t i = 0; i < job->count; i++) {
		struct state_record record = {
			.type = STATE_UNNAMED,
			.unnamed = {job->file->identity.id, job->addresses[i].place.offset}};
		if (!job->functions[i] && (!elf->elf || elf_address_of(elf, record.unnamed.offset,
								       &record.unnamed.address)))
			job->emit(job->context, &record);
	}
}

static void name_file(struct job *job)
{
	AUTO_VALUE(elf_file_close) struct elf_file elf = {0};
	AUTO_VALUE(elf_file_close) struct elf_file debug = {0};
	int r = mapped_file_open(job->state, job->sources, job->addresses, job->count, &elf);
	if (r < 0) {
		emit_no_symbols(job, why_not(r));
		emit_unnamed(job, &elf);
		return;
	}
	elf_file_open_debug(&elf, job->addresses->pid, &debug);
	AUTO_FREE uint64_t *offsets = calloc(job->count, sizeof(*offsets));
	for (size_t i = 0; offsets && i < job->count; i++)
		offsets[i] = job->addresses[i].place.offset;
	if (!offsets ||
	    elf_find_functions(&elf, &debug, offsets, job->count, emit_function, job) < 0)
		emit_no_symbols(job, why_not(-ENOMEM));
	/* With all the symbols at hand, what has none is a stub of the linker's. */
	if (!elf_section(&elf, ".symtab") && !(debug.elf && elf_section(&debug, ".debug_info")))
		emit_unnamed(job, &elf);
}

/* The outermost frame keeps its symbol's name, which is the one that it has without lines. */
static void emit_lines(void *context, size_t index, struct location *chain, size_t depth)
{
	struct job *job = context;
	size_t at = job->indexes[index];
	chain[depth - 1].function = job->functions[at] ?: chain[depth - 1].function;
	for (size_t i = 1; i < depth; i++)
		chain[i - 1].caller = &chain[i];
	uint64_t id = location_emit(chain, &job->emitted, job->emit, job->context);
	job->emit(job->context, &(struct state_record){
					.type = STATE_CODE_LOCATION,
					.code_location = {.file_id = job->file->identity.id,
							  .offset = job->addresses[at].place.offset,
							  .location_id = id}});
}

static void locate_file(struct job *job, uint64_t deadline_ns)
{
	AUTO_VALUE(elf_file_close) struct elf_file elf = {0};
	AUTO_VALUE(elf_file_close) struct elf_file debug = {0};
	AUTO_FREE uint64_t *addresses = calloc(job->count, sizeof(*addresses));
	AUTO_FREE size_t *indexes = job->indexes = calloc(job->count, sizeof(*indexes));
	if (!addresses || !indexes ||
	    mapped_file_open(job->state, job->sources, job->addresses, job->count, &elf) < 0)
		return;
	struct line_query query = {.file = &elf,
				   .addresses = addresses,
				   .deadline_ns = deadline_ns,
				   .found = emit_lines,
				   .context = job};
	for (size_t i = 0; i < job->count; i++)
		if (elf_address_of(&elf, job->addresses[i].place.offset, &addresses[query.count]) &&
		    (!query.count || addresses[query.count] >= addresses[query.count - 1]))
			indexes[query.count++] = i;
	if (go_lines_find(&query))
		return;
	bool has_own = elf_section(&elf, ".debug_info");
	if (!has_own)
		elf_file_open_debug(&elf, job->addresses->pid, &debug);
	if (has_own || debug.elf)
		dwarf_lines_find(&query, has_own ? &elf : &debug, job->addresses->pid);
}

/* Makes the job that of the file whose addresses begin here. */
static void choose_file(struct job *job, const struct wanted *wanted, size_t first,
			char **functions)
{
	job->addresses = &wanted->addresses.items[first];
	job->functions = functions ? functions + first : NULL;
	job->file = job->addresses->place.file;
	for (job->count = 1; first + job->count < wanted->addresses.count &&
			     job->addresses[job->count].place.file == job->file;)
		job->count++;
}

static int compare_addresses(const void *left, const void *right)
{
	const struct mapped_address *a = left, *b = right;
	return a->place.file != b->place.file
		       ? COMPARE(a->place.file->identity.id, b->place.file->identity.id)
		       : COMPARE(a->place.offset, b->place.offset);
}

void symbolize(struct wanted *wanted, const struct state *state,
	       const struct symbol_sources *sources,
	       void (*emit)(void *context, const struct state_record *record), void *context)
{
	vec_sort(&wanted->addresses, compare_addresses);
	struct job job = {.state = state, .sources = sources, .emit = emit, .context = context};
	size_t count = wanted->addresses.count;
	AUTO_FREE char **functions = calloc(count + 1, sizeof(*functions));
	for (size_t first = 0; first < count; first += job.count) {
		choose_file(&job, wanted, first, functions);
		if (job.file->identity.id == KERNEL_FILE_ID)
			name_kernel(&job);
		else
			name_file(&job);
	}
	/* Afterwards, so that slow or broken DWARF costs no file its symbols. */
	uint64_t deadline_ns = monotonic_ns() + LINES_MAX_NS;
	for (size_t first = 0; functions && first < count && monotonic_ns() < deadline_ns;
	     first += job.count) {
		choose_file(&job, wanted, first, functions);
		/* The C library's DWARF would treble the time of every snapshot. */
		if (job.file->identity.id != KERNEL_FILE_ID && !is_system_library(job.file->path))
			locate_file(&job, deadline_ns);
	}
	for (size_t i = 0; functions && i < count; i++)
		free(functions[i]);
	idmap_clear(&job.emitted);
}
