#include "event_format.h"

#include "cleanup.h"
#include "formatted.h"
#include "probe_events.h"
#include "state_record.h"
#include "tracefs.h"

#include <ctype.h>
#include <event-parse.h>
#include <event-utils.h>
#include <stdio.h>

#define CONSTANT_STRINGS_ID 1

DEFINE_AUTO(struct tep_handle *, tep_free)

/* How an event's own text shows a field says more of it than its C type does. */
struct usage {
	char conversion, extension; /* of printf; 0 if it is not printed by itself */
	const struct tep_print_flag_sym *labels;
	bool labels_are_flags, is_dumped;
};

static bool is_field(const struct tep_print_arg *arg, const struct tep_format_field *field)
{
	while (arg && arg->type == TEP_PRINT_TYPE)
		arg = arg->typecast.item;
	const char *name = !arg				   ? NULL
			   : arg->type == TEP_PRINT_FIELD  ? arg->field.name
			   : arg->type == TEP_PRINT_STRING ? arg->string.string
							   : NULL;
	if (arg && arg->type == TEP_PRINT_DYNAMIC_ARRAY)
		return arg->dynarray.field == field;
	return name && strcmp(name, field->name) == 0;
}

static void find_labels(const struct tep_print_arg *arg, const struct tep_format_field *field,
			struct usage *usage)
{
	/* Labels apply in "flags ? __print_flags(flags, ...) : none", but in no other test. */
	if (arg->type == TEP_PRINT_OP && strcmp(arg->op.op, "?") == 0 &&
	    is_field(arg->op.left, field) && arg->op.right->type == TEP_PRINT_OP)
		arg = arg->op.right->op.left;
	if (arg->type == TEP_PRINT_FLAGS && is_field(arg->flags.field, field) && !usage->labels) {
		usage->labels = arg->flags.flags;
		usage->labels_are_flags = true;
	} else if (arg->type == TEP_PRINT_SYMBOL && is_field(arg->symbol.field, field) &&
		   !usage->labels) {
		usage->labels = arg->symbol.symbols;
	} else if (arg->type == TEP_PRINT_HEX || arg->type == TEP_PRINT_HEX_STR) {
		usage->is_dumped |= is_field(arg->hex.field, field);
	}
}

static struct usage find_usage(const struct tep_event *event, const struct tep_format_field *field)
{
	struct usage usage = {0};
	const char *at = event->flags & TEP_EVENT_FL_FAILED ? NULL : event->print_fmt.format;
	for (const struct tep_print_arg *arg = event->print_fmt.args;
	     arg && at && (at = strchr(at, '%')); at++) {
		for (at++; *at && strchr("0123456789#-+ .*hlLzZtj", *at); at++)
			arg = *at == '*' && arg ? arg->next : arg;
		if (!*at || !arg)
			break;
		if (*at == '%')
			continue;
		if (is_field(arg, field) && !usage.conversion) {
			usage.conversion = *at;
			usage.extension = (char)(isalpha((unsigned char)at[1]) ? at[1] : 0);
		}
		find_labels(arg, field, &usage);
		arg = arg->next;
	}
	return usage;
}

/* The kernel leaves some constants as names, which the parser would take for 0. */
static bool has_unresolved_labels(const char *format)
{
	const char *at = strstr(format, "\nprint fmt:");
	for (bool in_text = false, in_value = false; at && *++at;) {
		if (in_text) {
			at += *at == '\\' && at[1];
			in_text = *at != '"' || at[-1] == '\\';
			continue;
		}
		in_text = *at == '"';
		in_value = *at == '{' || (in_value && *at != ',');
		if (in_value && isdigit((unsigned char)*at))
			at += strspn(at + 1, "0123456789abcdefABCDEFxXuUlL");
		else if (in_value && isupper((unsigned char)*at))
			return true;
	}
	return false;
}

static void add_label(struct event_formats *formats, uint64_t table_id, uint64_t value,
		      const char *text)
{
	state_record_append(&formats->records, &(struct state_record){.type = STATE_LABEL,
								      .label = {table_id, value},
								      .text = {text}});
}

static uint64_t add_labels(struct event_formats *formats, const struct tep_print_flag_sym *labels)
{
	uint64_t id = CONSTANT_STRINGS_ID;
	for (const struct tep_print_flag_sym *label = labels; label && label->value && label->str;
	     label = label->next)
		id = hash_bytes(hash_bytes(id, label->value, strlen(label->value) + 1), label->str,
				strlen(label->str) + 1);
	if (id == CONSTANT_STRINGS_ID)
		return 0;
	if (!idmap_mark(&formats->tables, id))
		return id;
	for (const struct tep_print_flag_sym *label = labels; label && label->value && label->str;
	     label = label->next) {
		char *end;
		uint64_t value = strtoull(label->value, &end, 0);
		/* A list may end in a null pointer. */
		if (end != label->value && strcmp(label->str, "0") != 0)
			add_label(formats, id, value, label->str);
	}
	return id;
}

/* An event may hold the address of a constant string. The kernel lists them: 0x... : "text" */
static uint64_t add_constant_strings(struct event_formats *formats)
{
	AUTO_VALUE(bytes_clear) struct bytes text = {0};
	if (!idmap_mark(&formats->tables, CONSTANT_STRINGS_ID) ||
	    tracefs_read(formats->root_fd, "printk_formats", &text) < 0)
		return CONSTANT_STRINGS_ID;
	for (char *rest = (char *)text.data, *line; (line = strsep(&rest, "\n"));) {
		char *open = strchr(line, '"'), *close = strrchr(line, '"');
		if (open == close)
			continue;
		*close = '\0';
		add_label(formats, CONSTANT_STRINGS_ID, strtoull(line, NULL, 16), open + 1);
	}
	return CONSTANT_STRINGS_ID;
}

static bool is_word_size(unsigned bytes)
{
	return bytes <= sizeof(uint64_t) && __builtin_popcount(bytes) == 1;
}

static void choose_place(const struct tep_format_field *field, struct trace_field_facts *facts)
{
	bool is_array = field->flags & (TEP_FIELD_IS_ARRAY | TEP_FIELD_IS_DYNAMIC);
	unsigned item_bytes = is_array ? field->elementsize : (unsigned)field->size;
	facts->item_bytes = (uint8_t)(is_word_size(item_bytes) ? item_bytes : 1);
	if (strncmp(field->type, "__rel_loc", 9) == 0)
		facts->place = PLACE_RELATIVE;
	else if (strncmp(field->type, "__data_loc", 10) == 0)
		facts->place = PLACE_POINTED;
	else if (!field->size)
		facts->place = PLACE_REST;
	else
		facts->place = is_array || !is_word_size(item_bytes) ? PLACE_ARRAY : PLACE_ONE;
}

static enum trace_type choose_type(const struct tep_format_field *field,
				   const struct trace_field_facts *facts, const struct usage *usage)
{
	bool is_pointer = facts->item_bytes == sizeof(uint64_t) &&
			  (strchr(field->type, '*') ||
			   (facts->place == PLACE_ONE && usage->conversion == 'p'));
	if (is_pointer)
		return usage->conversion == 'p' && usage->extension &&
				       strchr("sSfFB", usage->extension)
			       ? TRACE_CODE
			       : TRACE_ADDRESS;
	if (facts->place != PLACE_ONE && facts->item_bytes == 1) {
		bool is_char = strstr(field->type, "char") && !strstr(field->type, "unsigned");
		if (usage->conversion == 's' ||
		    (is_char && !usage->is_dumped && usage->conversion != 'p'))
			return TRACE_STRING;
		return TRACE_UINT;
	}
	if (strcmp(field->type, "bool") == 0)
		return TRACE_BOOL;
	if (field->flags & TEP_FIELD_IS_SIGNED)
		return TRACE_INT;
	return tolower(usage->conversion) == 'x' ? TRACE_HEX : TRACE_UINT;
}

/* A system call's arguments are whole registers, of which the call reads what its types say. */
static void narrow_argument(const struct tep_format_field *field, struct trace_field_facts *facts)
{
	static const struct {
		const char *name;
		uint8_t type, bytes;
	} known[] = {
		{"int", TRACE_INT, 4},	     {"pid_t", TRACE_INT, 4},
		{"clockid_t", TRACE_INT, 4}, {"unsigned int", TRACE_UINT, 4},
		{"unsigned", TRACE_UINT, 4}, {"u32", TRACE_UINT, 4},
		{"uid_t", TRACE_UINT, 4},    {"gid_t", TRACE_UINT, 4},
		{"umode_t", TRACE_UINT, 2},  {"size_t", TRACE_UINT, 8},
		{"long", TRACE_INT, 8},	     {"loff_t", TRACE_INT, 8},
		{"off_t", TRACE_INT, 8},
	};
	const char *type = field->type + (strncmp(field->type, "const ", 6) == 0 ? 6 : 0);
	for (size_t i = 0; facts->place == PLACE_ONE && i < ARRAY_SIZE(known); i++) {
		if (strcmp(type, known[i].name) == 0 && known[i].bytes <= facts->item_bytes) {
			facts->type = known[i].type;
			facts->item_bytes = known[i].bytes;
		}
	}
}

static void append_field(struct event_formats *formats, struct trace_field_facts facts,
			 const char *name)
{
	struct state_record record = {
		.type = STATE_TRACE_FIELD, .trace_field = facts, .text = {name}};
	state_record_append(&formats->records, &record);
}

static struct trace_field_facts facts_of(const struct tep_format_field *field,
					 const struct usage *usage)
{
	struct trace_field_facts facts = {.event_id = (uint16_t)field->event->id,
					  .offset = (uint16_t)field->offset,
					  .bytes = (uint16_t)field->size};
	choose_place(field, &facts);
	facts.type = (uint8_t)choose_type(field, &facts, usage);
	return facts;
}

static void add_field(struct event_formats *formats, const struct tep_event *event,
		      const struct tep_format_field *field, bool with_labels)
{
	struct usage usage = find_usage(event, field);
	struct trace_field_facts facts = facts_of(field, &usage);
	facts.labels_are_flags = usage.labels_are_flags;
	if (strcmp(event->system, "syscalls") == 0)
		narrow_argument(field, &facts);
	if (facts.type == TRACE_ADDRESS && usage.conversion == 's')
		facts.labels_id = add_constant_strings(formats);
	else if (with_labels && facts.place == PLACE_ONE)
		facts.labels_id = add_labels(formats, usage.labels);
	append_field(formats, facts, field->name);
}

static void add_argument(struct event_formats *formats, struct tep_event *event,
			 const struct tep_format_field *field, size_t index)
{
	struct usage usage = find_usage(event, field);
	struct trace_field_facts facts = facts_of(field, &usage);
	facts.is_fetched = true;
	if (facts.type == TRACE_HEX && facts.item_bytes == sizeof(uint64_t))
		facts.type = TRACE_ADDRESS;
	for (char name[32];; facts.pointer_count++) {
		snprintf(name, sizeof(name), POINTER_FIELD, index, facts.pointer_count);
		const struct tep_format_field *pointer = tep_find_field(event, name);
		if (!pointer)
			break;
		facts.pointers_offset =
			facts.pointer_count ? facts.pointers_offset : (uint16_t)pointer->offset;
	}
	append_field(formats, facts, field->name);
}

static void add_arguments(struct event_formats *formats, struct tep_event *event,
			  struct planned_probe *probe)
{
	probe->event_id = (uint32_t)event->id;
	state_record_append(
		&formats->records,
		&(struct state_record){.type = STATE_PROBE,
				       .probe = {probe->event_id, probe->resolved->check},
				       .text = {resolved_target(probe->resolved).text,
						probe->resolved->build.id.text}});
	const struct tep_format_field *field = event->format.fields;
	while (field && strncmp(field->name, "__probe_", strlen("__probe_")) == 0)
		field = field->next;
	const char *rest = probe->first->arguments;
	size_t index = 0;
	for (struct fetched each; field && fetched_next(&rest, &each); field = field->next)
		add_argument(formats, event, field, index++);
	rest = probe->first->absent;
	struct trace_field_facts absent = {.event_id = (uint16_t)event->id,
					   .offset = ABSENT_OFFSET,
					   .bytes = 1,
					   .type = TRACE_UINT,
					   .place = PLACE_ONE,
					   .item_bytes = 1};
	for (struct fetched each; fetched_next(&rest, &each);) {
		char name[PROBE_NAME_BYTES];
		snprintf(name, sizeof(name), "%.*s", (int)each.fetch.length, each.fetch.text);
		append_field(formats, absent, name);
	}
}

int event_formats_add(struct event_formats *formats, const struct traced *traced,
		      const char *filter, struct error *err)
{
	const char *name = traced_event(traced);
	AUTO_VALUE(bytes_clear) struct bytes text = {0};
	int r = tracefs_read(formats->root_fd, event_path(name, "format").text, &text);
	if (r < 0)
		return fail_code(err, r, "cannot read the format of %s", name);
	struct formatted system = formatted("%.*s", (int)strcspn(name, ":"), name);
	AUTO(tep_free) struct tep_handle *tep = tep_alloc();
	if (!tep)
		return fail_memory(err);
	tep_set_loglevel(TEP_LOG_NONE);
	tep_set_long_size(tep, sizeof(long));
	/* It fails for a text that it cannot follow, but has the fields by then. */
	struct tep_event *event = NULL;
	tep_parse_format(tep, &event, (const char *)text.data, text.size, system.text);
	if (!event || !event->format.nr_common || event->id < 0 || event->id > UINT16_MAX)
		return fail(err, -EBADMSG, "libtraceevent cannot parse the format of %s", name);

	if (!idmap_mark(&formats->events, (uint64_t)event->id))
		return 0;
	state_record_append(
		&formats->records,
		&(struct state_record){.type = STATE_TRACE_EVENT,
				       .trace_event = {(uint32_t)event->id},
				       .text = {traced->probe ? traced->name : name, filter}});
	if (traced->probe)
		add_arguments(formats, event, traced->probe);
	bool with_labels = !has_unresolved_labels((const char *)text.data),
	     is_call = strcmp(name, FUNCTION_EVENT) == 0;
	for (const struct tep_format_field *field = event->format.fields; field && !traced->probe;
	     field = field->next)
		/* We ask for no arguments of calls. */
		if (!is_call || field->size)
			add_field(formats, event, field, with_labels);
	return formats->records.failed ? fail_memory(err) : 0;
}

void event_formats_clear(struct event_formats *formats)
{
	bytes_clear(&formats->records);
	idmap_clear(&formats->events);
	idmap_clear(&formats->tables);
}

int event_format_load(int root_fd, const char *event, struct state **ret_state,
		      const struct trace_definition **ret, struct error *err)
{
	AUTO_VALUE(event_formats_clear) struct event_formats formats = {.root_fd = root_fd};
	int r = event_formats_add(&formats, &(struct traced){.name = event}, NULL, err);
	if (r == 0)
		r = state_load(&formats.records, UINT64_MAX, ret_state, err);
	if (r == 0)
		*ret = state_trace_catalog(*ret_state)->definitions.items;
	return r;
}
