#include "event_filter.h"

#include "cleanup.h"

#include <fnmatch.h>
#include <stdio.h>

#define NODES_MAX 1024
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* The comparisons come first, in the order of their signs. */
enum operation { EQUAL, UNEQUAL, AT_MOST, AT_LEAST, LESS, MORE, HAS_BITS, MATCHES, NOT, AND, OR };
static const char *const signs[] = {"==", "!=", "<=", ">=", "<", ">", "&", "~"};

enum subject { OF_FIELD, OF_COMM, OF_CPU, OF_TID };

/* They lie in postfix order. */
struct filter_node {
	enum operation operation;
	enum subject subject;
	const struct trace_field *field;
	uint64_t number;
	char *text; /* NULL for a number */
};

struct parser {
	const char *at;
	const struct trace_definition *definition;
	struct event_filter *filter;
	unsigned depth;
};

static bool take(struct parser *parser, const char *token)
{
	parser->at += strspn(parser->at, " \t\n");
	bool has_it = strncmp(parser->at, token, strlen(token)) == 0;
	parser->at += has_it ? strlen(token) : 0;
	return has_it;
}

static bool emit(struct parser *parser, struct filter_node node)
{
	if (parser->filter->nodes.count < NODES_MAX && vec_push(&parser->filter->nodes, node))
		return true;
	free(node.text);
	return false;
}

static bool parse_subject(struct parser *parser, struct filter_node *node)
{
	static const struct {
		const char *name;
		enum subject subject;
	} general[] = {{"comm", OF_COMM}, {"COMM", OF_COMM},	  {"cpu", OF_CPU},
		       {"CPU", OF_CPU},	  {"common_cpu", OF_CPU}, {"common_pid", OF_TID}};
	char name[128];
	take(parser, "");
	size_t length = strspn(parser->at, NAME_CHARACTERS);
	snprintf(name, sizeof(name), "%.*s", (int)LESSER(length, sizeof(name)), parser->at);
	node->field = trace_field_named(parser->definition, name);
	for (size_t i = 0; !node->field && i < ARRAY_SIZE(general); i++)
		if (strcmp(name, general[i].name) == 0)
			node->subject = general[i].subject;
	if (!node->field && node->subject == OF_FIELD)
		return false;
	parser->at += length;
	return true;
}

static bool parse_value(struct parser *parser, struct filter_node *node)
{
	take(parser, "");
	const char *start = parser->at;
	if (node->field ? node->field->facts.type != TRACE_STRING : node->subject != OF_COMM) {
		char *end;
		node->number = strtoull(start, &end, 0);
		parser->at = end;
		/* As the kernel does, it is cut to the field's size. */
		if (node->field)
			node->number = trace_item(node->field, (const uint8_t *)&node->number);
		return end != start && node->operation != MATCHES;
	}
	const char *end = *start == '"' || *start == '\'' ? strchr(start + 1, *start) : NULL;
	if (!end || (node->operation > UNEQUAL && node->operation != MATCHES))
		return false;
	node->text = strndup(start + 1, (size_t)(end - start - 1));
	parser->at = end + 1;
	return node->text;
}

static bool parse_comparison(struct parser *parser)
{
	struct filter_node node = {0};
	if (!parse_subject(parser, &node))
		return false;
	while (node.operation < ARRAY_SIZE(signs) && !take(parser, signs[node.operation]))
		node.operation++;
	return node.operation < ARRAY_SIZE(signs) && parse_value(parser, &node) &&
	       emit(parser, node);
}

/* `level` is the loosest operation that it may hold outside parentheses. */
static bool parse(struct parser *parser, enum operation level)
{
	if (level != NOT) {
		bool is_sound = parse(parser, level - 1);
		while (is_sound && take(parser, level == OR ? "||" : "&&"))
			is_sound = parse(parser, level - 1) &&
				   emit(parser, (struct filter_node){.operation = level});
		return is_sound;
	}
	if (parser->depth == NODES_MAX)
		return false;
	parser->depth++;
	bool is_sound =
		take(parser, "!")
			? parse(parser, NOT) && emit(parser, (struct filter_node){.operation = NOT})
		: take(parser, "(") ? parse(parser, OR) && take(parser, ")")
				    : parse_comparison(parser);
	parser->depth--;
	return is_sound;
}

int event_filter_parse(const char *text, const struct trace_definition *definition,
		       struct event_filter *filter, struct error *err)
{
	struct parser parser = {.at = text, .definition = definition, .filter = filter};
	if (!text || (parse(&parser, OR) && take(&parser, "") && !*parser.at))
		return 0;
	return fail(
		err, -EINVAL,
		"a program's probe can be filtered by its arguments, comm, cpu and common_pid, with ==, !=, <, <=, >, >=, & and ~; the filter for %s goes beyond that at: %.100s",
		definition->name, parser.at);
}

static bool compare_text(const struct filter_node *node, const struct filtered_event *event)
{
	struct trace_text room;
	const char *text =
		node->field ? trace_string(node->field, event->body, &room) : event->comm;
	if (!text)
		return false;
	if (node->operation != MATCHES)
		return (strcmp(text, node->text) == 0) == (node->operation == EQUAL);
	bool is_negated = *node->text == '!';
	return (fnmatch(node->text + is_negated, text, 0) == 0) != is_negated;
}

static bool compare_number(const struct filter_node *node, const struct filtered_event *event)
{
	uint64_t value = node->subject == OF_CPU ? event->cpu : event->tid;
	if (node->field && !trace_number(node->field, event->body, &value))
		return false;
	int order = !node->field || node->field->facts.type == TRACE_INT
			    ? COMPARE((int64_t)value, (int64_t)node->number)
			    : COMPARE(value, node->number);
	const bool results[] = {[EQUAL] = order == 0,
				[UNEQUAL] = order != 0,
				[AT_MOST] = order <= 0,
				[AT_LEAST] = order >= 0,
				[LESS] = (order < 0),
				[MORE] = (order > 0),
				[HAS_BITS] = (value & node->number) != 0};
	return results[node->operation];
}

bool event_filter_passes(const struct event_filter *filter, const struct filtered_event *event)
{
	if (!filter->nodes.count)
		return true;
	bool stack[NODES_MAX + 2] = {0}, *top = stack + 1;
	vec_each(node, &filter->nodes) {
		if (node->operation == NOT) {
			*top = !*top;
		} else if (node->operation > NOT) {
			top--;
			*top = node->operation == AND ? top[0] && top[1] : top[0] || top[1];
		} else {
			*++top = node->text ? compare_text(node, event)
					    : compare_number(node, event);
		}
	}
	return *top;
}

void event_filter_clear(struct event_filter *filter)
{
	vec_each(node, &filter->nodes)
		free(node->text);
	vec_clear(&filter->nodes);
}
