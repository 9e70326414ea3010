/*
 * Finds what a thread waits for in the kernel's own objects. It holds none of them, so every read
 * is one that may fail, and the caller checks afterwards that the thread is still in the same wait.
 */
#include "awaited_shared.h"
#include "lock_waits.bpf.h"
#include "sockets.bpf.h"

#define OWNER_FLAGS 7ULL
#define RWSEM_HAS_READERS 1 /* in its owner */
#define RWSEM_IS_BUSY 3	    /* in its count: a writer has it, or someone waits */

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define IPPROTO_TCP 6
#define IPPROTO_UDP 17
#define TCP_SYN_SENT 2
#define TCP_NAGLE_OFF 1
#define TCP_NAGLE_CORK 2
#define ICSK_ACK_TIMER 2

#define FAULT_WORDS_SEARCHED 128
#define IN_PAGE 4095ULL

typedef struct {
	__s64 counter;
} RELOCATED atomic_long_t;

struct mutex {
	atomic_long_t owner;
} RELOCATED;

struct rw_semaphore {
	atomic_long_t count, owner;
} RELOCATED;

struct rt_mutex_base {
	struct task_struct *owner;
} RELOCATED;

struct mm_struct {
	struct rw_semaphore mmap_lock;
} RELOCATED;

struct vm_area_struct {
	unsigned long vm_start, vm_end;
	struct mm_struct *vm_mm;
	struct file *vm_file;
} RELOCATED;

struct vm_fault {
	struct vm_area_struct *vma;
	unsigned long address;
} RELOCATED;

struct inode {
	__u16 i_mode;
} RELOCATED;

struct file {
	struct inode *f_inode;
	void *private_data;
} RELOCATED;

struct fdtable {
	__u32 max_fds;
	struct file **fd;
} RELOCATED;

struct files_struct {
	struct fdtable *fdt;
} RELOCATED;

/* Readers of a read-write semaphore leave no reliable trace in it. */
static __always_inline __u64 owner_of(const struct lock_wait *wait)
{
	__u32 flags = wait->flags & ~LOCK_SPINS;
	if (flags == LOCK_IS_MUTEX && bpf_core_field_exists(struct mutex, owner))
		return READ_AT(mutex, wait->address, owner.counter);
	if (flags == LOCK_IS_REAL_TIME && bpf_core_field_exists(struct rt_mutex_base, owner))
		return (__u64)READ_AT(rt_mutex_base, wait->address, owner);
	if ((flags != LOCK_FOR_READING && flags != LOCK_FOR_WRITING) ||
	    !bpf_core_field_exists(struct rw_semaphore, owner))
		return 0;
	__u64 owner = READ_AT(rw_semaphore, wait->address, owner.counter);
	return owner & RWSEM_HAS_READERS ? 0 : owner;
}

static __always_inline __u32 find_lock_owner(const struct awaited_query *query)
{
	const struct lock_wait *wait = lock_wait_entry(query->tid);
	if (!wait || wait->tid != query->tid)
		return 0;
	if (wait->file_holder)
		return query->is_on_file_lock && !(wait->file_holder & HOLDER_IS_PROCESS)
			       ? wait->file_holder
			       : 0;
	__u64 owner = query->is_on_kernel_lock ? owner_of(wait) & ~OWNER_FLAGS : 0;
	return owner ? id_in_namespace(owner, READ_AT(task_struct, owner, pid), 0) : 0;
}

/* The mapping, if these bytes are a struct vm_fault that lies in a mapped file of that memory. */
SUBPROGRAM __u64 fault_mapping(__u64 fault, __u64 memory)
{
	if (!settings.can_read_kernel)
		return 0;
	__u64 mapping = (__u64)READ_AT(vm_fault, fault, vma);
	__u64 address = READ_AT(vm_fault, fault, address);
	return is_kernel_address(mapping) && !(address & IN_PAGE) &&
			       (__u64)READ_AT(vm_area_struct, mapping, vm_mm) == memory &&
			       address >= READ_AT(vm_area_struct, mapping, vm_start) &&
			       address < READ_AT(vm_area_struct, mapping, vm_end) &&
			       READ_AT(vm_area_struct, mapping, vm_file)
		       ? mapping
		       : 0;
}

/* The kernel keeps a fault's address only on its stack, not far below the thread's registers. */
static __always_inline void find_fault(struct awaited_query *query, __u64 memory)
{
	for (__u64 word = 1; word <= FAULT_WORDS_SEARCHED; word++) {
		__u64 mapping = fault_mapping(query->registers_address - 8 * word, memory);
		if (mapping) {
			query->mapping_start = READ_AT(vm_area_struct, mapping, vm_start);
			query->mapping_end = READ_AT(vm_area_struct, mapping, vm_end);
			return;
		}
	}
}

static __always_inline __u64 socket_at(__u64 task, __u32 fd)
{
	const struct fdtable *table = READ_AT(task_struct, task, files, fdt);
	const struct file *file = NULL;
	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + fd);
	if ((BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFSOCK)
		return 0;
	return (__u64)READ_AT(socket, BPF_CORE_READ(file, private_data), sk);
}

SUBPROGRAM __u32 tcp_flags_of(__u64 address)
{
	if (!settings.can_read_kernel)
		return 0;
	if (SOCKET_READ(address, __sk_common.skc_state) == TCP_SYN_SENT)
		return SOCKET_IS_CONNECTING;
	const struct tcp_sock *tcp = (const void *)address;
	__u32 next = BPF_CORE_READ(tcp, snd_nxt), acknowledged = BPF_CORE_READ(tcp, snd_una);
	__u32 unsent = BPF_CORE_READ(tcp, write_seq) - next;
	__u32 nonagle = BPF_CORE_READ_BITFIELD_PROBED(tcp, nonagle); /* NOLINT */
	if (!unsent)
		return BPF_CORE_READ(tcp, inet_conn.icsk_ack.pending) & ICSK_ACK_TIMER
			       ? SOCKET_DELAYS_ACK
			       : 0;
	if (BPF_CORE_READ(tcp, inet_conn.icsk_retransmits))
		return 0;
	/* A peer that has no room delays its acknowledgement of the last segment or two. */
	__u32 segment = BPF_CORE_READ(tcp, mss_cache), in_flight = next - acknowledged;
	if (BPF_CORE_READ(tcp, snd_wnd) - in_flight < segment && in_flight <= 2 * segment)
		return SOCKET_WINDOW_IS_SHUT;
	if (unsent >= segment)
		return 0;
	if (nonagle & TCP_NAGLE_CORK)
		return SOCKET_IS_CORKED;
	return in_flight && !(nonagle & TCP_NAGLE_OFF) ? SOCKET_NAGLE_HOLDS : 0;
}

static __always_inline void describe_socket(__u64 address, struct socket_facts *facts)
{
	__u32 protocol = address ? SOCKET_READ(address, sk_protocol) : 0;
	__u32 family = SOCKET_READ(address, __sk_common.skc_family);
	if ((protocol != IPPROTO_TCP && protocol != IPPROTO_UDP) ||
	    (family != FAMILY_IPV4 && family != FAMILY_IPV6) ||
	    !SOCKET_READ(address, __sk_common.skc_dport))
		return;
	socket_describe(address, 0, &facts->peer);
	const struct sock *sk = (const void *)address;
	facts->own.family = family;
	facts->own.port = SOCKET_READ(address, __sk_common.skc_num);
	if (family == FAMILY_IPV6 && bpf_core_field_exists(sk->__sk_common.skc_v6_rcv_saddr))
		bpf_core_read(facts->own.address, sizeof(facts->own.address),
			      &sk->__sk_common.skc_v6_rcv_saddr);
	else
		facts->own.address[0] = SOCKET_READ(address, __sk_common.skc_rcv_saddr);
	if (protocol == IPPROTO_UDP) {
		facts->flags = SOCKET_IS_UDP;
		return;
	}
	facts->flags = tcp_flags_of(address) |
		       (SOCKET_READ(address, sk_max_ack_backlog) ? SOCKET_WAS_ACCEPTED : 0);
	facts->round_trip_us = READ_AT(tcp_sock, address, srtt_us) >> 3;
}

SEC("syscall")
int lb_find_awaited(struct awaited_query *query)
{
	__u64 task = query->task_address, memory = (__u64)READ_AT(task_struct, task, mm);
	if (id_in_namespace(task, READ_AT(task_struct, task, pid), 0) != query->tid)
		return 0;
	query->lock_owner = find_lock_owner(query);
	if (memory && bpf_core_field_exists(struct rw_semaphore, count))
		query->is_memory_locked =
			(READ_AT(mm_struct, memory, mmap_lock.count.counter) & RWSEM_IS_BUSY) != 0;
	if (memory && query->has_faulted)
		find_fault(query, memory);
	struct socket_facts socket = {0};
	if (query->fd >= 0)
		describe_socket(socket_at(task, query->fd), &socket);
	query->socket = socket;
	return 0;
}
