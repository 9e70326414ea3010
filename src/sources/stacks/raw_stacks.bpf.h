/* Copies the current thread's registers and the top of its user stack. */
#pragma once

#include "latency.bpf.h"

DEFINE_RING(raw);

/* Returns whether it could be read. */
SUBPROGRAM int copy_piece(__u64 address)
{
	/* The verifier walks this even if nobody calls it, and lockdown forbids its helper. */
	if (!settings.takes_user_stacks)
		return 0;
	struct ring_writer writer = RING(raw);
	const __u32 bytes = sizeof(struct sized_record) + sizeof(struct raw_piece);
	struct raw_piece *piece = ring_begin_sized(&writer, RAW_PIECE_RECORD, bytes);
	if (!piece)
		return 0;
	int copied = !bpf_probe_read_user(piece->bytes, sizeof(piece->bytes), (void *)address);
	piece->address = copied ? address : 0;
	ring_commit(&writer, bytes);
	return copied;
}

/* Nothing else may write to the ring meanwhile, since the pieces belong to the head before them. */
static __always_inline void copy_raw_stack(void *context)
{
	struct task_struct *task = (void *)bpf_get_current_task_btf();
	if (!settings.takes_user_stacks || (task->flags & PF_KTHREAD) || READ_BITS(task, in_execve))
		return;
	struct ring_writer writer = RING(raw);
	const __u32 bytes = sizeof(struct sized_record) + sizeof(struct raw_head);
	struct raw_head *head = ring_begin_sized(&writer, RAW_HEAD_RECORD, bytes);
	if (!head)
		return;
	head->since_ns = head->lock_owner = head->flags = 0;
	head->pid = task->tgid;
	head->tid = task->pid;
	head->cpu = writer.cpu;
	long frame_bytes = bpf_get_stack(context, head->frames, sizeof(head->frames), 0);
	head->kernel_frames = frame_bytes > 0 ? (__u64)frame_bytes / sizeof(__u64) : 0;
	bpf_probe_read_kernel(&head->registers, sizeof(head->registers),
			      (void *)bpf_task_pt_regs(task));
	__u64 address =
		(head->registers.values[REGISTER_SP] - RED_ZONE_BYTES) & ~(RAW_PIECE_BYTES - 1ULL);
	ring_commit(&writer, bytes);
	/* The first piece may lie below the pages that the thread has touched. */
	for (__u64 i = 0; i < RAW_PIECES_MAX; i++)
		if (!copy_piece(address + i * RAW_PIECE_BYTES) && i)
			break;
}
