#include "proc_task.h"

#include "formatted.h"
#include "units.h"

#include <ctype.h>
#include <sys/uio.h>

#define PF_EXITING 0x4
#define PF_WQ_WORKER 0x20
/* Counted from the state, the first field after the name. */
#define PARENT_FIELD 1
#define FLAGS_FIELD 6
#define START_TIME_FIELD 19
#define STACK_END_FIELD 25

static unsigned long stat_field(const char *fields, int index)
{
	for (; fields && index; index--)
		fields = strchr(fields + 1, ' ');
	return fields ? strtoul(fields, NULL, 10) : 0;
}

bool proc_task_read(uint32_t pid, uint32_t tid, struct proc_task *ret)
{
	char text[512];
	if (read_text(AT_FDCWD, formatted("/proc/%u/task/%u/stat", pid, tid).text, text,
		      sizeof(text)) < 0)
		return false;
	/* The name may hold any byte, brackets too. */
	char *name = strchr(text, '('), *end = strrchr(text, ')');
	if (!name || end < name || !end[1])
		return false;
	*end = '\0';
	name++;
	unsigned long flags = stat_field(end + 1, FLAGS_FIELD);
	/* /proc shows "kworker/0:1" with its latest work queue after a + or a -. */
	if ((flags & PF_WQ_WORKER) && strncmp(name, "kworker/", 8) == 0 &&
	    (name[8] == 'u' || isdigit((unsigned char)name[8])))
		name[strcspn(name, "+-")] = '\0';
	*ret = (struct proc_task){
		.parent_pid = (uint32_t)stat_field(end + 1, PARENT_FIELD),
		.is_exiting = flags & PF_EXITING,
	};
	memcpy(ret->name, name, strnlen(name, sizeof(ret->name) - 1));
	return true;
}

static uint64_t read_stat_field(uint32_t tid, int index)
{
	char text[1024] = "";
	read_text(AT_FDCWD, formatted("/proc/%u/task/%u/stat", tid, tid).text, text, sizeof(text));
	const char *end = strrchr(text, ')');
	return end && end[1] ? stat_field(end + 1, index) : 0;
}

uint64_t proc_task_start_ns(uint32_t tid)
{
	return read_stat_field(tid, START_TIME_FIELD) * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
}

uint64_t proc_task_stack_end(uint32_t tid)
{
	return read_stat_field(tid, STACK_END_FIELD);
}

bool proc_task_is_alive(uint32_t tid)
{
	struct proc_task task;
	return proc_task_read(tid, tid, &task) && !task.is_exiting;
}

/* The last number on a line of the task's status; 0 if there is none. */
static uint32_t status_number(uint32_t tid, const char *key)
{
	AUTO_VALUE(bytes_clear) struct bytes status = {0};
	char *at = read_file(AT_FDCWD, formatted("/proc/%u/status", tid).text, 1 << 20, &status) < 0
			   ? NULL
			   : strstr((char *)status.data, key);
	uint32_t number = 0;
	for (at = at ? at + strlen(key) : NULL; at && *at == '\t';)
		number = (uint32_t)strtoul(at + 1, &at, 10);
	return number;
}

DIR *proc_task_threads(uint32_t pid)
{
	return list_folder(AT_FDCWD, formatted("/proc/%u/task", pid).text);
}

uint32_t proc_task_process(uint32_t tid)
{
	return status_number(tid, "\nTgid:");
}

uint32_t proc_task_file_user(uint32_t tid)
{
	return status_number(tid, "\nUid:");
}

uint32_t proc_task_inner_tid(uint32_t tid)
{
	return status_number(tid, "\nNSpid:");
}

uint32_t proc_task_outer_tid(uint32_t pid, uint32_t inner_tid)
{
	if (proc_task_inner_tid(pid) == pid)
		return proc_task_process(inner_tid) == pid ? inner_tid : 0;
	AUTO(closedir) DIR *threads = proc_task_threads(pid);
	uint32_t tid = 0;
	while (threads && (tid = next_numbered(threads)) && proc_task_inner_tid(tid) != inner_tid)
		continue;
	return tid;
}

int proc_task_read_memory(uint32_t tid, uint64_t address, void *to, size_t size)
{
	ssize_t got = process_vm_readv((pid_t)tid, &(struct iovec){to, size}, 1,
				       &(struct iovec){(void *)address, size}, 1, 0);
	return got < 0 ? negative_errno() : (size_t)got < size ? -EFAULT : 0;
}
