#include "open_calls.h"

#include "clocks.h"
#include "proc_task.h"
#include "raw_stacks.h"
#include "scheduler.skel.h"
#include "seed.h"
#include "thread_look.h"
#include "unwind.h"

#include <bpf/bpf.h>
#include <signal.h>

#define BATCH_CALLS 512
/* Younger calls will nearly all return by themselves. */
#define INSPECTED_FROM_NS (50 * NS_PER_MS)
/* One that could not be proved under way for this long is given up on. */
#define PROVING_NS (3 * NS_PER_S)
#define PROOFS_MAX 16
#define STACK_MAX_BYTES (8 * MIB)
#define FRAME_SEARCHED_BYTES (64 * KIB)
#define THREADS_SEARCHED_MAX 1024

void open_calls_visit(const struct latency *latency, open_call_visitor visit, void *context)
{
	struct call_key keys[BATCH_CALLS];
	struct open_call calls[BATCH_CALLS];
	uint32_t position = 0;
	for (int r = latency->config->spans.count ? 0 : -ENOENT; r == 0;) {
		uint32_t count = BATCH_CALLS;
		r = bpf_map_lookup_batch(bpf_map__fd(latency->bpf->maps.lb_calls), &position,
					 &position, keys, calls, &count, NULL);
		for (uint32_t i = 0; (r == 0 || r == -ENOENT) && i < count; i++)
			if (calls[i].start_ns)
				visit(context, &keys[i], &calls[i]);
	}
}

struct round {
	const struct latency *latency;
	uint64_t now_ns;
	unsigned proofs;
};

static void report(const struct round *round, const struct call_key *key,
		   const struct open_call *call, enum call_outcome outcome, uint32_t tid)
{
	struct call_finding finding = {
		.key = *key, .start_ns = call->start_ns, .outcome = outcome, .tid = tid};
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &finding, .ctx_size_in = sizeof(finding));
	bpf_prog_test_run_opts(bpf_program__fd(round->latency->bpf->progs.lb_call_found), &run);
}

/* A goroutine outlives the thread on which it began a call. */
static uint32_t owner_of(const struct call_key *key, const struct open_call *call)
{
	return key->goroutine ? key->pid : call->tid;
}

static bool is_orphan(const struct call_key *key, const struct open_call *call)
{
	return tgkill((pid_t)key->pid, (pid_t)owner_of(key, call), 0) < 0 && errno == ESRCH;
}

static void end_if_orphan(void *context, const struct call_key *key, const struct open_call *call)
{
	if (is_orphan(key, call))
		report(context, key, call, CALL_IS_GONE, 0);
}

void open_calls_end_orphans(const struct latency *latency)
{
	open_calls_visit(latency, end_if_orphan, &(struct round){.latency = latency});
}

static void end_as_lost(void *context, const struct call_key *key, const struct open_call *call)
{
	report(context, key, call, CALL_IS_LOST, 0);
}

void open_calls_forget(const struct latency *latency)
{
	open_calls_visit(latency, end_as_lost, &(struct round){.latency = latency});
}

/* A return probe, which anybody may have set, puts this address in place of the caller's. */
static bool is_trampoline(uint32_t tid, uint64_t address)
{
	struct code_mapping mapping;
	char path[sizeof("[uprobes]") + 1];
	return address && address % PAGE_BYTES == 0 &&
	       seed_find_mapping(tid, address, &mapping, path, sizeof(path)) &&
	       strcmp(path, "[uprobes]") == 0;
}

/* An abandoned frame can survive among the variables of a later one, so this unwinds the stack. */
static bool thread_is_in_call(const struct latency *latency, const struct call_key *key,
			      const struct open_call *call)
{
	uint32_t tid = call->tid;
	struct thread_look look;
	if (!look_at_thread(latency, tid, &look))
		return false;
	struct stack_copy copy = {.pid = key->pid, .address = look.registers.values[REGISTER_SP]};
	unwind_registers_of(&look.registers, copy.registers);
	if (key->frame - copy.address > STACK_MAX_BYTES)
		return false;
	size_t size = key->frame + sizeof(uint64_t) - copy.address;
	AUTO(state_free) struct state *state = NULL;
	bool is_there = bytes_extend(&copy.bytes, size) &&
			proc_task_read_memory(tid, copy.address, copy.bytes.data, size) == 0 &&
			seed_state_of(key->pid, tid, &state) == 0;
	copy.time_ns = monotonic_ns();
	AUTO_VALUE(unwinding_clear)
	struct unwinding unwinding = {.state = state, .sources = &(struct symbol_sources){0}};
	is_there = is_there && unwind_may_reach(&unwinding, &copy, key->frame + RETURN_POPS_BYTES,
						call->return_address);
	bytes_clear(&copy.bytes);
	return is_there;
}

/* ID_UNKNOWN if it is parked, and 0 if it may have left the call. */
static uint32_t thread_of_goroutine(const struct latency *latency, const struct call_key *key,
				    const struct open_call *call)
{
	uint64_t unwound_ns = 0;
	bpf_map_lookup_elem(bpf_map__fd(latency->bpf->maps.lb_go_unwound),
			    &(struct goroutine_key){.pid = key->pid, .goroutine = key->goroutine},
			    &unwound_ns);
	if (unwound_ns >= call->start_ns)
		return 0;
	AUTO(closedir) DIR *threads = proc_task_threads(key->pid);
	struct thread_look look;
	for (uint32_t tid, left = THREADS_SEARCHED_MAX;
	     threads && left && (tid = next_numbered(threads)); left--)
		if (look_at_thread(latency, tid, &look) &&
		    look.registers.values[REGISTER_GOROUTINE] == key->goroutine)
			return tid;
	return ID_UNKNOWN;
}

/* 0 if no thread can be shown to be in it. */
static uint32_t caller_of(const struct latency *latency, const struct call_key *key,
			  const struct open_call *call)
{
	if (key->goroutine)
		return thread_of_goroutine(latency, key, call);
	return thread_is_in_call(latency, key, call) ? call->tid : 0;
}

/*
 * 0 if the return address is where the call has put it, and -ENODATA if it is not. A function
 * saves a link register wherever it likes in its frame.
 */
static int find_return_address(uint32_t tid, uint64_t frame, const struct open_call *call)
{
	uint64_t words[PAGE_BYTES / sizeof(uint64_t)];
	if (!HAS_LINK_REGISTER) {
		int r = proc_task_read_memory(tid, frame, words, sizeof(*words));
		return r < 0 || *words == call->return_address || is_trampoline(tid, *words)
			       ? r
			       : -ENODATA;
	}
	for (uint64_t end = frame, size; frame - end < FRAME_SEARCHED_BYTES; end -= size) {
		size = (end - 1) % PAGE_BYTES + 1;
		int r = proc_task_read_memory(tid, end - size, words, size);
		if (r < 0)
			return r == -EFAULT && end != frame ? -ENODATA : r;
		for (size_t i = 0; i < size / sizeof(*words); i++)
			if (without_signature(words[i]) == call->return_address)
				return 0;
	}
	return -ENODATA;
}

/*
 * Only a frame that has lost its return address is surely gone. That the stack pointer is elsewhere
 * proves nothing, since the call may be a suspended coroutine's.
 */
static bool has_lost_frame(const struct latency *latency, const struct call_key *key,
			   const struct open_call *call)
{
	uint32_t tid = owner_of(key, call);
	struct go_stack stack = {0}, again = {0};
	int r = key->goroutine ? proc_task_read_memory(tid, key->goroutine, &stack, sizeof(stack))
			       : 0;
	if (r == 0)
		r = find_return_address(tid, key->goroutine ? stack.high - key->frame : key->frame,
					call);
	/* Go may have moved the stack meanwhile. */
	if (key->goroutine &&
	    proc_task_read_memory(tid, key->goroutine, &again, sizeof(again)) == 0 &&
	    again.high != stack.high)
		return false;
	/* A function that calls nothing may keep its return address in the link register alone. */
	return r == -ESRCH || r == -EFAULT ||
	       (r == -ENODATA && !(HAS_LINK_REGISTER && caller_of(latency, key, call)));
}

static void inspect(void *context, const struct call_key *key, const struct open_call *call)
{
	struct round *round = context;
	const struct latency *latency = round->latency;
	if (call->start_ns + INSPECTED_FROM_NS > round->now_ns)
		return;
	if (is_orphan(key, call) || has_lost_frame(latency, key, call)) {
		report(round, key, call, CALL_IS_GONE, 0);
		return;
	}
	uint64_t threshold_ns = latency->control->span_ns[key->span % FUNCTION_SPANS_MAX];
	uint64_t due_ns = call->start_ns + threshold_ns + OPEN_GRACE_NS;
	if (threshold_ns == UINT64_MAX || call->overdue_tid || round->now_ns < due_ns ||
	    round->now_ns > due_ns + PROVING_NS || round->proofs++ >= PROOFS_MAX)
		return;
	uint32_t tid = caller_of(latency, key, call);
	if (tid)
		report(round, key, call, CALL_IS_OVERDUE, tid);
}

void open_calls_inspect(const struct latency *latency)
{
	open_calls_visit(latency, inspect,
			 &(struct round){.latency = latency, .now_ns = monotonic_ns()});
}
