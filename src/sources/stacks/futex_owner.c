#include "futex_owner.h"

#include "proc_task.h"

#include <linux/futex.h>

/* The starts of glibc's pthread_mutex_t and pthread_rwlock_t, which are ABI. */
struct mutex {
	uint32_t word, count, owner, users, kind;
};

struct rwlock {
	uint32_t readers, writers, phase_word, writers_word, unused[2], writer, is_shared;
};

#define MUTEX_CONTENDED 2
#define MUTEX_ROBUST 0x10
#define MUTEX_SHARED 0x80
/* The type, those flags, the one for inheriting priority, and the two for lock elision. */
#define MUTEX_KIND_BITS 0x3b3U
#define RWLOCK_IS_WRITTEN 3 /* in `readers` */
#define RWLOCK_CONTENDED 3  /* in either word */

/* As the program knows it; 0 if there is none. */
struct owner {
	uint32_t tid;
	bool may_be_foreign;
};

/* Any futex could be here, such as a condition variable's, so every field must make sense. */
static struct owner mutex_owner(uint32_t tid, uint64_t address)
{
	struct mutex mutex;
	if (proc_task_read_memory(tid, address, &mutex, sizeof(mutex)) < 0 || !mutex.users ||
	    mutex.users >= TID_LIMIT || (mutex.kind & ~MUTEX_KIND_BITS))
		return (struct owner){0};
	bool is_held = mutex.kind & MUTEX_ROBUST ? (mutex.word & FUTEX_TID_MASK) == mutex.owner
						 : mutex.word == MUTEX_CONTENDED;
	return (struct owner){is_held ? mutex.owner : 0, mutex.kind & MUTEX_SHARED};
}

/* Readers wait on one of its words and writers on the next. Only a writer leaves its id. */
static struct owner rwlock_owner(uint32_t tid, uint64_t address)
{
	struct rwlock lock;
	uint64_t start = (address & ~7ULL) - offsetof(struct rwlock, phase_word);
	if (proc_task_read_memory(tid, start, &lock, sizeof(lock)) < 0 ||
	    (lock.readers & RWLOCK_IS_WRITTEN) != RWLOCK_IS_WRITTEN ||
	    (address % 8 ? lock.writers_word : lock.phase_word) != RWLOCK_CONTENDED ||
	    lock.unused[0] || lock.unused[1] || lock.is_shared > 1)
		return (struct owner){0};
	return (struct owner){lock.writer, lock.is_shared};
}

/* The kernel requires such a futex to hold its owner's id, whatever library it is of. */
static struct owner inheriting_owner(uint32_t tid, uint64_t address)
{
	uint32_t word;
	return proc_task_read_memory(tid, address, &word, sizeof(word)) < 0
		       ? (struct owner){0}
		       : (struct owner){word & FUTEX_TID_MASK, true};
}

static uint32_t host_tid(const struct thread_look *look, struct owner owner)
{
	uint32_t pid = look->report.who.what.pid;
	if (!owner.tid || owner.tid >= TID_LIMIT)
		return 0;
	if (look->report.in_pid_namespace)
		return proc_task_outer_tid(pid, owner.tid);
	uint32_t process = proc_task_process(owner.tid);
	return process == pid || (process && owner.may_be_foreign) ? owner.tid : 0;
}

uint32_t futex_owner_on_host(const struct thread_look *look, uint32_t inner_tid)
{
	return host_tid(look, (struct owner){.tid = inner_tid});
}

uint32_t futex_owner(const struct thread_look *look, uint16_t *stack_flags)
{
	const unsigned long long *registers = look->registers.values;
	uint64_t address = registers[REGISTER_FIRST_ARGUMENT];
	uint32_t tid = look->report.who.what.tid;
	int command = (int)registers[REGISTER_SECOND_ARGUMENT] & FUTEX_CMD_MASK;
	if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2)
		return host_tid(look, inheriting_owner(tid, address));
	if (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET)
		return 0;
	if ((uint32_t)registers[REGISTER_THIRD_ARGUMENT] != RWLOCK_CONTENDED)
		return host_tid(look, mutex_owner(tid, address));
	uint32_t writer = host_tid(look, rwlock_owner(tid, address));
	*stack_flags |= writer ? STACK_ON_RWLOCK : 0;
	return writer;
}
