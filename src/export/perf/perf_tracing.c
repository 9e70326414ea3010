#include "perf_tracing.h"

#include <stdio.h>

/* perf's whole record has a size of 16 bits. */
#define RAW_MAX_BYTES 32768

struct common_fields {
	uint16_t type;
	uint8_t flags, preempt_count;
	uint32_t tid;
};

enum storage { AS_NUMBER, AS_TASK_NAME, AS_STRING };

/* perf reads the scheduler's task names as the kernel has them, and knows no floats or lists. */
static enum storage storage_of(const struct item *item, const struct value *value)
{
	if (value->type == VALUE_TEXT && (item_is_switch(item) || item_is_wakeup(item)) &&
	    strstr(value->name, "comm"))
		return AS_TASK_NAME;
	return value->text || value->list ? AS_STRING : AS_NUMBER;
}

static size_t bytes_of(enum storage storage)
{
	return storage == AS_NUMBER	 ? sizeof(uint64_t)
	       : storage == AS_TASK_NAME ? TASK_NAME_BYTES
					 : sizeof(uint32_t);
}

static void append_sized(struct bytes *to, const void *text, uint64_t size)
{
	bytes_append(to, &size, sizeof(size));
	bytes_append(to, text, size);
}

struct format {
	struct bytes fields, shown, arguments;
};

static void format_clear(struct format *format)
{
	bytes_clear(&format->fields);
	bytes_clear(&format->shown);
	bytes_clear(&format->arguments);
}

static void define_field(struct format *format, const struct item *item, const struct value *value,
			 const char *name, size_t offset)
{
	static const char *const conversions[] = {
		[VALUE_FLOAT] = "%s",  [VALUE_TEXT] = "%s",	   [VALUE_INT] = "%lld",
		[VALUE_UINT] = "%llu", [VALUE_ADDRESS] = "0x%llx", [VALUE_CODE] = "%pS"};
	enum storage storage = storage_of(item, value);
	bool is_state = item_is_switch(item) && strcmp(name, "prev_state") == 0;
	bytes_printf(&format->fields, "\tfield:%s %s%s;\toffset:%zu;\tsize:%zu;\tsigned:%d;\n",
		     storage == AS_STRING	? "__data_loc char[]"
		     : storage == AS_TASK_NAME	? "char"
		     : value->type == VALUE_INT ? "long"
						: "unsigned long",
		     name, storage == AS_TASK_NAME ? "[16]" : "", offset, bytes_of(storage),
		     value->type == VALUE_INT);
	bytes_printf(&format->shown, "%s%s=%s", format->shown.size ? " " : "", name,
		     is_state		    ? "%s%s"
		     : storage == AS_NUMBER ? conversions[value->type]
					    : "%s");
	if (is_state)
		bytes_printf(
			&format->arguments, "%s",
			", (REC->prev_state & 255) ? __print_flags(REC->prev_state & 255, \"|\", { 1, \"S\" }, { 2, \"D\" }, { 4, \"T\" }, { 8, \"t\" }, "
			"{ 16, \"X\" }, { 32, \"Z\" }, { 64, \"P\" }, { 128, \"I\" }) : \"R\", REC->prev_state & 256 ? \"+\" : \"\"");
	else
		bytes_printf(&format->arguments,
			     storage == AS_STRING ? ", __get_str(%s)" : ", REC->%s", name);
}

void perf_tracing_define(struct perf_tracing *tracing, const struct item *item, uint32_t id)
{
	AUTO_VALUE(format_clear) struct format format = {0};
	AUTO_VALUE(bytes_clear) struct bytes names = {0};
	AUTO_VALUE(bytes_clear) struct bytes event = {0};
	const char *colon = strchr(item->name, ':');
	char system[64];
	snprintf(system, sizeof(system), "%.*s", colon ? (int)(colon - item->name) : 0, item->name);
	identifier_append(&event, colon ? colon + 1 : item->name);
	bytes_printf(&format.fields, "name: %s\nID: %u\nformat:\n",
		     event.failed ? "" : (char *)event.data, id);
	static const char *const common[][2] = {{"unsigned short", "common_type"},
						{"unsigned char", "common_flags"},
						{"unsigned char", "common_preempt_count"},
						{"int", "common_pid"}};
	static const size_t offsets[] = {0, 2, 3, 4, sizeof(struct common_fields)};
	for (size_t i = 0; i < ARRAY_SIZE(common); i++) {
		identifier_append(&names, common[i][1]);
		bytes_printf(&format.fields, "\tfield:%s %s;\toffset:%zu;\tsize:%zu;\tsigned:%d;\n",
			     common[i][0], common[i][1], offsets[i], offsets[i + 1] - offsets[i],
			     *common[i][0] == 'i');
	}
	bytes_printf(&format.fields, "\n");
	bytes_printf(&format.shown, "%s", "");
	bytes_printf(&format.arguments, "%s", "");
	size_t offset = sizeof(struct common_fields);
	for (const struct value *value = item->values; value < item->values + item->count;
	     value++) {
		size_t name = identifier_append(&names, value->name);
		define_field(&format, item, value, names.failed ? "" : (char *)names.data + name,
			     offset);
		offset += bytes_of(storage_of(item, value));
	}
	tracing->systems.failed |=
		names.failed || event.failed || format.shown.failed || format.arguments.failed;
	if (tracing->systems.failed)
		return;
	bytes_printf(&format.fields, "\nprint fmt: \"%s\"%s\n", (char *)format.shown.data,
		     (char *)format.arguments.data);
	event.size = 0;
	identifier_append(&event, system);
	bytes_append(&tracing->systems, event.data, event.size);
	bytes_append(&tracing->systems, &(uint32_t){1}, sizeof(uint32_t));
	append_sized(&tracing->systems, format.fields.data, format.fields.size);
	tracing->systems.failed |= format.fields.failed;
	tracing->count++;
}

static void encode_string(const struct value *value, size_t start, size_t offset, struct bytes *to)
{
	size_t at = to->size;
	if (value->list)
		value_list_text(value, to);
	else
		bytes_append(to, value->text, strlen(value->text));
	to->size = LESSER(to->size, GREATER(at, start + RAW_MAX_BYTES));
	if (bytes_extend(to, 1))
		memcpy(to->data + offset,
		       (uint16_t[]){(uint16_t)(at - start), (uint16_t)(to->size - at)},
		       sizeof(uint32_t));
}

void perf_tracing_encode(const struct item *item, uint32_t id, struct bytes *to)
{
	enum storage storages[VALUES_MAX];
	size_t start = to->size, size = sizeof(struct common_fields);
	for (size_t i = 0; i < item->count; i++)
		size += bytes_of(storages[i] = storage_of(item, &item->values[i]));
	if (!bytes_extend(to, size))
		return;
	bool is_traced = item->event && item->event->type == EVENT_TRACE;
	struct common_fields common = {.type = (uint16_t)id,
				       .flags = is_traced ? item->event->trace.flags : 0,
				       .tid = item->tid};
	memcpy(to->data + start, &common, sizeof(common));
	size_t offset = start + sizeof(common);
	for (size_t i = 0; i < item->count; offset += bytes_of(storages[i++])) {
		const struct value *value = &item->values[i];
		if (storages[i] == AS_NUMBER)
			memcpy(to->data + offset, &value->bits, sizeof(value->bits));
		else if (storages[i] == AS_TASK_NAME)
			memcpy(to->data + offset, value->text,
			       strnlen(value->text, TASK_NAME_BYTES - 1));
		else
			encode_string(value, start, offset, to);
	}
	bytes_extend(to, -(to->size - start + sizeof(uint32_t)) % sizeof(uint64_t));
}

void perf_tracing_finish(const struct perf_tracing *tracing, struct bytes *to)
{
	/* Its version, then little-endian, and longs of 8 bytes. */
	static const char start[] = "\027\010\104tracing0.6\0\0\010";
	static const char page[] = "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
				   "\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n"
				   "\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
				   "\tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;\n";
	bytes_append(to, start, sizeof(start) - 1);
	bytes_append(to, &(uint32_t){PAGE_BYTES}, sizeof(uint32_t));
	bytes_append(to, "header_page", sizeof("header_page"));
	append_sized(to, page, strlen(page));
	bytes_append(to, "header_event", sizeof("header_event"));
	append_sized(to, NULL, 0);
	uint32_t counts[] = {0, tracing->count}; /* of ftrace's own events, and of systems */
	bytes_append(to, counts, sizeof(counts));
	bytes_append(to, tracing->systems.data, tracing->systems.size);
	/* No symbols, no formats of printk, and no names of tasks. */
	bytes_extend(to, 2 * sizeof(uint32_t) + sizeof(uint64_t));
	to->failed |= tracing->systems.failed;
}
