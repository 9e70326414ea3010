#include "definition.h"

#include <stdio.h>

#define SPACES " \t\r\n"
#define RETURN_MARK "%return"

static bool is_type(const char *type)
{
	static const char *const types[] = {"string", "ustring", "u8",	"u16", "u32", "u64", "s8",
					    "s16",    "s32",	 "s64", "x8",  "x16", "x32", "x64"};
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (strcmp(type, types[i]) == 0)
			return true;
	return false;
}

/* Returns its last name, or NULL if it is malformed. */
static const char *check_expression(const char *text)
{
	for (const char *name = text;; name = text) {
		size_t length = strspn(name, IDENTIFIER_LETTERS);
		if (!is_identifier(name, length))
			return NULL;
		for (text = name + length; *text == '[' &&
					   (length = strspn(text + 1, "0123456789")) &&
					   length < 7 && text[length + 1] == ']';)
			text += length + 2;
		if (!*text)
			return name;
		if (*text != '.' && strncmp(text, "->", 2) != 0)
			return NULL;
		text += *text == '.' ? 1 : 2;
	}
}

static int add_argument(struct probe_definition *definition, char *word, struct error *err)
{
	if (definition->argument_count == NAMED_ARGUMENTS_MAX)
		return fail(err, -E2BIG, "a probe can name at most %d arguments",
			    NAMED_ARGUMENTS_MAX);
	struct named_argument *argument = &definition->arguments[definition->argument_count];
	char *type = word, *expression = strchr(word, '=') ? strchr(word, '=') + 1 : word;
	strsep(&type, ":");
	const char *last = strlen(expression) < sizeof(argument->expression)
				   ? check_expression(expression)
				   : NULL;
	if (!last)
		return fail(
			err, -EINVAL,
			"'%.200s' is no argument; write $params, $retval, a parameter, or a member such as file->f_flags",
			word);
	if (type && !is_type(type))
		return fail(
			err, -EINVAL,
			"'%.64s' is no type; there are string, ustring, and u, s or x with 8, 16, 32 or 64",
			type);
	const char *name = expression == word ? last : word;
	size_t length = expression == word ? strspn(last, IDENTIFIER_LETTERS)
					   : (size_t)(expression - 1 - word);
	if (!is_identifier(name, length) ||
	    (expression != word && length >= sizeof(argument->name)))
		return fail(err, -EINVAL,
			    "'%.200s' needs a name of up to %zu letters, digits and _", word,
			    sizeof(argument->name) - 1);
	snprintf(argument->name, sizeof(argument->name), "%.*s", (int)length, name);
	snprintf(argument->expression, sizeof(argument->expression), "%s", expression);
	snprintf(argument->type, sizeof(argument->type), "%s", type ? type : "");
	for (const struct named_argument *other = definition->arguments; other < argument; other++)
		if (strcmp(other->name, argument->name) == 0)
			return fail(err, -EINVAL,
				    "two arguments are called %s; name one, as in other=%s",
				    argument->name, argument->expression);
	definition->argument_count++;
	return 0;
}

static int take_name(char *text, struct probe_name *ret, struct error *err)
{
	if (!is_identifier(text, strlen(text)) || strlen(text) >= sizeof(ret->text))
		return fail(
			err, -EINVAL,
			"'%.200s' is no name for a probe; it takes up to %zu letters, digits and _",
			text, sizeof(ret->text) - 1);
	snprintf(ret->text, sizeof(ret->text), "%s", text);
	return 0;
}

static int take_point(struct probe_definition *definition, char *word, struct error *err)
{
	char *equals = strstr(word, "operator") ? NULL : strchr(word, '='),
	     *mark = strstr(word, RETURN_MARK);
	int r = 0;
	if (equals) {
		*equals = '\0';
		char *event = word, *group = strchr(word, ':') ? strsep(&event, ":") : NULL;
		r = group ? take_name(group, &definition->group, err) : 0;
		r = r < 0 ? r : take_name(event, &definition->event, err);
		word = equals + 1;
	}
	definition->has_return = mark && !mark[strlen(RETURN_MARK)];
	if (definition->has_return)
		*mark = '\0';
	if (r == 0 && (!*word || *word == '$' || strlen(word) >= sizeof(definition->pattern)))
		return fail(
			err, -EINVAL,
			"a definition begins with a function's name or a wildcard, as in 'vfs_* $params'");
	snprintf(definition->pattern, sizeof(definition->pattern), "%s", word);
	return r;
}

static char *next_word(char **rest)
{
	if (*rest)
		*rest += strspn(*rest, SPACES);
	return *rest && **rest ? strsep(rest, SPACES) : NULL;
}

int probe_definition_parse(const char *text, struct probe_definition *ret, struct error *err)
{
	AUTO_FREE char *copy = strdup(text);
	if (!copy)
		return fail_memory(err);
	char *rest = copy, *word = next_word(&rest);
	*ret = (struct probe_definition){0};
	int r = take_point(ret, word ? word : copy + strlen(copy), err);
	bool is_marked = ret->has_return;
	while (r == 0 && (word = next_word(&rest))) {
		if (strcmp(word, "$params") == 0)
			ret->wants_parameters = true;
		else if (strcmp(word, "$retval") == 0)
			ret->wants_result = ret->has_return = true;
		else
			r = add_argument(ret, word, err);
	}
	bool has_arguments = ret->wants_parameters || ret->argument_count;
	ret->has_entry = has_arguments || !ret->has_return;
	return r == 0 && is_marked && has_arguments
		       ? fail(err, -EINVAL,
			      "parameters are gone by the return; leave out %s, and $retval makes a second probe",
			      RETURN_MARK)
		       : r;
}
