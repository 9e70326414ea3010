/* The top-level ftrace buffer, which the kernel's parameters had it fill during the boot. */
#pragma once

#include "event.h"
#include "tracing.h"

/* With a dot, the kernel takes it for a module's parameter, and does not hand it to init. */
#define BOOT_TAG "lookback.boot"
/* The kernel's default size. A buffer that has been given back has it, so a boot's must not. */
#define TOP_BUFFER_DEFAULT_KB 1408

struct boot_cpu {
	uint64_t marker_ns; /* in our buffers; 0 if the CPU was offline, or could not be entered */
	/* Of the events that are built in: how many of its last ones our own rings have too. */
	uint64_t doubled[EVENT_MIGRATION];
};

/* All zeros is none. Workers may use it. */
struct boot_buffer {
	bool is_untaken; /* it still holds the boot */
	bool was_off;	 /* somebody had stopped it, so a gap follows it */
	struct cut_marker marker;
	VEC(struct boot_cpu) cpus;
	uint64_t overlap_ns, cut_ns;	/* when ours began to record, and when it stopped */
	uint64_t slab_objects, slab_ns; /* in use at that time; 0 if not known */
	int64_t rough_offset_ns;	/* from its clock to ours, for want of a marker */
};

/* Whether the kernel's parameters carry our tag. */
bool boot_buffer_is_ours(void);
/* Adds the events that the kernel's parameters name. Fails unless they carry our tag. */
int boot_buffer_find(struct boot_buffer *boot, struct event_requests *requests, struct error *err);
/* Keeps our own allocations out of the boot's buffer while our instances are made. The kernel gives
 * each the boot's size at first, which causes enough events to fill that buffer many times over.
 * Call it again with false, whatever happens. */
void boot_buffer_hide_recorder(struct boot_buffer *boot, bool hides);
/* Once our own buffers record the same events: marks all of them, and stops the boot's. */
int boot_buffer_cut(struct boot_buffer *boot, struct tracing *tracing, const struct cpus *cpus,
		    struct error *err);
/* After the cut, for each of our BPF rings. */
void boot_buffer_count_doubled(struct boot_buffer *boot, const struct ring_view *ring);
/* Once it has been read: gives its memory back. */
void boot_buffer_release(const struct boot_buffer *boot, int root_fd);
void boot_buffer_clear(struct boot_buffer *boot);
