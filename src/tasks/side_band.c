#include "side_band.h"

#include "bpf_symbols.h"
#include "cleanup.h"
#include "clocks.h"
#include "code_mapping.h"
#include "kernel_access.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

/* A path of PATH_MAX bytes, with room to spare. */
#define RECORD_MAX_BYTES 8192

struct task_report {
	uint32_t pid, parent_pid, tid, parent_tid;
};

struct mmap_report {
	uint32_t pid, tid;
	uint64_t start, bytes, offset;
	uint32_t major, minor;
	uint64_t inode, generation;
	uint32_t protection, flags;
};

int side_band_open(struct side_band *band, uint32_t cpu, size_t data_bytes, bool tasks_only)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.read_format = PERF_FORMAT_LOST,
		.task = 1,
		.comm = 1,
		.comm_exec = 1,
		.mmap = !tasks_only,
		.mmap2 = !tasks_only,
		.ksymbol = !tasks_only,
		.sample_id_all = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
		.watermark = 1,
		.wakeup_watermark = tasks_only ? 1 : (uint32_t)data_bytes / 4,
	};
	data_bytes = GREATER(data_bytes, (size_t)getpagesize());
	AUTO_CLOSE int fd = perf_open(&attr, -1, (int)cpu);
	if (fd < 0)
		return fd;
	void *mapping = mmap(NULL, data_bytes + (size_t)getpagesize(), PROT_READ | PROT_WRITE,
			     MAP_SHARED, fd, 0);
	if (mapping == MAP_FAILED)
		return negative_errno();
	*band = (struct side_band){.fd = take_fd(&fd),
				   .mapping = mapping,
				   .data_bytes = data_bytes,
				   .whole_until_ns = monotonic_ns()};
	return 0;
}

void side_band_close(struct side_band *band)
{
	if (band->mapping) {
		munmap(TAKE(band->mapping), band->data_bytes + (size_t)getpagesize());
		close_fd(&band->fd);
	}
}

static void translate_task(uint32_t type, struct cursor *body, uint64_t time_ns, struct bytes *out)
{
	struct task_report task;
	if (!cursor_copy(body, &task, sizeof(task)))
		return;
	struct state_record record = {.type = STATE_EXIT, .time_ns = time_ns, .exit = {task.tid}};
	if (type == PERF_RECORD_EXIT) {
		state_record_append(out, &record);
		return;
	}
	bool is_process = task.pid != task.parent_pid;
	record = (struct state_record){.type = STATE_THREAD,
				       .time_ns = time_ns,
				       .thread = {.pid = task.pid,
						  .tid = task.tid,
						  .parent_pid = is_process ? task.parent_pid : 0,
						  .parent_tid = task.parent_tid,
						  .flags = THREAD_NEW | THREAD_INHERITS}};
	state_record_append(out, &record);
	record = (struct state_record){
		.type = STATE_SPACE, .time_ns = time_ns, .space = {task.pid, task.parent_pid}};
	if (is_process)
		state_record_append(out, &record);
}

static void translate_name(uint16_t flags, struct cursor *body, uint64_t time_ns, struct bytes *out)
{
	uint32_t ids[2];
	const char *name = cursor_copy(body, ids, sizeof(ids)) ? cursor_string(body) : NULL;
	if (!name)
		return;
	state_record_append(out, &(struct state_record){.type = STATE_THREAD,
							.time_ns = time_ns,
							.thread = {.pid = ids[0], .tid = ids[1]},
							.text = {name}});
	if (flags & PERF_RECORD_MISC_COMM_EXEC)
		state_record_append(out, &(struct state_record){.type = STATE_SPACE,
								.time_ns = time_ns,
								.space = {ids[0], 0}});
}

static void translate_mapping(struct cursor *body, uint64_t time_ns, uint64_t secret,
			      struct bytes *out)
{
	struct mmap_report report;
	const char *path = cursor_copy(body, &report, sizeof(report)) ? cursor_string(body) : NULL;
	if (!path)
		return;
	struct code_mapping mapping = {.time_ns = time_ns,
				       .pid = report.pid,
				       .start = report.start,
				       .bytes = report.bytes,
				       .offset = report.offset,
				       .inode_generation = report.generation,
				       .path = path};
	/* These hold even if the flags promise a build-id, as they do when another tracer asks. */
	mapping.identity.device = makedev(report.major, report.minor);
	mapping.identity.inode = report.inode;
	struct state_record file, mapped;
	if (code_mapping_records(&mapping, secret, &file, &mapped))
		state_record_append(out, &file);
	state_record_append(out, &mapped);
}

static void translate_symbol(struct cursor *body, uint64_t time_ns, struct bytes *out)
{
	struct {
		uint64_t start;
		uint32_t bytes;
		uint16_t type, flags;
	} report;
	const char *name = cursor_copy(body, &report, sizeof(report)) ? cursor_string(body) : NULL;
	if (name && report.type == PERF_RECORD_KSYMBOL_TYPE_BPF)
		bpf_symbol_append(out, time_ns, report.start, report.bytes,
				  report.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER ? "" : name);
}

/* Returns the record's time, which sample_id_all puts last. */
static uint64_t translate(const struct perf_event_header *header, const uint8_t *record,
			  uint64_t secret, struct bytes *out)
{
	uint64_t time_ns;
	memcpy(&time_ns, record + header->size - sizeof(time_ns), sizeof(time_ns));
	struct cursor body = cursor_over(record + sizeof(*header), header->size - sizeof(*header));
	/* All but a symbol's begin with a pid, which is 0 for a process outside our pid namespace.
	 */
	uint32_t pid = 0;
	cursor_copy(&(struct cursor){body.data, body.size}, &pid, sizeof(pid));
	if (!pid && header->type != PERF_RECORD_KSYMBOL)
		return time_ns;
	if (header->type == PERF_RECORD_FORK || header->type == PERF_RECORD_EXIT)
		translate_task(header->type, &body, time_ns, out);
	else if (header->type == PERF_RECORD_COMM)
		translate_name(header->misc, &body, time_ns, out);
	else if (header->type == PERF_RECORD_MMAP2)
		translate_mapping(&body, time_ns, secret, out);
	else if (header->type == PERF_RECORD_KSYMBOL)
		translate_symbol(&body, time_ns, out);
	return time_ns;
}

static void copy_out(const struct side_band *band, uint64_t position, void *to, size_t size)
{
	const uint8_t *data = (const uint8_t *)band->mapping + getpagesize();
	size_t at = position & (band->data_bytes - 1), first = LESSER(size, band->data_bytes - at);
	memcpy(mempcpy(to, data + at, first), data, size - first);
}

/* The kernel's own record of a loss comes only with the next report, which may be late. */
static uint64_t newly_lost(struct side_band *band)
{
	uint64_t values[2];
	if (read(band->fd, values, sizeof(values)) != sizeof(values))
		return 1;
	uint64_t before = band->lost;
	band->lost = values[1];
	return band->lost - before;
}

void side_band_drain(struct side_band *band, uint64_t secret, struct bytes *records)
{
	struct perf_event_mmap_page *shared = band->mapping;
	if (!shared)
		return;
	/* These two and the store below pair with the kernel's perf_output_begin() and _end(). */
	const uint64_t tail = shared->data_tail;
	const uint64_t head = __atomic_load_n(&shared->data_head, __ATOMIC_ACQUIRE);
	const uint64_t nearly_full_bytes = band->data_bytes - RECORD_MAX_BYTES;
	if (head == tail)
		return;
	uint8_t record[RECORD_MAX_BYTES];
	struct perf_event_header header;
	for (uint64_t at = tail; at < head; at += header.size) {
		copy_out(band, at, &header, sizeof(header));
		if (header.size < sizeof(header) + sizeof(uint64_t) || header.size > sizeof(record))
			break;
		copy_out(band, at, record, header.size);
		uint64_t time_ns = translate(&header, record, secret, records);
		if (at - tail < nearly_full_bytes)
			band->whole_until_ns = time_ns;
	}
	__atomic_store_n(&shared->data_tail, head, __ATOMIC_SEQ_CST);
	/* Asking costs an interrupt of that CPU, so we ask only if the buffer was nearly full. */
	if (__atomic_load_n(&shared->data_head, __ATOMIC_ACQUIRE) - tail < nearly_full_bytes)
		return;
	uint64_t lost = newly_lost(band);
	if (lost)
		state_record_append(records, &(struct state_record){.type = STATE_GAP,
								    .time_ns = band->whole_until_ns,
								    .gap = {monotonic_ns(), lost}});
}
