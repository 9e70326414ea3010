#include "stack_names.h"

#include "clocks.h"
#include "event.h"
#include "fileio.h"
#include "memory_cap.h"
#include "snapshot_layout.h"
#include "stack_scrub.h"

#include <poll.h>
#include <sys/mman.h>

#define LOOKUP_MAX_NS (10 * NS_PER_S)
#define LOOKUP_MAX_BYTES (512 * MIB)
/* Leaves room in a snapshot for the state, and for pages that are not full. */
#define SYMBOLS_MAX_BYTES (TABLE_MAX_BYTES / 8)

static bool collect_stack(struct stack_names *names, const struct state *state,
			  const struct stack *stack)
{
	struct frame frame;
	for (size_t i = 0; stack_frame(stack, state, i, &frame); i++)
		if (!wanted_add(&names->wanted, &frame, stack->pid, stack->time_ns))
			return false;
	return !stack->user_frames || idmap_put(&names->pids, stack->pid, 0);
}

bool stack_names_collect_record(struct stack_names *names, const struct state *state,
				const struct state_record *record)
{
	struct stack stack = stack_of_record(record, record->stack.pid);
	return collect_stack(names, state, &stack);
}

bool stack_names_want_kernel(struct stack_names *names, const struct state *state, uint64_t address,
			     uint64_t time_ns)
{
	struct frame frame = {.place = state_kernel_place(state, address),
			      .lookup_offset = address};
	return wanted_add(&names->wanted, &frame, 0, time_ns);
}

static bool collect_key(struct stack_names *names, const struct state *state, uint32_t kind,
			uint64_t key, uint64_t time_ns)
{
	return kind_facts(kind)->key != KEY_ADDRESS || !key ||
	       stack_names_want_kernel(names, state, key, time_ns);
}

static bool collect_fields(struct stack_names *names, const struct state *state,
			   const struct event *event)
{
	const struct trace_definition *definition = event->trace.definition;
	for (size_t i = 0; definition->has_code && i < definition->field_count; i++) {
		uint64_t address;
		if (definition->fields[i].facts.type != TRACE_CODE ||
		    !trace_number(&definition->fields[i], event->trace.body, &address) ||
		    address == names->last_address)
			continue;
		names->last_address = address;
		if (!stack_names_want_kernel(names, state, address, event->time_ns))
			return false;
	}
	return true;
}

static bool collect_event(struct stack_names *names, const struct state *state,
			  const struct event *event)
{
	struct stack stack = event->stack;
	if (event->type == EVENT_TRACE && stack.user_frames) {
		const struct thread *thread = state_thread(state, event->tid, event->time_ns);
		stack.pid = thread ? thread->pid : ID_UNKNOWN;
	}
	if (!collect_stack(names, state, &stack))
		return false;
	if (event_is_occurrence(event))
		return collect_key(names, state, event->occurrence.kind, event->occurrence.key,
				   event->time_ns);
	return event->type != EVENT_TRACE || collect_fields(names, state, event);
}

int stack_names_collect(struct stack_names *names, const struct state *state, struct page *pages,
			size_t count)
{
	for (size_t i = 0; i < count && pages[i].header.stream != STREAM_SCHED; i++) {
		page_scrub(&pages[i], state, state_trace_catalog(state));
		struct record_walk walk = page_records(&pages[i]);
		struct event event;
		for (struct record record; record_next(&walk, &record) > 0;) {
			bool is_known =
				pages[i].header.stream == STREAM_TRACE
					? record.tag == TAG_SIZED &&
						  event_decode_trace(&pages[i], &record,
								     state_trace_catalog(state),
								     &event)
					: event_decode(&pages[i], &record, &event);
			if (is_known && event_has_stack(&event) &&
			    !collect_event(names, state, &event))
				return -ENOMEM;
		}
	}
	return 0;
}

int stack_names_collect_rows(struct stack_names *names, const struct state *state,
			     const struct bytes *records)
{
	struct cursor cursor = cursor_over(records->data, records->size);
	for (struct state_record row; state_record_next(&cursor, &row) > 0;) {
		struct stack stack = {.frames = row.frames,
				      .time_ns = row.time_ns,
				      .kernel_frames = row.kernel_frames};
		if (row.type == STATE_OFFENDER &&
		    (!collect_stack(names, state, &stack) ||
		     !collect_key(names, state, row.offender.kind, row.offender.key, row.time_ns)))
			return -ENOMEM;
	}
	return 0;
}

struct output_file {
	int fd;
	size_t size;
};

/* Records are written one by one, so that a file that hangs costs none of the earlier ones. */
static void write_record(void *context, const struct state_record *record)
{
	struct output_file *file = context;
	AUTO_VALUE(bytes_clear) struct bytes encoded = {0};
	state_record_append(&encoded, record);
	file->size += encoded.size;
	if (file->size <= SYMBOLS_MAX_BYTES)
		write_all(file->fd, encoded.data, encoded.size);
}

struct unwinding_job {
	struct stack_names *names;
	struct output_file *file;
};

static void write_unwound(void *context, const struct state_record *record)
{
	const struct unwinding_job *job = context;
	write_record(job->file, record);
	if (record->type == STATE_STACK)
		stack_names_collect_record(job->names, job->names->state, record);
}

static void unwind_all(struct stack_names *names, const struct symbol_sources *sources,
		       struct output_file *file)
{
	AUTO_VALUE(unwinding_clear)
	struct unwinding unwinding = {.state = names->state, .sources = sources};
	struct unwound user = {.emit = write_unwound,
			       .context = &(struct unwinding_job){names, file}};
	vec_each(raw, &names->raw.all) {
		unwind(&unwinding, &raw->copy, &user);
		raw_stack_emit(raw, &user);
	}
	idmap_clear(&user.emitted);
}

static int look_up(void *context, int fd)
{
	(void)fd;
	/* The files may be any user's, and libelf and libdw trust the sizes in them. */
	struct rlimit earlier = memory_cap(LOOKUP_MAX_BYTES);
	struct stack_names *names = context;
	struct symbol_sources sources = *names->sources;
	AUTO_VALUE(bytes_clear) struct bytes table = {0};
	if (sources.kernel_pages &&
	    kernel_symbols_unpaginate(sources.kernel_pages, sources.kernel_page_count, &table))
		sources.kernel_table = table.data;
	struct output_file file = {.fd = names->output_fd};
	unwind_all(names, &sources, &file);
	symbolize(&names->wanted, names->state, &sources, write_record, &file);
	memory_uncap(&earlier);
	return file.size > SYMBOLS_MAX_BYTES ? -EFBIG : 0;
}

int stack_names_start(struct stack_names *names, const struct symbol_sources *sources,
		      const struct state *state)
{
	vec_each(raw, &names->raw.all)
		if (!idmap_put(&names->pids, raw->head.pid, 0))
			return -ENOMEM;
	if (!names->wanted.addresses.count && !names->raw.all.count)
		return 0;
	names->sources = sources;
	names->state = state;
	names->deadline_ns = monotonic_ns() + LOOKUP_MAX_NS;
	names->output_fd = memfd_create("lookback-symbols", MFD_CLOEXEC);
	int keep[HELD_FILES_MAX + 1] = {names->output_fd};
	for (size_t i = 0; i < sources->held_count; i++)
		keep[1 + i] = sources->held[i].fd;
	struct worker_job job = {.name = "lookback-names",
				 .run = look_up,
				 .context = names,
				 .keep_fds = keep,
				 .keep_count = 1 + sources->held_count,
				 .yields_with_parent = true,
				 .capabilities = CAN_INSPECT | CAN(SYSLOG) | CAN(SYS_NICE)};
	if (names->output_fd >= 0)
		worker_start(&job, &names->worker, NULL);
	return 0;
}

/* Returns NULL, or why the look-up did not finish. */
static const char *await(struct stack_names *names)
{
	if (!names->worker.pid)
		return "the symbol look-up could not start";
	if (poll(&(struct pollfd){.fd = names->worker.fd, .events = POLLIN}, 1,
		 ms_until(names->deadline_ns)) > 0)
		return worker_finish(&names->worker, NULL) < 0 ? "the symbol look-up failed" : NULL;
	worker_abandon(&names->worker);
	return "the symbol look-up took too long";
}

void stack_names_finish(struct stack_names *names, struct bytes *records)
{
	if (!names->sources)
		return;
	const char *problem = await(names);
	AUTO_VALUE(bytes_clear) struct bytes found = {0};
	read_file(AT_FDCWD, fd_path(names->output_fd).text, SYMBOLS_MAX_BYTES, &found);
	AUTO_VALUE(idmap_clear) struct idmap answered = {0};
	struct cursor cursor = cursor_over(found.data, found.size);
	for (struct state_record record; state_record_next(&cursor, &record) > 0;) {
		state_record_append(records, &record);
		if (record.type == STATE_SYMBOL || record.type == STATE_NO_SYMBOLS)
			(void)idmap_put(&answered, record.symbol.file_id, 0);
	}
	vec_each(address, &names->wanted.addresses) {
		uint64_t id = address->place.file->identity.id;
		if (problem && idmap_get(&answered, id) == NO_INDEX && idmap_put(&answered, id, 0))
			state_record_append(records,
					    &(struct state_record){.type = STATE_NO_SYMBOLS,
								   .no_symbols = {.file_id = id},
								   .text = {problem}});
	}
}

void stack_names_clear(struct stack_names *names)
{
	worker_abandon(&names->worker);
	if (names->sources)
		close_fd(&names->output_fd);
	wanted_clear(&names->wanted);
	raw_stacks_clear(&names->raw);
	idmap_clear(&names->pids);
}

void stack_names_renew(struct stack_names *names)
{
	struct idmap seen = names->wanted.seen;
	names->wanted.seen = (struct idmap){0};
	stack_names_clear(names);
	*names = (struct stack_names){.wanted.seen = seen};
}
