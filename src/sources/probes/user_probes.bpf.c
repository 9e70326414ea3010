/*
 * Fetches the arguments of probes in programs. ftrace could do that, but only with breakpoints in
 * every process that runs the file.
 *
 * It sleeps, for a string that is not in memory yet, and so cannot have the tail call of
 * uprobe.bpf.h. Instead none of its functions uses more than 48 bytes of stack, which is too little
 * for a kernel to give it a stack that other runs share. A test holds it to that.
 */
#include "breakpoint_shared.h"
#include "kernel.bpf.h"
#include "user_probes_shared.h"

#define SCRATCH_COUNT 128

struct scratch {
	__u64 is_taken;
	struct saved_registers registers;
	__u64 used_bytes, value;
	struct probe_hit hit;
	__u8 data[HIT_DATA_BYTES + HIT_STRING_MAX_BYTES];
};

DEFINE_MAP(lb_scratch, ARRAY, __u32, struct scratch, SCRATCH_COUNT, 0);
/* The loader sizes these. The last counts lost hits by CPU and mode. */
DEFINE_MAP(lb_probed, HASH, __u64, struct probed_place, 1, 0);
DEFINE_MAP(lb_fetches, ARRAY, __u32, struct fetch, 1, 0);
DEFINE_MAP(lb_hits_lost, ARRAY, __u32, __u64, 1, BPF_F_MMAPABLE);

DEFINE_QUEUE(lb_hits, 4096);

/* The worker that holds the breakpoints has them too. */
__u32 ignored_pid = 0;

/* Returns its index, or -1. */
SUBPROGRAM int scratch_take(__u32 tid)
{
	for (__u32 i = 0; i < SCRATCH_COUNT; i++) {
		__u32 index = (tid + i) % SCRATCH_COUNT;
		struct scratch *scratch = bpf_map_lookup_elem(&lb_scratch, &index);
		if (scratch && !__sync_val_compare_and_swap(&scratch->is_taken, 0, 1))
			return (int)((tid + i) % SCRATCH_COUNT);
	}
	return -1;
}

/* These two replace the scratch's value, which is an address, and return whether they could. */
SUBPROGRAM int read_number(__u32 index, __u64 bytes)
{
	struct scratch *scratch = bpf_map_lookup_elem(&lb_scratch, &index);
	barrier_var(bytes);
	if (!scratch || bytes > sizeof(scratch->value))
		return 0;
	const void *address = (void *)scratch->value;
	scratch->value = 0;
	return !bpf_copy_from_user(&scratch->value, bytes, address);
}

SUBPROGRAM int read_string(__u32 index)
{
	struct scratch *scratch = bpf_map_lookup_elem(&lb_scratch, &index);
	__u64 at = scratch ? scratch->used_bytes : HIT_DATA_BYTES;
	barrier_var(at);
	if (!scratch || at >= HIT_DATA_BYTES)
		return 0;
	const char *text = (void *)scratch->value;
	long size = bpf_probe_read_user_str(scratch->data + at, HIT_STRING_MAX_BYTES, text);
	/* That helper brings no page in, and the string may lie on two. */
	if (size <= 0 && !bpf_copy_from_user(&scratch->value, 1, text))
		size = bpf_probe_read_user_str(scratch->data + at, HIT_STRING_MAX_BYTES, text);
	if (size <= 0 && !bpf_copy_from_user(&scratch->value, 1, text + HIT_STRING_MAX_BYTES - 1))
		size = bpf_probe_read_user_str(scratch->data + at, HIT_STRING_MAX_BYTES, text);
	if (size <= 0)
		return 0;
	scratch->value = at | (__u64)size << 32;
	scratch->used_bytes = at + size;
	return 1;
}

SUBPROGRAM int fetch_value(__u32 index, __u32 fetch_index)
{
	__u32 keys[2] = {index, fetch_index};
	struct scratch *scratch = bpf_map_lookup_elem(&lb_scratch, &keys[0]);
	const struct fetch *fetch = bpf_map_lookup_elem(&lb_fetches, &keys[1]);
	if (!scratch || !fetch)
		return 0;
	__u64 from = fetch->register_index;
	barrier_var(from);
	scratch->value = fetch->constant;
	if (from < sizeof(scratch->registers) / sizeof(__u64))
		scratch->value += scratch->registers.values[from];
	for (__u64 step = 0; step < FETCH_DEPTH_MAX && step < fetch->depth; step++) {
		scratch->value += fetch->offsets[step];
		__u64 bytes = step + 1 == fetch->depth ? fetch->bytes : sizeof(__u64);
		if (!(bytes ? read_number(index, bytes) : read_string(index)))
			return 0;
	}
	return 1;
}

SUBPROGRAM int fetch_word(__u32 index, __u32 first_fetch, __u64 position)
{
	__u64 has_failed = !fetch_value(index, first_fetch + position);
	struct scratch *scratch = bpf_map_lookup_elem(&lb_scratch, &index);
	barrier_var(position);
	if (!scratch || position >= PLACE_FETCHES_MAX)
		return 0;
	((__u64 *)scratch->data)[position] = scratch->value;
	scratch->hit.failed[position / 64] |= has_failed << position % 64;
	return 0;
}

SUBPROGRAM int count_lost(__u32 mode)
{
	__u32 index = bpf_get_smp_processor_id() * HIT_MODES + mode;
	__u64 *lost = bpf_map_lookup_elem(&lb_hits_lost, &index);
	if (lost)
		__sync_fetch_and_add(lost, 1);
	return 0;
}

SUBPROGRAM int send_hit(__u32 index, __u32 mode)
{
	struct scratch *scratch = bpf_map_lookup_elem(&lb_scratch, &index);
	if (!scratch)
		return 0;
	scratch->hit.tid = (__u32)bpf_get_current_pid_tgid();
	scratch->hit.cpu = bpf_get_smp_processor_id();
	bpf_get_current_comm(scratch->hit.comm, sizeof(scratch->hit.comm));
	scratch->hit.time_ns = bpf_ktime_get_ns();
	__u64 bytes = scratch->used_bytes;
	barrier_var(bytes);
	if (bytes > sizeof(scratch->data) ||
	    bpf_ringbuf_output(&lb_hits, &scratch->hit, sizeof(scratch->hit) + bytes, 0))
		count_lost(mode);
	bpf_order_stores();
	*(volatile __u64 *)&scratch->is_taken = 0;
	return 0;
}

SEC("uprobe.s")
int lb_probe(struct saved_registers *registers)
{
	__u64 key =
		breakpoint_key(bpf_get_attach_cookie(registers), registers->values[REGISTER_IP]);
	const struct probed_place *place = bpf_map_lookup_elem(&lb_probed, &key);
	if (!place || bpf_get_current_pid_tgid() >> 32 == ignored_pid)
		return 0;
	__u32 index = scratch_take(bpf_get_current_pid_tgid());
	struct scratch *scratch = bpf_map_lookup_elem(&lb_scratch, &(__u32){index});
	if (!scratch)
		return count_lost(place->mode);
#pragma unroll
	for (unsigned i = 0; i < sizeof(*registers) / sizeof(__u64); i++)
		scratch->registers.values[i] = ((const volatile __u64 *)registers->values)[i];
	scratch->used_bytes = place->fetch_count * sizeof(__u64);
	scratch->hit.address = scratch->registers.values[REGISTER_IP];
	scratch->hit.place = place->index;
	scratch->hit.failed[0] = scratch->hit.failed[1] = 0;
	long bytes = place->with_stack
			     ? bpf_get_stack(registers, scratch->hit.frames,
					     sizeof(scratch->hit.frames), BPF_F_USER_STACK)
			     : 0;
	scratch->hit.frame_count = bytes > 0 ? (__u64)bytes / sizeof(__u64) : 0;
	for (__u64 i = 0; i < PLACE_FETCHES_MAX && i < place->fetch_count; i++)
		fetch_word(index, place->first_fetch, i);
	send_hit(index, place->mode);
	return 0;
}
