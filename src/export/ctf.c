/* CTF 1.8: a folder with `metadata`, a file for each CPU, and one for the events of no CPU. */
#include "fileio.h"
#include "item.h"

#include <inttypes.h>
#include <stdio.h>

#define PACKET_MAGIC 0xc1fc1fc1U
#define PACKET_FULL_BYTES 32768
/* LTTng counts priorities from the last real-time one. */
#define LTTNG_PRIO_BASE 100

enum stream_class { OF_A_CPU, OF_NO_CPU };

struct packet_head {
	uint32_t magic, stream_class;
	uint64_t first_ns, last_ns, content_bits, packet_bits, discarded;
	uint32_t cpu;
} __attribute__((packed));

struct channel {
	struct packet_head head;
	struct bytes packet;
};

struct ctf {
	struct export *export;
	VEC(struct channel) channels;
	struct idmap channel_by_cpu, id_by_shape;
	struct bytes classes; /* the metadata's last part */
	struct item item;
};

static void ctf_clear(struct ctf *ctf)
{
	vec_each(channel, &ctf->channels)
		bytes_clear(&channel->packet);
	vec_clear(&ctf->channels);
	idmap_clear(&ctf->channel_by_cpu);
	idmap_clear(&ctf->id_by_shape);
	bytes_clear(&ctf->classes);
}

/* It holds no file open, since there may be more CPUs than descriptors. */
static void append_to(struct ctf *ctf, const char *name, const struct bytes *bytes)
{
	AUTO_CLOSE int fd =
		openat(ctf->export->dir_fd, name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	int r = bytes->failed ? -ENOMEM
		: fd < 0      ? negative_errno()
			      : write_all(fd, bytes->data, bytes->size);
	if (r < 0)
		ctf->export->out->error = r;
}

static void finish_packet(struct ctf *ctf, struct channel *channel)
{
	if (!channel->packet.size)
		return;
	char name[32] = "programs";
	if (channel->head.stream_class == OF_A_CPU)
		snprintf(name, sizeof(name), "channel0_%u", channel->head.cpu);
	channel->head.content_bits = channel->head.packet_bits = 8ULL * channel->packet.size;
	memcpy(channel->packet.data, &channel->head, sizeof(channel->head));
	append_to(ctf, name, &channel->packet);
	channel->packet.size = 0;
}

static struct channel *channel_of(struct ctf *ctf, uint32_t cpu)
{
	struct packet_head head = {.magic = PACKET_MAGIC,
				   .stream_class = cpu == ID_UNKNOWN ? OF_NO_CPU : OF_A_CPU,
				   .cpu = cpu};
	uint32_t index =
		idmap_intern(&ctf->channel_by_cpu, cpu, &ctf->channels, (struct channel){head});
	ctf->classes.failed |= index == NO_INDEX;
	return vec_at(&ctf->channels, index);
}

static void print_quoted(struct bytes *to, const char *key, const char *text)
{
	char room[STATE_TEXT_MAX_BYTES];
	bytes_printf(to, "\t%s = \"", key);
	for (const char *at = text_as_utf8(text, room, sizeof(room)); *at; at++)
		bytes_printf(to,
			     (uint8_t)*at < ' '		 ? "\\%03o"
			     : *at == '"' || *at == '\\' ? "\\%c"
							 : "%c",
			     *at);
	bytes_printf(to, "\";\n");
}

static bool is_as_lttng(const struct item *item)
{
	return item_is_switch(item) || item_is_wakeup(item);
}

/* Frames have fields for their source only in recordings that know some. */
static bool has_sources(const struct item *item)
{
	return item_has_stack(item) && state_has_locations(item->event->state);
}

/* A leading _ is no part of a field's name, and keeps it from being a keyword. */
static void define_fields(struct ctf *ctf, const struct item *item)
{
	static const char *const types[] = {
		[VALUE_INT] = "int64_t",       [VALUE_UINT] = "uint64_t",
		[VALUE_ADDRESS] = "address_t", [VALUE_CODE] = "address_t",
		[VALUE_FLOAT] = "double_t",    [VALUE_TEXT] = "string"};
	AUTO_VALUE(bytes_clear) struct bytes names = {0};
	/* Not in a context of its own, where a sequence aborts babeltrace 2.0. */
	if (item_has_stack(item)) {
		identifier_append(&names, "stack_depth");
		identifier_append(&names, "stack");
		bytes_printf(
			&ctf->classes,
			"\t\tuint32_t _stack_depth;\n\t\tstruct { address_t _address; string _function; %s} _stack[_stack_depth];\n",
			has_sources(item)
				? "string _file; uint32_t _line; uint32_t _inlined; string _language; "
				: "");
	}
	for (const struct value *value = item->values; value < item->values + item->count;
	     value++) {
		char name[STATE_TEXT_MAX_BYTES];
		snprintf(name, sizeof(name), "%s", value->name);
		if (is_as_lttng(item) && strstr(name, "pid"))
			*strstr(name, "pid") = 't';
		size_t own = identifier_append(&names, name);
		snprintf(name, sizeof(name), "%s_length", value->name);
		size_t length = value->list ? identifier_append(&names, name) : 0;
		const char *all = (const char *)names.data;
		ctf->classes.failed |= names.failed;
		if (names.failed)
			return;
		if (value->list)
			bytes_printf(&ctf->classes, "\t\tuint32_t _%s;\n\t\t%s _%s[_%s];\n",
				     all + length, types[value->type], all + own, all + length);
		else
			bytes_printf(&ctf->classes, "\t\t%s _%s;\n", types[value->type], all + own);
	}
}

static uint32_t id_of(struct ctf *ctf, const struct item *item)
{
	uint64_t shape = has_sources(item) ? ~item->shape : item->shape;
	uint32_t id = idmap_get(&ctf->id_by_shape, shape);
	if (id != NO_INDEX)
		return id;
	id = (uint32_t)ctf->id_by_shape.count;
	ctf->classes.failed |= !idmap_put(&ctf->id_by_shape, shape, id);
	bytes_printf(&ctf->classes, "\nevent {\n");
	print_quoted(&ctf->classes, "name",
		     item->name + (is_as_lttng(item) ? strlen("sched:") : 0));
	bytes_printf(&ctf->classes, "\tid = %u;\n\tstream_id = %d;\n", id,
		     item->cpu == ID_UNKNOWN ? OF_NO_CPU : OF_A_CPU);
	bytes_printf(&ctf->classes, "\tfields := struct {\n");
	define_fields(ctf, item);
	bytes_printf(&ctf->classes, "\t};\n};\n");
	return id;
}

static void put_text(struct bytes *to, const char *text)
{
	char room[3 * STATE_TEXT_MAX_BYTES];
	text = text_as_utf8(text, room, sizeof(room));
	bytes_append(to, text, strlen(text) + 1);
}

static void put_stack(struct bytes *to, const struct event *event, bool with_sources)
{
	struct frame_walk walk = frame_walk_from(&event->stack, event->state,
						 stack_start(&event->stack, event->state));
	uint32_t depth = 0;
	size_t depth_offset = to->size;
	bytes_append(to, &depth, sizeof(depth));
	for (const struct frame *frame; (frame = frame_next(&walk)); depth++) {
		bytes_append(to, &frame->address, sizeof(frame->address));
		put_text(to, frame->function ?: "");
		if (!with_sources)
			continue;
		const struct location *location = frame->location ?: &(struct location){0};
		put_text(to, location->file ?: "");
		bytes_append(to, (uint32_t[]){location->line, frame_is_inlined(frame)},
			     2 * sizeof(uint32_t));
		put_text(to, location->language);
	}
	if (!to->failed)
		memcpy(to->data + depth_offset, &depth, sizeof(depth));
}

static void put_value(struct bytes *to, const struct value *value, bool as_lttng)
{
	if (value->type == VALUE_TEXT) {
		bytes_append(to, value->text, strlen(value->text) + 1);
		return;
	}
	uint32_t count = value->list ? (uint32_t)value_length(value) : 1;
	if (value->list)
		bytes_append(to, &count, sizeof(count));
	for (size_t i = 0; i < count; i++) {
		uint64_t bits = value->list ? value_at(value, i)
					    : value->bits - (as_lttng && strstr(value->name, "prio")
								     ? LTTNG_PRIO_BASE
								     : 0);
		bytes_append(to, &bits, sizeof(bits));
	}
}

static void add_item(void *context, const struct item *item)
{
	struct ctf *ctf = context;
	struct channel *channel = channel_of(ctf, item->cpu);
	if (!channel)
		return;
	const struct event *event = item->event;
	/* Readers see a loss as a rise of the count from one packet to the next. */
	if (event && event->type == EVENT_GAP && event->gap.is_lost) {
		finish_packet(ctf, channel);
		channel->head.discarded += event->gap.events;
	}
	struct bytes *to = &channel->packet;
	/* A damaged file's times may go back, which no reader takes. */
	channel->head.last_ns =
		LESSER(GREATER(item->time_ns, channel->head.last_ns), INT64_MAX / 2);
	if (!to->size) {
		channel->head.first_ns = channel->head.last_ns;
		bytes_append(to, &channel->head, sizeof(channel->head));
	}
	struct {
		uint64_t time_ns;
		uint32_t id, pid, tid;
	} __attribute__((packed)) head = {.time_ns = channel->head.last_ns,
					  .id = id_of(ctf, item),
					  .pid = item->pid,
					  .tid = item->tid};
	bytes_append(to, &head, sizeof(head));
	put_text(to, event && event->thread && event->thread->named ? event->thread->name : "");
	if (event && item_has_stack(item))
		put_stack(to, event, has_sources(item));
	for (size_t i = 0; i < item->count; i++)
		put_value(to, &item->values[i], is_as_lttng(item));
	ctf->classes.failed |= to->failed;
	if (to->size >= PACKET_FULL_BYTES)
		finish_packet(ctf, channel);
}

static const char prologue[] =
	"/* CTF 1.8 */\n\n"
	"typealias integer { size = 32; align = 8; signed = false; } := uint32_t;\n"
	"typealias integer { size = 32; align = 8; signed = true; } := int32_t;\n"
	"typealias integer { size = 64; align = 8; signed = false; } := uint64_t;\n"
	"typealias integer { size = 64; align = 8; signed = true; } := int64_t;\n"
	"typealias integer { size = 64; align = 8; signed = false; base = 16; } := address_t;\n"
	"typealias floating_point { exp_dig = 11; mant_dig = 53; align = 8; } := double_t;\n\n"
	"trace {\n\tmajor = 1;\n\tminor = 8;\n\tbyte_order = le;\n"
	"\tpacket.header := struct { uint32_t magic; uint32_t stream_id; };\n};\n\n"
	"env {\n\tdomain = \"kernel\";\n\tsysname = \"Linux\";\n\ttracer_name = \"lookback\";\n";

static void write_metadata(struct ctf *ctf)
{
	const struct summary *summary = reader_summary(ctf->export->reader);
	AUTO_VALUE(bytes_clear) struct bytes text = {0};
	bytes_printf(&text, "%s", prologue);
	if (summary->hostname)
		print_quoted(&text, "hostname", summary->hostname);
	if (summary->kernel)
		print_quoted(&text, "kernel_release", summary->kernel);
	uint64_t boot_ns =
		summary->end_wall_ns > summary->end_ns && summary->end_wall_ns < INT64_MAX / 2
			? summary->end_wall_ns - summary->end_ns
			: 0;
	bytes_printf(
		&text,
		"};\n\nclock {\n\tname = monotonic;\n\tfreq = 1000000000;\n\toffset_s = %llu;\n\toffset = %llu;\n\tabsolute = %s;\n};\n\n"
		"typealias integer { size = 64; align = 8; signed = false; map = clock.monotonic.value; } := stamp_t;\n",
		boot_ns / NS_PER_S, boot_ns % NS_PER_S, boot_ns ? "true" : "false");
	for (int id = OF_A_CPU; id <= OF_NO_CPU; id++)
		bytes_printf(
			&text,
			"\nstream {\n\tid = %d;\n"
			"\tpacket.context := struct {\n\t\tstamp_t timestamp_begin;\n\t\tstamp_t timestamp_end;\n"
			"\t\tuint64_t content_size;\n\t\tuint64_t packet_size;\n\t\tuint64_t events_discarded;\n\t\t%s;\n\t};\n"
			"\tevent.header := struct { stamp_t timestamp; uint32_t id; };\n"
			"\tevent.context := struct { int32_t _pid; int32_t _tid; string _procname; };\n};\n",
			id, id == OF_A_CPU ? "uint32_t cpu_id" : "int32_t _no_cpu");
	append_to(ctf, "metadata", &text);
	append_to(ctf, "metadata", &ctf->classes);
}

static int write_ctf(struct export *export, struct error *err)
{
	AUTO_VALUE(ctf_clear) struct ctf ctf = {.export = export};
	int r;
	for (const struct event *event; (r = export_next(export, &event, err)) > 0;) {
		item_of_event(&ctf.item, export->reader, event);
		add_item(&ctf, &ctf.item);
	}
	if (r < 0)
		return r;
	if (!items_describe(export, add_item, &ctf))
		return fail_memory(err);
	vec_each(channel, &ctf.channels)
		finish_packet(&ctf, channel);
	write_metadata(&ctf);
	return 0;
}

const struct exporter export_ctf = {
	.name = "ctf", .endings = ".ctf ", .is_folder = true, .write = write_ctf};
