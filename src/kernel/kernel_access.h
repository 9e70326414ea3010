/* The system calls and checks that every kernel source needs. */
#pragma once

#include "fail.h"

#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <stdbool.h>

/* Whether this process can record the kernel at all. -EPERM means that it lacks the privileges. */
int kernel_access_check(struct error *err);
/* Sets the message for a BPF object that did not load or attach, and returns `code`. */
int bpf_failure(int code, const char *what, struct error *err);

/* Returns a descriptor or a negative errno. */
int perf_open(struct perf_event_attr *attr, pid_t pid, int cpu);
/* Whether we may open perf events. Debian's kernel.perf_event_paranoid=3 takes CAP_SYS_ADMIN. */
bool perf_is_allowed(void);
/* An event that fires after each `period_ns` of CPU time. */
struct perf_event_attr perf_timer(uint64_t period_ns, bool while_idle);
/* Runs a program whenever the event fires, until the returned descriptor is closed. The program
 * finds `cookie` with bpf_get_attach_cookie(). */
int perf_run_on_event(const struct bpf_program *program, struct perf_event_attr attr, pid_t pid,
		      int cpu, uint64_t cookie);

/* For keys of up to 32 bytes. */
void bpf_hash_empty(const struct bpf_map *map);

/* An array that we map, and that BPF programs can share. */
struct shared_array {
	int fd; /* negative for plain memory */
	void *data;
	size_t bytes;
};

int shared_array_new(const char *name, size_t item_bytes, size_t count, uint32_t flags,
		     struct shared_array *ret);
/* Maps an array that a BPF object made, and keeps its own descriptor for it. */
int shared_array_map(const struct bpf_map *map, struct shared_array *ret);
/* Maps an array that another process made, and owns `fd`. A negative `fd` is returned as it is. */
int shared_array_adopt(int fd, struct shared_array *ret);
/* Shared with workers alone. It also stands in where there is no BPF. */
int shared_array_plain(size_t bytes, struct shared_array *ret);
/* Accepts one that is all zeros. */
void shared_array_free(struct shared_array *array);
