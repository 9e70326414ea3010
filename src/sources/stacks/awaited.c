#include "awaited.h"

#include "awaited_shared.h"
#include "clocks.h"
#include "formatted.h"
#include "futex_owner.h"
#include "proc_task.h"
#include "scheduler.skel.h"

#include <bpf/bpf.h>
#include <poll.h>
#include <sys/syscall.h>

/* A client polls its socket beside a pipe or two. A longer list is an event loop's. */
#define POLLED_MAX 4

static bool ask(const struct latency *latency, struct awaited_query *query)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = query, .ctx_size_in = sizeof(*query));
	return bpf_prog_test_run_opts(bpf_program__fd(latency->bpf->progs.lb_find_awaited), &run) ==
	       0;
}

static bool takes_socket_first(long call)
{
	static const long calls[] = {SYS_read,	   SYS_readv,	 SYS_recvfrom, SYS_recvmsg,
				     SYS_recvmmsg, SYS_write,	 SYS_writev,   SYS_sendto,
				     SYS_sendmsg,  SYS_sendfile, SYS_connect};
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		if (call == calls[i])
			return true;
	return false;
}

/* Nothing if the thread polls several, since it is not known for which of them it waits. */
static struct socket_facts polled_socket(const struct latency *latency, struct awaited_query query,
					 const unsigned long long *registers)
{
	struct pollfd polled[POLLED_MAX];
	size_t count = registers[REGISTER_SECOND_ARGUMENT], found = 0;
	if (count > POLLED_MAX ||
	    proc_task_read_memory(query.tid, registers[REGISTER_FIRST_ARGUMENT], polled,
				  count * sizeof(*polled)) < 0)
		count = 0;
	struct socket_facts socket = {0};
	for (size_t i = 0; i < count; i++) {
		query.fd = polled[i].fd;
		if (ask(latency, &query) && query.socket.peer.family && !found++)
			socket = query.socket;
	}
	return found == 1 ? socket : (struct socket_facts){0};
}

struct awaited awaited_find(const struct latency *latency, const struct task_slot *slot,
			    const struct thread_look *look)
{
	const unsigned long long *registers = look->registers.values;
	bool is_native = registers_are_native(&look->registers);
	long call = is_native ? system_call_of(registers) : -1;
	bool sleeps = slot->state == SLOT_SLEEPING;
	struct awaited_query query = {
		.task_address = look->report.task_address,
		.registers_address = look->report.registers_address,
		.tid = slot->tid,
		.fd = sleeps && takes_socket_first(call) ? (int)registers[REGISTER_FIRST_ARGUMENT]
							 : -1,
		.is_on_kernel_lock = slot->lock_since_ns,
		.is_on_file_lock = sleeps && (call == SYS_flock || call == SYS_fcntl),
		.has_faulted = is_native && call < 0 && slot->state == SLOT_BLOCKED};
	ask(latency, &query);
	struct awaited found = {.lock_owner = query.lock_owner,
				.stack_flags = query.lock_owner && !query.is_on_kernel_lock
						       ? STACK_ON_FILE_LOCK
						       : 0,
				.is_memory_locked = query.is_memory_locked,
				.object.socket = query.socket};
	if (found.is_memory_locked)
		return found;
	if (call == SYS_futex && !query.is_on_kernel_lock)
		found.lock_owner = futex_owner(look, &found.stack_flags);
	else if (sleeps && is_poll_of_list(call))
		found.object.socket = polled_socket(latency, query, registers);
	else if (query.mapping_end &&
		 readlink(formatted("/proc/%u/map_files/%llx-%llx", slot->tid, query.mapping_start,
				    query.mapping_end)
				  .text,
			  found.object.path, sizeof(found.object.path) - 1) < 0)
		*found.object.path = '\0';
	return found;
}

void awaited_ask_runtime(struct live_processes *processes, const struct thread_look *look,
			 struct awaited *awaited, struct runtime_wait *wait)
{
	const unsigned long long *registers = look->registers.values;
	struct raw_head head = {.pid = look->report.who.what.pid,
				.tid = look->report.who.what.tid,
				.memory = look->report.memory,
				.registers = look->registers};
	const struct live_process *process =
		!awaited->is_memory_locked && registers_are_native(&look->registers)
			? live_process_of(processes, &head, monotonic_ns())
			: NULL;
	if (!process || !process->runtime || !process->runtime->look)
		return;
	struct runtime_thread thread = {
		.inner_tid =
			look->report.in_pid_namespace ? proc_task_inner_tid(head.tid) : head.tid,
		.thread_pointer = head.memory.thread_pointer,
		.futex = system_call_of(registers) == SYS_futex && !look->report.is_runnable
				 ? registers[REGISTER_FIRST_ARGUMENT]
				 : 0};
	memory_forget(process->memory);
	process->runtime->look(process->runtime_data, &thread, wait);
	memcpy(awaited->object.pause, wait->pause, sizeof(wait->pause));
	uint32_t owner = awaited->lock_owner ? 0 : futex_owner_on_host(look, wait->owner_tid);
	if (owner) {
		awaited->lock_owner = owner;
		awaited->stack_flags = wait->stack_flags;
	}
}
