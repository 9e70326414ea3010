#include "stack_names.h"

#include "clocks.h"
#include "fileio.h"
#include "snapshot_layout.h"
#include "symbol_cache.h"

#include <poll.h>
#include <sys/mman.h>

#define LOOKUP_MAX_NS (10 * NS_PER_S)
/* Leaves room in a snapshot for the state, and for pages that are not full. */
#define SYMBOLS_MAX_BYTES (TABLE_MAX_BYTES / 8)

static bool collect_stack(struct stack_names *names, const struct state *state,
			  const struct event *event)
{
	const struct sample_body *body = &event->sample.body;
	struct frame frame;
	for (size_t i = 0; event_frame(event, state, i, &frame); i++) {
		if (!frame.place.mapped && i > body->kernel_frames) {
			size_t left = (size_t)body->kernel_frames + body->user_frames - i;
			memset((uint8_t *)event->sample.frames + i * sizeof(uint64_t), 0,
			       left * sizeof(uint64_t));
			break;
		}
		if (!wanted_add(&names->wanted, &frame, body->pid, event->time_ns))
			return false;
	}
	return !body->user_frames || idmap_put(&names->pids, body->pid, 0);
}

int stack_names_collect(struct stack_names *names, const struct state *state, struct page *pages,
			size_t count)
{
	for (size_t i = 0; i < count && pages[i].header.stream == STREAM_SAMPLES; i++) {
		struct record_walk walk = page_records(&pages[i]);
		struct event event;
		for (struct record record; record_next(&walk, &record) > 0;)
			if (event_decode(&pages[i], &record, &event) &&
			    event.type == EVENT_SAMPLE && !collect_stack(names, state, &event))
				return -ENOMEM;
	}
	return 0;
}

struct output_file {
	int fd;
	size_t size;
};

/* Written one by one, so that all before a file that hangs is kept. */
static void write_record(void *context, const struct state_record *record)
{
	struct output_file *file = context;
	AUTO_VALUE(bytes_clear) struct bytes encoded = {0};
	state_record_append(&encoded, record);
	file->size += encoded.size;
	if (file->size <= SYMBOLS_MAX_BYTES)
		write_all(file->fd, encoded.data, encoded.size);
}

static int look_up(void *context, int fd)
{
	(void)fd;
	struct stack_names *names = context;
	struct symbol_sources sources = names->view->symbols;
	sources.kernel_table = symbol_cache_map(names->view->kernel_table_fd);
	struct output_file file = {names->output_fd, 0};
	symbolize(&names->wanted, names->state, &sources, write_record, &file);
	return file.size > SYMBOLS_MAX_BYTES ? -EFBIG : 0;
}

void stack_names_start(struct stack_names *names, const struct capture_view *view,
		       const struct state *state)
{
	if (!names->wanted.addresses.count)
		return;
	names->view = view;
	names->state = state;
	names->deadline_ns = monotonic_ns() + LOOKUP_MAX_NS;
	names->output_fd = memfd_create("lookback-symbols", MFD_CLOEXEC);
	int keep[VIEW_FDS_MAX + 1] = {names->output_fd};
	struct worker_job job = {"lookback-names",
				 look_up,
				 names,
				 keep,
				 1 + capture_view_fds(view, keep + 1),
				 false};
	if (names->output_fd >= 0)
		worker_start(&job, &names->worker, NULL);
}

/* Returns NULL, or why the look-up did not finish. */
static const char *await(struct stack_names *names)
{
	if (!names->worker.pid)
		return "the symbol look-up could not start";
	if (poll(&(struct pollfd){names->worker.fd, POLLIN, 0}, 1, ms_until(names->deadline_ns)) >
	    0)
		return worker_finish(&names->worker, NULL) < 0 ? "the symbol look-up failed" : NULL;
	worker_abandon(&names->worker);
	return "the symbol look-up took too long";
}

void stack_names_finish(struct stack_names *names, struct bytes *records)
{
	if (!names->view)
		return;
	const char *problem = await(names);
	AUTO_VALUE(bytes_clear) struct bytes found = {0};
	read_file(AT_FDCWD, fd_path(names->output_fd).text, SYMBOLS_MAX_BYTES, &found);
	AUTO_VALUE(idmap_clear) struct idmap answered = {0};
	struct cursor cursor = cursor_over(found.data, found.size);
	for (struct state_record record; state_record_next(&cursor, &record) > 0;) {
		if (record.type != STATE_SYMBOL && record.type != STATE_NO_SYMBOLS)
			continue;
		state_record_append(records, &record);
		(void)idmap_put(&answered, record.symbol.file_id, 0);
	}
	vec_each(address, &names->wanted.addresses) {
		uint64_t id = address->file->identity.id;
		if (problem && idmap_get(&answered, id) == NO_INDEX && idmap_put(&answered, id, 0))
			state_record_append(records, &(struct state_record){STATE_NO_SYMBOLS,
									    .no_symbols = {id},
									    .text = {problem}});
	}
}

void stack_names_clear(struct stack_names *names)
{
	worker_abandon(&names->worker);
	if (names->view)
		close_fd(&names->output_fd);
	wanted_clear(&names->wanted);
	idmap_clear(&names->pids);
}
