#include "command.h"

#include <stdarg.h>
#include <stdio.h>

#define EXIT_WRAPPER_FAILED 125
#define NAME_MAX_BYTES 32
#define HELP_COLUMN 26
#define KINDS_PER_LINE 6

static const struct option json_option = {"json", .help = "Report in JSON"};
static const struct option help_option = {"help", 'h', .help = "Show this help"};

int report(const struct error *err)
{
	output_flush(&results);
	say("%s", err->message);
	return EXIT_FAILURE;
}

struct reader *open_snapshot(const char *path)
{
	struct reader *reader = NULL;
	struct error err;
	int r = reader_open(path, &reader, &err);
	if (r == -EACCES)
		error_set(&err, "%s; " PRIVATE_TEXT, err.message);
	if (r < 0)
		report(&err);
	else if (reader_parts(reader)->of_other_runs)
		say("note: this is the newest run in %s, which leaves out %s of other runs", path,
		    counted_text(reader_parts(reader)->of_other_runs, "file").text);
	return reader;
}

int finish(int status)
{
	int r = fflush(stdout) == 0 ? output_flush(&results) : negative_errno();
	if (r < 0 && r != -EPIPE)
		say("cannot write to standard output: %s", strerror(-r));
	return r < 0 && !status ? EXIT_FAILURE : status;
}

int usage_status(const struct command *command)
{
	return command && command->wraps_command ? EXIT_WRAPPER_FAILED : EXIT_USAGE;
}

_Noreturn void usage_error(const struct command *command, const char *format, ...)
{
	struct error err;
	va_list args;
	va_start(args, format);
	vsnprintf(err.message, sizeof(err.message), format, args);
	va_end(args);
	say("%s", err.message);
	say("see `lookback %s%s--help`", command ? command->name : "", command ? " " : "");
	exit(usage_status(command));
}

/* The command's own options, then those that all share. NULL past the last. */
static const struct option *option_at(const struct command *command, size_t index)
{
	size_t own = 0;
	while (command->options && command->options[own].name)
		own++;
	if (index < own)
		return &command->options[index];
	return index == own ? &json_option : index == own + 1 ? &help_option : NULL;
}

static bool needs_value(const struct option *option)
{
	return option->value && *option->value != '[';
}

void print_help(const struct command *command)
{
	printf("Usage: lookback %s [OPTIONS]%s%s\n\n%s.\n", command->name,
	       command->operands.usage ? " " : "",
	       command->operands.usage ? command->operands.usage : "", command->summary);
	if (command->details)
		printf("\n%s\n", command->details);
	printf("\nOptions:\n");
	const struct option *option;
	for (size_t i = 0; (option = option_at(command, i)); i++) {
		int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
		width += printf("--%s%s%s", option->name, needs_value(option) ? " " : "",
				option->value ? option->value : "");
		if (width > HELP_COLUMN)
			width = printf("\n") - 1;
		struct error help;
		bool adds_default =
			option->initial && option->help[strlen(option->help) - 1] != ')';
		error_set(&help, adds_default ? "%s (%s)" : "%s", option->help, option->initial);
		unsigned listed = 0;
		each_profiled_kind(kind) {
			if (!option->lists_kinds || kind_is(kind, option->unlisted_trait))
				continue;
			error_set(&help, "%s%s%s%s", help.message, listed ? "," : "",
				  listed % KINDS_PER_LINE ? " " : "\n", kind_facts(kind)->name);
			listed++;
		}
		for (const char *line = help.message; *line; line += *line == '\n', width = 0) {
			int length = (int)strcspn(line, "\n");
			printf("%*s%.*s\n", GREATER(HELP_COLUMN - width, 1), "", length, line);
			line += length;
		}
	}
	printf("\nExample:\n  %s\n", command->example);
}

/* Names are never abbreviated, so that a new option cannot break a script. */
static const struct option *find_option(const struct command *command, const char *word,
					const char **ret_value)
{
	bool is_long = word[1] == '-';
	size_t length = is_long ? strcspn(word + 2, "=") : 1;
	char name[NAME_MAX_BYTES + 1];
	snprintf(name, sizeof(name), "%.*s", is_long ? (int)length : NAME_MAX_BYTES,
		 word + 1 + is_long);
	struct suggestion suggestion = {.typed = name};
	const struct option *option;
	for (size_t i = 0; (option = option_at(command, i)); i++) {
		if (is_long ? strcmp(option->name, name) == 0 : option->letter == word[1]) {
			const char *rest = word + 1 + is_long + length;
			*ret_value = *rest ? rest + (*rest == '=') : NULL;
			return option;
		}
		suggestion_consider(&suggestion, option->name);
	}
	if (suggestion.best)
		usage_error(command, "unknown option %.64s; did you mean --%s?", word,
			    suggestion.best);
	usage_error(command, "unknown option %.64s", word);
}

/* Returns how many words it took. */
static size_t take_option(const struct command *command, char **words, given_options *given,
			  struct arguments *arguments)
{
	const char *value;
	const struct option *option = find_option(command, words[0], &value);
	size_t taken = needs_value(option) && !value ? 2 : 1;
	if (taken == 2)
		value = words[1];
	if (needs_value(option) && !value)
		usage_error(command, "--%s needs a value: %s", option->name, option->value);
	if (!option->value && value)
		usage_error(command, "--%s takes no value", option->name);
	if (option == &help_option) {
		print_help(command);
		exit(finish(EXIT_SUCCESS));
	}
	if (option == &json_option)
		arguments->json = true;
	else if (!vec_push(given, (struct given_option){.option = option, .value = value}))
		usage_error(command, "out of memory");
	return taken;
}

struct arguments collect_arguments(const struct command *command, char **argv, given_options *given)
{
	struct arguments arguments = {.operands = argv};
	bool options_ended = false;
	for (char **word = argv; *word;) {
		if (options_ended || (*word)[0] != '-' || !(*word)[1]) {
			argv[arguments.operand_count++] = *word++;
			options_ended |= command->wraps_command;
		} else if (strcmp(*word, "--") == 0) {
			options_ended = true;
			word++;
		} else {
			word += take_option(command, word, given, &arguments);
		}
	}
	argv[arguments.operand_count] = NULL;
	if (arguments.operand_count < command->operands.least)
		usage_error(command, "%s needs %s", command->name, command->operands.usage);
	if (arguments.operand_count > command->operands.most)
		usage_error(command, "unexpected argument '%.256s'", argv[command->operands.most]);
	return arguments;
}

struct arguments parse_arguments(const struct command *command, char **argv, void *settings)
{
	AUTO_VEC given_options given = {0};
	struct arguments arguments = collect_arguments(command, argv, &given);
	struct error err;
	options_set_defaults(command->options, false, settings);
	vec_each(each, &given)
		if (option_set(each->option, each->value, settings, &err) < 0)
			usage_error(command, "--%s: %s", each->option->name, err.message);
	return arguments;
}
