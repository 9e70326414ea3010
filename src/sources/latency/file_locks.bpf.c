/* Who holds the file lock that a thread waits for, or is refused again and again. */
#include "lock_waits.bpf.h"

#define EAGAIN 11
#define FILE_LOCK_DEFERRED 1
#define F_WRLCK 1
#define F_UNLCK 2

#define LOCKS_SEARCHED 16
#define LOCK_TAKERS 1024
#define RETRY_LEAST_NS 5000000ULL

struct file_lock_context {
	struct list_head flc_flock, flc_posix;
} RELOCATED;

struct inode {
	struct file_lock_context *i_flctx;
} RELOCATED;

struct file_lock {
	struct file_lock_core {
		struct list_head flc_list;
		void *flc_owner;
		__u8 flc_type;
		int flc_pid;
	} RELOCATED c;
	__s64 fl_start, fl_end;
} RELOCATED;

/* Before Linux 6.9. */
struct file_lock___flat {
	struct list_head fl_list;
	void *fl_owner;
	__u8 fl_type;
	int fl_pid;
} RELOCATED;

#define IS_FLAT() bpf_core_field_exists(((struct file_lock___flat *)0)->fl_list)
#define LOCK_READ(address, member)                                   \
	(IS_FLAT() ? READ_AT(file_lock___flat, address, fl_##member) \
		   : READ_AT(file_lock, address, c.flc_##member))

/* The kernel knows only which process has a lock. These are the threads that took them. */
struct lock_taker {
	__u64 key;
	__u32 tid;
};

DEFINE_MAP(lb_lock_takers, ARRAY, __u32, struct lock_taker, LOCK_TAKERS, 0);

static __always_inline struct lock_taker *taker_entry(__u64 inode, __u64 lock, __u64 *key)
{
	*key = inode * 31 + (__u64)LOCK_READ(lock, owner);
	__u32 index = hash_word(*key) % LOCK_TAKERS;
	return bpf_map_lookup_elem(&lb_lock_takers, &index);
}

/* Its holder, if the lock at `held` stands in the way of that at `wanted`; else 0. */
SUBPROGRAM int file_lock_blocks(__u64 inode, __u64 held, __u64 wanted)
{
	if (!settings.can_read_kernel || LOCK_READ(held, owner) == LOCK_READ(wanted, owner) ||
	    (LOCK_READ(held, type) != F_WRLCK && LOCK_READ(wanted, type) != F_WRLCK) ||
	    READ_AT(file_lock, held, fl_end) < READ_AT(file_lock, wanted, fl_start) ||
	    READ_AT(file_lock, wanted, fl_end) < READ_AT(file_lock, held, fl_start))
		return 0;
	__u64 key;
	const struct lock_taker *taker = taker_entry(inode, held, &key);
	__u32 pid = id_seen_before(LOCK_READ(held, pid));
	/* A lock outlives its taker if a descriptor was inherited, as from flock(1). */
	if (taker && taker->key == key && slot_of(taker->tid, 0))
		return (int)taker->tid;
	return (int)((slot_of(pid, 0) ? pid : 0) | HOLDER_IS_PROCESS);
}

/* The list may change meanwhile, and then the holder may stay unknown. */
SUBPROGRAM __u32 file_lock_holder(__u64 inode, __u64 wanted, __u32 is_flock)
{
	if (!settings.can_read_kernel)
		return HOLDER_IS_PROCESS;
	const struct file_lock_context *locks = READ_AT(inode, inode, i_flctx);
	__u64 head = (__u64)locks + (is_flock ? bpf_core_field_offset(locks->flc_flock)
					      : bpf_core_field_offset(locks->flc_posix));
	__u64 offset = IS_FLAT() ? bpf_core_field_offset(struct file_lock___flat, fl_list)
				 : bpf_core_field_offset(struct file_lock, c.flc_list);
	__u64 link = head;
	for (int i = 0; i < LOCKS_SEARCHED; i++) {
		link = (__u64)READ_AT(list_head, link, next);
		__u32 holder = link && link != head ? file_lock_blocks(inode, link - offset, wanted)
						    : HOLDER_IS_PROCESS;
		if (holder)
			return holder;
	}
	return HOLDER_IS_PROCESS;
}

SUBPROGRAM int file_lock_is_refused(__u64 inode, __u32 holder)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	struct lock_wait *wait = lock_wait_entry(tid_of(task));
	if (!wait)
		return 0;
	__u64 now_ns = bpf_ktime_get_ns(), since_ns = wait->refused_ns;
	int repeats =
		wait->tid == tid_of(task) && wait->address == inode && wait->file_holder == holder;
	if (repeats && now_ns < since_ns + RETRY_LEAST_NS)
		return 0;
	*wait = (struct lock_wait){
		.tid = tid_of(task), .address = inode, .file_holder = holder, .refused_ns = now_ns};
	if (!repeats || !spend_on_stack(now_ns, now_ns - since_ns))
		return 0;
	struct report *report = report_begin(LATENCY_RETRY, now_ns, now_ns - since_ns, task);
	report->who.what.key = holder;
	return report_write(report);
}

static __always_inline int on_attempt(__u64 *arguments, int is_flock)
{
	if (!settings.can_read_kernel)
		return 0;
	const struct task_struct *task = bpf_get_current_task_btf();
	/* The verifier passes a pointer on only as a number. */
	__u64 addresses[2], key;
	bpf_probe_read_kernel(addresses, sizeof(addresses), arguments);
	__u64 inode = addresses[0], lock = addresses[1];
	int result = (int)arguments[2];
	if (!result && LOCK_READ(lock, type) != F_UNLCK) {
		struct lock_taker *taker = taker_entry(inode, lock, &key);
		if (taker)
			*taker = (struct lock_taker){.key = key, .tid = tid_of(task)};
	} else if ((result == -EAGAIN || result == FILE_LOCK_DEFERRED) && is_in_scope(task)) {
		file_lock_is_refused(inode, file_lock_holder(inode, lock, is_flock));
	}
	return 0;
}

SEC("tp_btf/posix_lock_inode")
int lb_lock_posix(__u64 *arguments)
{
	return on_attempt(arguments, 0);
}

SEC("tp_btf/flock_lock_inode")
int lb_lock_flock(__u64 *arguments)
{
	return on_attempt(arguments, 1);
}
