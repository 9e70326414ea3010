/*
 * Copies the current thread's registers and the top of its user stack. Whoever includes this has
 * `settings`, and defines RAW_RING.
 */
#pragma once

#include "ring.bpf.h"
#include "task_memory.bpf.h"

#define PYTHON_FUNCTION SUBPROGRAM
/* The verifier walks these even if nobody calls them, and lockdown forbids their helper. */
#define python_read(walk, to, size, address) \
	(settings.takes_user_stacks && !bpf_probe_read_user(to, size, (void *)(address)))
#include "python_walk.h"

#define GO_FUNCTION SUBPROGRAM
#define go_read python_read
#include "goroutine_walk.h"

/* A running thread nearly always has the GIL, and so is the first that is tried. */
#define PYTHON_THREADS_SEARCHED 64

/* By address space. The workers fill it in. */
DEFINE_MAP(lb_pythons, LRU_HASH, __u64, struct python_layout, 512, 0);

/* Returns whether it could be read. */
SUBPROGRAM int copy_piece(__u64 address)
{
	if (!settings.takes_user_stacks)
		return 0;
	struct ring_writer writer = RAW_RING;
	const __u32 bytes = sizeof(struct sized_record) + sizeof(struct raw_piece);
	struct raw_piece *piece = ring_begin_sized(&writer, RAW_PIECE_RECORD, bytes);
	if (!piece)
		return 0;
	int copied = !bpf_probe_read_user(piece->bytes, sizeof(piece->bytes), (void *)address);
	piece->address = copied ? address : 0;
	ring_commit(&writer, bytes);
	return copied;
}

/* Returns whether there are more frames. */
SUBPROGRAM int copy_script_record(const struct python_layout *layout, struct python_walk *walk)
{
	if (!settings.takes_user_stacks || !walk)
		return 0;
	struct ring_writer writer = RAW_RING;
	const __u32 bytes = sizeof(struct sized_record) + sizeof(struct raw_script);
	struct raw_script *script = ring_begin_sized(&writer, RAW_SCRIPT_RECORD, bytes);
	if (!script)
		return 0;
	python_fill(layout, walk, script);
	ring_commit(&writer, bytes);
	return walk->frame != 0;
}

/* Python's frames are on its heap, and will be others by the time that a worker could look. */
SUBPROGRAM int copy_script_frames(__u64 space_id, __u64 thread_pointer)
{
	const struct python_layout *layout = bpf_map_lookup_elem(&lb_pythons, &space_id);
	struct python_walk walk = {.thread_pointer = thread_pointer};
	if (!settings.takes_user_stacks || !layout)
		return 0;
	int found = python_search_begin(layout, &walk);
#pragma nounroll
	for (int i = 0; i < PYTHON_THREADS_SEARCHED && !found; i++)
		found = python_search_step(layout, &walk);
#pragma nounroll
	for (int i = 0; i < SCRIPT_RECORDS_MAX && found > 0; i++)
		found = copy_script_record(layout, &walk);
	return 0;
}

SUBPROGRAM int copy_goroutine(__u64 thread_pointer, __u64 stack_pointer, __u64 goroutine_register)
{
	struct goroutine_walk walk = {thread_pointer, stack_pointer, goroutine_register};
	if (!settings.takes_user_stacks || !goroutine_find(&walk))
		return 0;
	struct ring_writer writer = RAW_RING;
	const __u32 bytes = sizeof(struct sized_record) + sizeof(struct raw_goroutine);
	struct raw_goroutine *goroutine = ring_begin_sized(&writer, RAW_GOROUTINE_RECORD, bytes);
	if (!goroutine)
		return 0;
	goroutine_fill(&walk, goroutine);
	ring_commit(&writer, bytes);
	return 0;
}

/* Nothing else may write to the ring meanwhile, since the pieces belong to the head before them. */
static __always_inline void copy_raw_stack(void *context, __u64 sample_ns)
{
	struct task_memory memory;
	if (!settings.takes_user_stacks ||
	    !task_memory_read(&settings.task, bpf_get_current_task(), &memory))
		return;
	struct ring_writer writer = RAW_RING;
	const __u32 bytes = sizeof(struct sized_record) + sizeof(struct raw_head);
	struct raw_head *head = ring_begin_sized(&writer, RAW_HEAD_RECORD, bytes);
	if (!head)
		return;
	__u64 ids = current_ids();
	head->since_ns = head->lock_owner = head->flags = 0;
	head->sample_ns = sample_ns;
	head->pid = ids >> 32;
	head->tid = (__u32)ids;
	head->cpu = writer.cpu;
	head->memory = memory;
	/* A sample has the kernel's frames already. */
	long frame_bytes =
		sample_ns ? 0 : bpf_get_stack(context, head->frames, sizeof(head->frames), 0);
	head->kernel_frames = frame_bytes > 0 ? (__u64)frame_bytes / sizeof(__u64) : 0;
	bpf_probe_read_kernel(&head->registers, sizeof(head->registers),
			      (void *)bpf_task_pt_regs(bpf_get_current_task_btf()));
	__u64 stack_pointer = head->registers.values[REGISTER_SP];
	__u64 goroutine_register = head->registers.values[REGISTER_GOROUTINE];
	__u64 address = (stack_pointer - RED_ZONE_BYTES) & ~(RAW_PIECE_BYTES - 1ULL);
	__u32 count = head->piece_count = raw_piece_count(&memory, address);
	ring_commit(&writer, bytes);
	copy_script_frames(memory.space_id, memory.thread_pointer);
	copy_goroutine(memory.thread_pointer, stack_pointer, goroutine_register);
	/* The first piece may lie below the pages that the thread has touched. */
	for (__u64 i = 0; i < RAW_PIECES_MAX && i < count; i++)
		if (!copy_piece(address + i * RAW_PIECE_BYTES) && i)
			break;
}
