#include "kernel_access.h"

#include "capabilities.h"
#include "descriptors.h"
#include "fileio.h"
#include "namespaces.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

int kernel_access_check(struct error *err)
{
	/* LOOKBACK_DEBUG leaves libbpf its own printer, and so shows the verifier's log. */
	if (!getenv("LOOKBACK_DEBUG"))
		libbpf_set_print(NULL);
	if (!capabilities_include(CAN(SYS_ADMIN)) && !capabilities_include(CAN(BPF) | CAN(PERFMON)))
		return fail(
			err, -EPERM,
			"lookback is not root; run it with sudo, or with CAP_BPF and CAP_PERFMON");
	return namespaces_check(err);
}

int bpf_failure(int code, const char *what, struct error *err)
{
	if (is_descriptor_shortage(code))
		return fail_code(err, code, "cannot set up %s", what);
	char lockdown[128] = "";
	read_text(AT_FDCWD, "/sys/kernel/security/lockdown", lockdown, sizeof(lockdown));
	if (code == -ENOMEM || code == -E2BIG)
		return fail(err, code, "the kernel has no room for %s; lower --memory", what);
	if (strstr(lockdown, "[confidentiality]"))
		return fail(err, code,
			    "kernel lockdown forbids %s; boot with lockdown=integrity instead",
			    what);
	return fail(err, code, "the kernel refused %s (%s); LOOKBACK_DEBUG=1 shows why", what,
		    strerror(-code));
}

int perf_open(struct perf_event_attr *attr, pid_t pid, int cpu)
{
	attr->size = sizeof(*attr);
	long fd = syscall(SYS_perf_event_open, attr, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? negative_errno() : (int)fd;
}

bool perf_is_allowed(void)
{
	struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY};
	AUTO_CLOSE int fd = perf_open(&attr, 0, -1);
	return fd >= 0;
}

struct perf_event_attr perf_timer(uint64_t period_ns, bool while_idle)
{
	return (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_CPU_CLOCK,
					.sample_period = period_ns,
					.exclude_idle = !while_idle};
}

int perf_run_on_event(const struct bpf_program *program, struct perf_event_attr attr, pid_t pid,
		      int cpu, uint64_t cookie)
{
	attr.disabled = 1;
	AUTO_CLOSE int fd = perf_open(&attr, pid, cpu);
	if (fd < 0)
		return fd;
	/* The link keeps the event alive. */
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
	AUTO_CLOSE int link =
		bpf_link_create(bpf_program__fd(program), fd, BPF_PERF_EVENT, &options);
	if (link >= 0 && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
		return negative_errno();
	return take_fd(&link);
}

void bpf_hash_empty(const struct bpf_map *map)
{
	uint64_t key[4];
	for (uint32_t left = bpf_map__max_entries(map);
	     left && bpf_map_get_next_key(bpf_map__fd(map), NULL, key) == 0; left--)
		bpf_map_delete_elem(bpf_map__fd(map), key);
}

/* Takes over `fd`. */
static int map_array(int fd, size_t bytes, struct shared_array *ret)
{
	AUTO_CLOSE int owned = fd;
	int flags = fd < 0 ? MAP_SHARED | MAP_ANONYMOUS : MAP_SHARED;
	void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, fd, 0);
	if (data == MAP_FAILED)
		return negative_errno();
	*ret = (struct shared_array){.fd = take_fd(&owned), .data = data, .bytes = bytes};
	return 0;
}

int shared_array_new(const char *name, size_t item_bytes, size_t count, uint32_t flags,
		     struct shared_array *ret)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | flags);
	int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(uint32_t), (uint32_t)item_bytes,
				(uint32_t)count, &options);
	return fd < 0 ? fd : map_array(fd, item_bytes * count, ret);
}

int shared_array_map(const struct bpf_map *map, struct shared_array *ret)
{
	int fd = fcntl(bpf_map__fd(map), F_DUPFD_CLOEXEC, 3);
	return shared_array_adopt(fd < 0 ? negative_errno() : fd, ret);
}

int shared_array_adopt(int fd, struct shared_array *ret)
{
	AUTO_CLOSE int owned = fd;
	struct bpf_map_info info = {0};
	if (fd < 0)
		return fd;
	int r = bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){sizeof(info)});
	if (r < 0 || info.type != BPF_MAP_TYPE_ARRAY || !(info.map_flags & BPF_F_MMAPABLE))
		return -EINVAL;
	return map_array(take_fd(&owned), (size_t)info.value_size * info.max_entries, ret);
}

int shared_array_plain(size_t bytes, struct shared_array *ret)
{
	return map_array(-1, bytes, ret);
}

void shared_array_free(struct shared_array *array)
{
	if (array->data) {
		munmap(TAKE(array->data), array->bytes);
		close_fd(&array->fd);
	}
}
