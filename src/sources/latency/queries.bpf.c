/* The programs that the recorder runs itself, instead of attaching them to events. */
#include "latency.bpf.h"
#include "task_memory.bpf.h"

#define TASK_STOPPED_OR_TRACED 0xc
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_NOLOAD 0x400

struct bpf_iter_meta {
	struct seq_file *seq;
} RELOCATED;

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
} RELOCATED;

/* Gives a slot to each thread that has been waiting since before the start. */
SEC("iter/task")
int lb_seed_slots(struct bpf_iter__task *context)
{
	const struct task_struct *task = context->task;
	if (!task || !task->__state || task->exit_state || slot_of(tid_of(task), 0))
		return 0;
	struct task_slot *slot = slot_of(tid_of(task), 1);
	if (!slot)
		return 0;
	__u32 state = task->__state;
	slot->pid = pid_of(task);
	slot->in_scope = is_in_scope(task);
	slot->since_ns = bpf_ktime_get_ns();
	if (state & TASK_STOPPED_OR_TRACED)
		slot->state = SLOT_STOPPED;
	else if (state)
		slot->state = (state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE
				      ? SLOT_BLOCKED
				      : SLOT_SLEEPING;
	return 0;
}

/* The loader points this at one thread. */
SEC("iter/task")
int lb_look_at(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	if (!task)
		return 0;
	/* One after the other, since all three would not fit the stack. */
	union {
		struct thread_report report;
		struct saved_registers registers;
		__u64 frames[RAW_KERNEL_FRAMES];
	} part = {.report = {.cpu = task->thread_info.cpu, .in_pid_namespace = is_contained(task)}};
	part.report.is_on_cpu = READ_BITS(task, on_cpu);
	part.report.is_runnable = !task->__state;
	part.report.is_reclaiming = is_reclaiming(task);
	part.report.task_address = (__u64)task;
	part.report.registers_address = bpf_task_pt_regs(task);
	describe_task(&part.report.who, task);
	int has_program = settings.takes_user_stacks && !(task->flags & PF_KTHREAD) &&
			  task_memory_read(&settings.task, (__u64)task, &part.report.memory);
	bpf_seq_write(context->meta->seq, &part, sizeof(part.report));
	part.registers = (struct saved_registers){0};
	if (has_program)
		bpf_probe_read_kernel(&part, sizeof(part.registers),
				      (void *)bpf_task_pt_regs(task));
	bpf_seq_write(context->meta->seq, &part, sizeof(part.registers));
	/* A task that sleeps now may be woken while it is unwound. */
	__u64 bytes = 0;
	if (!has_return_probe(task))
		bytes = bpf_get_task_stack(task, part.frames, sizeof(part.frames), 0);
	if (bytes <= sizeof(part.frames))
		bpf_seq_write(context->meta->seq, &part, bytes);
	return 0;
}

#define FIND_SYMBOL(name, place) bpf_kallsyms_lookup_name(name, sizeof(name), 0, &(place))

/* Far quicker than reading /proc/kallsyms. */
SEC("syscall")
int lb_find_wait_code(void *context)
{
	FIND_SYMBOL("__sched_text_start", control.wait_code[0].start);
	FIND_SYMBOL("__sched_text_end", control.wait_code[0].end);
	FIND_SYMBOL("__lock_text_start", control.wait_code[1].start);
	FIND_SYMBOL("__lock_text_end", control.wait_code[1].end);
	return 0;
}
