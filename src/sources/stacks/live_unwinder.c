#include "live_unwinder.h"

#include "clocks.h"
#include "proc_task.h"
#include "python_layout_of.h"
#include "runtime.h"

#include <bpf/bpf.h>

/* By then a runtime may have moved or replaced the code that a copy refers to. */
#define COPY_MAX_AGE_NS NS_PER_S
#define FILE_UNUSED_MAX_NS (20 * NS_PER_S)
#define FILES_KEPT_LONG_MAX 64
#define UNFILED_NOTED_MAX 16
#define EXPIRY_INTERVAL_NS NS_PER_S

static void publish(const void *latency, const struct live_process *process)
{
	const struct python_layout *layout = python_layout_of(process);
	if (layout)
		bpf_map_update_elem(latency_pythons_fd(latency), &process->mark.space_id, layout,
				    BPF_ANY);
}

struct live_processes live_processes_for(const struct latency *latency)
{
	return (struct live_processes){.on_runtime = publish, .context = latency};
}

void live_unwinder_open(struct live_unwinder *unwinder, const struct latency *latency,
			struct worker_ring *runs, struct worker_ring *waits)
{
	*unwinder = (struct live_unwinder){.processes = live_processes_for(latency)};
	if (runs)
		unwound_log_open(&unwinder->runs, runs);
	unwound_log_open(&unwinder->waits, waits);
}

static void note_thread_name(struct unwound_log *log, const struct raw_stack *stack)
{
	const struct live_process *process = stack->copy.process;
	const struct raw_head *head = &stack->head;
	if (!process->runtime || !process->runtime->name_thread)
		return;
	struct runtime_thread thread = {.inner_tid = process->inner_pid == process->pid
							     ? head->tid
							     : proc_task_inner_tid(head->tid),
					.thread_pointer = head->memory.thread_pointer,
					.script_thread = stack->copy.script.thread};
	struct name name = {""};
	process->runtime->name_thread(process->runtime_data, &thread, &name);
	unwound_log_note(log, (struct note_facts){NOTE_THREAD_NAME, head->tid}, name.text,
			 stack->copy.time_ns);
}

static void note_mappings(struct unwound_log *log, const struct live_process *process,
			  uint64_t used_ns)
{
	size_t count = 0;
	vec_each(mapping, &process->mappings)
		if (mapping->is_apart && (mapping->file.path || count++ < UNFILED_NOTED_MAX))
			unwound_log_mapping(log,
					    &(struct seen_mapping){.start = mapping->start,
								   .bytes = mapping->bytes,
								   .offset = mapping->offset,
								   .pid = process->pid,
								   .read_ns = process->read_ns,
								   .used_ns = used_ns},
					    mapping->file.path ?: "");
}

static void take(void *context, struct raw_stack *stack)
{
	struct live_unwinder *unwinder = context;
	const struct raw_head *head = &stack->head;
	struct unwound_log *log =
		head->since_ns || !unwinder->runs.writer.head ? &unwinder->waits : &unwinder->runs;
	/* Without a copy, the process's memory was locked, and a look would have to wait for it. */
	if (stack->copy.time_ns + COPY_MAX_AGE_NS < unwinder->now_ns || !stack->copy.bytes.size)
		return;
	struct live_process *process =
		live_process_of(&unwinder->processes, head, unwinder->now_ns);
	if (!process)
		return;
	unwound_log_prepare(log);
	if (process->noted_read_ns != process->read_ns) {
		process->noted_read_ns = process->read_ns;
		note_mappings(log, process, stack->copy.time_ns);
		kept_files_add(&unwinder->kept, process, unwinder->now_ns);
	}
	if (!head->sample_ns && !live_process_is_managed(process))
		return;
	stack->copy.process = process;
	unwind(&unwinder->unwinding, &stack->copy, &log->user);
	unwound_log_add(log, stack);
	unwound_log_note(log, (struct note_facts){NOTE_NO_NAMES, head->pid}, process->problem,
			 stack->copy.time_ns);
	if (!head->sample_ns)
		note_thread_name(log, stack);
	unwinder->unwound_count++;
}

static struct followed_ring *followed(struct live_unwinder *unwinder, const struct ring_view *view)
{
	vec_each(ring, &unwinder->rings)
		if (ring->pages == view->pages)
			return ring;
	struct followed_ring new = {.pages = view->pages,
				    .reader = {.found = take, .context = unwinder}};
	return vec_push(&unwinder->rings, new) ? &unwinder->rings.items[unwinder->rings.count - 1]
					       : NULL;
}

static void expire(struct live_unwinder *unwinder)
{
	uint64_t now_ns = unwinder->expired_ns = unwinder->now_ns;
	uint64_t unused_ns = unwinder->unwinding.files.count > FILES_KEPT_LONG_MAX
				     ? EXPIRY_INTERVAL_NS
				     : FILE_UNUSED_MAX_NS;
	unwinding_expire(&unwinder->unwinding, now_ns - LESSER(now_ns, unused_ns));
	live_processes_expire(&unwinder->processes, now_ns);
	kept_files_expire(&unwinder->kept, now_ns);
}

void live_unwinder_follow(struct live_unwinder *unwinder, const ring_views *rings)
{
	unwinder->now_ns = monotonic_ns();
	memory_forget(&unwinder->processes.memory);
	vec_each(view, rings) {
		struct followed_ring *ring = followed(unwinder, view);
		struct page page;
		while (ring && ring_pages_ahead(view, &ring->cursor) &&
		       ring_follow(view, &ring->cursor, &page, 1))
			raw_reader_add(&ring->reader, &page);
	}
	if (unwinder->now_ns > unwinder->expired_ns + EXPIRY_INTERVAL_NS)
		expire(unwinder);
}

void live_unwinder_clear(struct live_unwinder *unwinder)
{
	vec_each(ring, &unwinder->rings)
		raw_stack_clear(&ring->reader.stack);
	vec_clear(&unwinder->rings);
	unwound_log_clear(&unwinder->runs);
	unwound_log_clear(&unwinder->waits);
	unwinding_clear(&unwinder->unwinding);
	live_processes_clear(&unwinder->processes);
	kept_files_expire(&unwinder->kept, UINT64_MAX);
}
