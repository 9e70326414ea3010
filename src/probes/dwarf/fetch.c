#include "fetch.h"

#include "suggestion.h"

#include <inttypes.h>
#include <stdio.h>

/* The kernel's limit, with the type. */
#define FETCH_MAX_BYTES 63

/* A value, or with `is_in_memory` the address from which it lies `offset` bytes on. */
struct value {
	char text[256];
	bool is_in_memory, is_absent;
	uint64_t offset;
	struct member shape;
};

bool words_have(const char *words, const char *word, size_t length)
{
	for (const char *at = words; at && (at = strchr(at, ' ')); at++)
		if (strncmp(at + 1, word, length) == 0 && strchr(" =\n", at[length + 1]))
			return true;
	return false;
}

static bool is_named(const struct fetches *fetches, const char *name)
{
	return (fetches->present.size &&
		words_have((const char *)fetches->present.data, name, strlen(name))) ||
	       (fetches->absent.size &&
		words_have((const char *)fetches->absent.data, name, strlen(name)));
}

void fetches_add(struct fetches *fetches, const char *name, const char *fetch)
{
	if (is_named(fetches, name))
		return;
	if (fetch && strlen(fetch) <= FETCH_MAX_BYTES)
		bytes_printf(&fetches->present, " %s=%s", name, fetch);
	else
		bytes_printf(&fetches->absent, " %s", name);
}

void fetches_clear(struct fetches *fetches)
{
	bytes_clear(&fetches->present);
	bytes_clear(&fetches->absent);
}

static struct value value_of(const struct arch *arch, const struct parameter *parameter)
{
	struct value value = {.is_absent = parameter->where == NOWHERE || !parameter->has_type,
			      .shape.type = parameter->type};
	if (parameter->where == IS_CONSTANT) {
		snprintf(value.text, sizeof(value.text), "\\%" PRId64, (int64_t)parameter->number);
	} else if (parameter->where != NOWHERE) {
		value.is_in_memory = parameter->where == ON_STACK;
		value.offset = value.is_in_memory ? parameter->number : 0;
		snprintf(value.text, sizeof(value.text), "%%%s",
			 arch->register_names[value.is_in_memory ? arch->stack_register
								 : parameter->number]);
	}
	value.shape.bits = parameter->is_one_bit && parameter->has_type &&
			   die_number(&value.shape.type, DW_AT_encoding, 0) == DW_ATE_boolean;
	return value;
}

static void load(struct value *value)
{
	char address[sizeof(value->text)];
	memcpy(address, value->text, sizeof(address));
	if (value->is_in_memory)
		snprintf(value->text, sizeof(value->text), "+%" PRIu64 "(%s)", value->offset,
			 address);
	value->is_in_memory = false;
	value->offset = 0;
}

/* From a pointer to its target, or from an array to its first item. */
static bool follow(struct value *value)
{
	Dwarf_Die *type = &value->shape.type;
	if (type_is_pointer(type))
		load(value);
	else if (dwarf_tag(type) != DW_TAG_array_type)
		return false;
	else
		value->is_absent |= !value->is_in_memory;
	value->is_in_memory = true;
	return type_of(type, type);
}

static bool is_text(Dwarf_Die *type)
{
	Dwarf_Die target;
	return (dwarf_tag(type) == DW_TAG_pointer_type || dwarf_tag(type) == DW_TAG_array_type) &&
	       type_of(type, &target) && type_is_character(&target);
}

/* `wanted` is a type of ftrace's, or empty. */
static void add_value(struct fetches *fetches, const char *name, struct value *value,
		      const char *wanted, bool strings)
{
	struct member *shape = &value->shape;
	const char *own = value->is_absent ? NULL : type_fetched_as(&shape->type);
	if (!value->is_absent && !*wanted && strings && is_text(&shape->type))
		wanted = "string";
	char type[32], fetch[sizeof(value->text) + sizeof(type)];
	snprintf(type, sizeof(type), "%s", *wanted ? wanted : own ? own : "");
	if (strstr(wanted, "string")) {
		if (!value->is_absent)
			follow(value);
	} else if (shape->bits) {
		/* ftrace cannot fetch a signed bit field, or one that crosses its type's bytes. */
		value->is_absent |= !own || *own != 'u' ||
				    shape->first_bit + shape->bits > 8 * type_bytes(&shape->type);
		snprintf(type, sizeof(type), "b%u@%u/%s", shape->bits, shape->first_bit,
			 own ? own + 1 : "");
	} else {
		value->is_absent |= !own;
	}
	load(value);
	snprintf(fetch, sizeof(fetch), "%s:%s", value->text, type);
	fetches_add(fetches, name, value->is_absent ? NULL : fetch);
}

static int step_to_member(struct value *value, const char *name, const char *whole,
			  struct error *err)
{
	Dwarf_Die *record = &value->shape.type;
	const char *record_name = dwarf_diename(record) ?: "it";
	struct member member;
	if (!type_is_record(record))
		return fail(err, -EINVAL, "in %s, what comes before %s is no struct%s", whole, name,
			    type_is_pointer(record) ? "; write ->" : "");
	if (dwarf_hasattr(record, DW_AT_declaration))
		return fail(err, -ENOENT, "in %s, %s is only declared in that function's file",
			    whole, record_name);
	if (member_find(record, name, &member)) {
		/* Of a struct in a register, only a member at its start can be fetched. */
		value->is_absent |= !value->is_in_memory && member.offset;
		value->offset += member.offset;
		value->shape = member;
		return 0;
	}
	struct suggestion suggestion = {.typed = name};
	each_child(child, record)
		if (dwarf_diename(&child))
			suggestion_consider(&suggestion, dwarf_diename(&child));
	return fail(err, -ENOENT, "%s has no member %s%s%s%s", record_name, name,
		    suggestion.best ? "; did you mean " : "",
		    suggestion.best ? suggestion.best : "", suggestion.best ? "?" : "");
}

static bool has_one_dimension(Dwarf_Die *type)
{
	unsigned count = 0;
	each_child(child, type)
		count++;
	return count <= 1;
}

/* The expression is well-formed, and `steps` is what follows its parameter. */
static int walk(struct value *value, const char *steps, const char *whole, struct error *err)
{
	while (*steps) {
		bool is_reference = type_is_pointer(&value->shape.type) &&
				    dwarf_tag(&value->shape.type) != DW_TAG_pointer_type;
		if ((*steps != '.' || is_reference) &&
		    (!has_one_dimension(&value->shape.type) || !follow(value)))
			return fail(
				err, -EINVAL,
				"in %s, what comes before %s is no pointer to anything, or plain array",
				whole, steps);
		if (*steps == '[') {
			value->offset +=
				strtoull(steps + 1, NULL, 10) * type_bytes(&value->shape.type);
			steps = strchr(steps, ']') + 1;
			continue;
		}
		steps += *steps == '.' ? 1 : 2;
		char name[sizeof(((struct named_argument *)0)->expression)];
		steps += snprintf(name, sizeof(name), "%.*s",
				  (int)strspn(steps, IDENTIFIER_LETTERS), steps);
		int r = step_to_member(value, name, whole, err);
		if (r < 0)
			return r;
	}
	return 0;
}

static int fetch_argument(struct parameters *parameters, const struct named_argument *argument,
			  bool strings, struct fetches *fetches, struct error *err)
{
	size_t length = strspn(argument->expression, IDENTIFIER_LETTERS);
	struct error known = {""};
	vec_each(parameter, parameters) {
		if (!parameter->name || !parameter->has_type)
			continue;
		if (strlen(parameter->name) != length ||
		    strncmp(parameter->name, argument->expression, length) != 0) {
			error_set(&known, "%s%s%s", known.message, *known.message ? ", " : "",
				  parameter->name);
			continue;
		}
		struct value value = value_of(parameters->arch, parameter);
		int r = walk(&value, argument->expression + length, argument->expression, err);
		if (r == 0 && strstr(argument->type, "string") &&
		    !type_is_pointer(&value.shape.type) &&
		    dwarf_tag(&value.shape.type) != DW_TAG_array_type)
			return fail(err, -EINVAL, "%s is no pointer or array, so it is no string",
				    argument->expression);
		if (r == 0)
			add_value(fetches, argument->name, &value, argument->type, strings);
		return r;
	}
	return fail(err, -ENOENT, "it has no parameter %.*s, %s%s", (int)length,
		    argument->expression, *known.message ? "only " : "nor any other",
		    known.message);
}

static bool is_usable_name(const char *name)
{
	return name && is_identifier(name, strlen(name)) && strlen(name) < ARGUMENT_NAME_BYTES &&
	       strncmp(name, "common_", 7) != 0 && strncmp(name, "__probe_", 8) != 0;
}

int fetch_parameters(struct parameters *parameters, const struct probe_definition *definition,
		     bool strings, struct fetches *fetches, struct error *err)
{
	/* Named arguments come first, so that "$params path:string" fetches `path` as a string. */
	for (size_t i = 0; i < definition->argument_count; i++) {
		int r = fetch_argument(parameters, &definition->arguments[i], strings, fetches,
				       err);
		if (r < 0)
			return r;
	}
	for (size_t i = 0; definition->wants_parameters && i < parameters->count; i++) {
		const char *name = parameters->items[i].name;
		bool is_usable = is_usable_name(name);
		/* Those of a template's pack share a name. */
		for (size_t before = 0; is_usable && before < i; before++)
			is_usable = !parameters->items[before].name ||
				    strcmp(parameters->items[before].name, name) != 0;
		char numbered[16];
		if (!is_usable)
			snprintf(numbered, sizeof(numbered), "arg%zu", i + 1);
		struct value value = value_of(parameters->arch, &parameters->items[i]);
		add_value(fetches, is_usable ? name : numbered, &value, "", strings);
	}
	return 0;
}

void fetch_result(Dwarf_Die *function, const struct copy_facts *copy, bool strings,
		  struct fetches *fetches)
{
	struct value value = {.text = "$retval", .is_absent = !returns_as_declared(function, copy)};
	if (type_of(function, &value.shape.type))
		add_value(fetches, "retval", &value, "", strings);
}
