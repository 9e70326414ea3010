#include "field_names.h"

static const char *skip_literal(const char *at)
{
	char quote = *at++;
	for (; *at && *at != quote; at++)
		at += at[0] == '\\' && at[1];
	return at + (*at != '\0');
}

/* The comma that ends the argument at `at`, or the end of the text. */
static const char *argument_end(const char *start, bool angles_nest)
{
	int depth = 0;
	const char *at = start;
	while (*at && (*at != ',' || depth > 0)) {
		/* After a digit, an apostrophe separates digits. */
		if (*at == '"' || (*at == '\'' && (at == start || at[-1] < '0' || at[-1] > '9'))) {
			at = skip_literal(at);
			continue;
		}
		depth += strchr(angles_nest ? "([{<" : "([{", *at) != NULL;
		depth -= strchr(angles_nest && at > start && at[-1] != '-' ? ")]}>" : ")]}", *at) !=
			 NULL;
		at++;
	}
	return at;
}

static bool begins_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

static struct field_name trimmed(const char *start, const char *end)
{
	while (start < end && *start == ' ')
		start++;
	while (end > start && end[-1] == ' ')
		end--;
	return (struct field_name){.text = start, .length = (size_t)(end - start)};
}

static struct field_name name_of(const char *start, const char *end)
{
	struct field_name name = trimmed(start, end);
	/* The second is what the first has become, if it came through a macro of the user's. */
	static const char expanded[] = "((void)sizeof(\"\"";
	const char *after = begins_with(name.text, "LOOKBACK_FIELD")
				    ? name.text + strlen("LOOKBACK_FIELD")
			    : begins_with(name.text, expanded) ? name.text + strlen(expanded)
							       : NULL;
	const char *quote = after ? after + strspn(after, " (") : NULL;
	if (!quote || *quote != '"' || skip_literal(quote) < quote + 2)
		return name;
	return (struct field_name){.text = quote + 1,
				   .length = (size_t)(skip_literal(quote) - quote - 2)};
}

static bool split(const char *text, unsigned count, bool angles_nest, struct field_name *fields)
{
	const char *at = argument_end(text, false);
	unsigned found = 0;
	for (; *at && found < count; found++) {
		const char *start = at + 1;
		at = argument_end(start, angles_nest);
		fields[found] = name_of(start, at);
	}
	return found == count && !*at;
}

void field_names_from_arguments(const char *text, unsigned count, struct field_name *fields)
{
	/* Commas may belong to a C++ template, or one macro may stand for several arguments. */
	if (split(text, count, false, fields) || split(text, count, true, fields))
		return;
	for (unsigned i = 0; i < count; i++)
		fields[i] = (struct field_name){.text = &"arg1arg2arg3arg4arg5arg6arg7arg8"[i * 4],
						.length = 4};
}

static enum app_type type_named(struct field_name word)
{
	static const char names[][8] = {
		[APP_INT] = "int",	[APP_UINT] = "uint",	   [APP_BOOL] = "bool",
		[APP_DOUBLE] = "float", [APP_POINTER] = "pointer", [APP_STRING] = "string",
	};
	for (enum app_type type = APP_INT; type <= APP_STRING; type++)
		if (strlen(names[type]) == word.length && begins_with(word.text, names[type]))
			return type;
	return 0;
}

int32_t field_names_from_list(const char *text, struct field_name *fields)
{
	uint32_t types = 0;
	for (unsigned count = 0; text[strspn(text, " ")]; count++) {
		const char *end = text + strcspn(text, ",");
		const char *colon = memrchr(text, ':', (size_t)(end - text));
		enum app_type type = colon ? type_named(trimmed(colon + 1, end)) : 0;
		if (!type || count == APP_FIELDS_MAX || !trimmed(text, colon).length)
			return -1;
		fields[count] = trimmed(text, colon);
		types |= (uint32_t)type << 3 * count;
		text = end + (*end == ',');
	}
	return (int32_t)types;
}
