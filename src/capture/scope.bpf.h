/* One bit for every process id: whether it is in the scope. */
#pragma once

#include "kernel.bpf.h"

/* The loader puts its own map here. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} lb_scope SEC(".maps") SHARED;

static __always_inline __u64 *scope_word(__u32 pid)
{
	__u32 index = pid / 64;
	return bpf_map_lookup_elem(&lb_scope, &index);
}

static __always_inline int scope_has(__u32 pid)
{
	const __u64 *word = scope_word(pid);
	return word && (*word >> pid % 64 & 1);
}
