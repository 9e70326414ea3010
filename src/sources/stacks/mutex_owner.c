#include "mutex_owner.h"

#include "proc_task.h"

#include <linux/futex.h>
#include <sys/syscall.h>

/* The start of glibc's pthread_mutex_t, which is ABI. */
struct mutex {
	uint32_t word, count, owner, users, kind;
};

#define MUTEX_CONTENDED 2
#define MUTEX_ROBUST 0x10
#define MUTEX_INHERITS_PRIORITY 0x20
#define MUTEX_SHARED 0x80
/* The type, those flags, and the two for lock elision. */
#define MUTEX_KIND_BITS 0x3b3U

/* Any futex could be here, such as a condition variable's, so every field must make sense. */
static bool is_held_mutex(const struct mutex *mutex)
{
	if (!mutex->owner || mutex->owner >= TID_LIMIT || !mutex->users ||
	    mutex->users >= TID_LIMIT || (mutex->kind & ~MUTEX_KIND_BITS))
		return false;
	if (mutex->kind & (MUTEX_ROBUST | MUTEX_INHERITS_PRIORITY))
		return (mutex->word & FUTEX_TID_MASK) == mutex->owner;
	return mutex->word == MUTEX_CONTENDED;
}

uint32_t mutex_owner(const struct thread_look *look)
{
	const unsigned long long *registers = look->registers.values;
	const struct occurrence *who = &look->report.who.what;
	int command = (int)registers[REGISTER_SECOND_ARGUMENT] & FUTEX_CMD_MASK;
	if (!registers_are_native(&look->registers) ||
	    registers[REGISTER_SYSTEM_CALL] != SYS_futex ||
	    (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET && command != FUTEX_LOCK_PI &&
	     command != FUTEX_LOCK_PI2))
		return 0;
	struct mutex mutex;
	if (proc_task_read_memory(who->tid, registers[REGISTER_FIRST_ARGUMENT], &mutex,
				  sizeof(mutex)) < 0 ||
	    !is_held_mutex(&mutex))
		return 0;
	if (look->report.in_pid_namespace)
		return proc_task_outer_tid(who->pid, mutex.owner);
	uint32_t process = proc_task_process(mutex.owner);
	return process == who->pid || (process && (mutex.kind & MUTEX_SHARED)) ? mutex.owner : 0;
}
