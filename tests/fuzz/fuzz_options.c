/*
 * The command line, the configuration file and the library's environment. The first piece is a
 * command's name and its words, each ended by a NUL. The second is the file "conf", and the third
 * what it holds at a reload. No command is run.
 */
#include "fuzz.h"

#include "library.h"
#include "probe_command.h"
#include "recorder_settings.h"

/* More than the settings of any command. */
#define SETTINGS_BYTES (64 * KIB)

static const struct command *const commands[] = {
	&run_command,	       &daemon_command,	       &snapshot_command,     &status_command,
	&stop_command,	       &reload_command,	       &list_command,	      &info_command,
	&print_command,	       &top_command,	       &explain_command,      &kmem_command,
	&export_command,       &recover_command,       &boot_command,	      &doctor_command,
	&probe_cache_command,  &probe_list_command,    &probe_query_command,  &probe_add_command,
	&probe_remove_command, &probe_archive_command, &probe_import_command, &probe_script_command,
};

struct line {
	const struct command *command;
	char **words;
	given_options given;
	bool is_collected;
};

static void collect(void *context)
{
	struct line *line = context;
	struct arguments arguments = collect_arguments(line->command, line->words, &line->given);
	CLAIM(arguments.operand_count >= line->command->operands.least &&
	      arguments.operand_count <= line->command->operands.most &&
	      !arguments.operands[arguments.operand_count]);
	line->is_collected = true;
}

static void set_plainly(const struct line *line)
{
	AUTO_FREE void *settings = calloc(1, SETTINGS_BYTES);
	CLAIM(settings);
	struct error err;
	vec_each(each, &line->given)
		if (option_set(each->option, each->value, settings, &err) < 0)
			return;
}

static bool configure(const struct line *line, struct cursor *files,
		      struct recorder_settings *settings)
{
	struct cursor file;
	if (piece_next(files, &file))
		scratch_write("conf", file.data, file.size);
	struct error err = {""};
	int r = recorder_settings_make(settings, &line->given, !line->command->wraps_command, &err);
	CLAIM(r == 0 || *err.message);
	return r == 0;
}

static void start_and_reload(const struct line *line, struct cursor files)
{
	bool is_changed = memmem(files.data + files.offset, cursor_left(&files), PIECE_MARK,
				 strlen(PIECE_MARK));
	AUTO_VALUE(recorder_settings_clear) struct recorder_settings running;
	if (!configure(line, &files, &running))
		return;
	AUTO_VALUE(recorder_settings_clear) struct recorder_settings fresh;
	bool is_taken = configure(line, &files, &fresh);
	struct error keys;
	recorder_settings_compare(&running, &fresh, &keys);
	CLAIM(is_changed || (is_taken && !*keys.message));
}

static void parse_line(const struct command *command, char *const *words, size_t count,
		       struct cursor files)
{
	struct line line = {command};
	/* A copy, since parsing reorders it. */
	AUTO_FREE char **copy = line.words = calloc(count + 1, sizeof(*words));
	CLAIM(copy);
	memcpy(copy, words, count * sizeof(*words));
	survive_exit(collect, &line);
	if (line.is_collected && command->options == recorder_options)
		start_and_reload(&line, files);
	else if (line.is_collected)
		set_plainly(&line);
	vec_clear(&line.given);
}

static void run(struct cursor input)
{
	struct cursor line;
	piece_next(&input, &line);
	/* Each by itself, so that reading past its end is a finding. */
	VEC(char *) words = {0};
	for (const char *word; (word = cursor_string(&line));)
		CLAIM(vec_push(&words, strdup(word)));
	for (size_t i = 0; words.count && i < ARRAY_SIZE(commands); i++)
		if (strcmp(words.items[0], commands[i]->name) == 0)
			parse_line(commands[i], words.items + 1, words.count - 1, input);
	if (words.count && strcmp(words.items[0], "env") == 0 && vec_push(&words, NULL))
		library_read_environment(words.items + 1);
	vec_each(word, &words)
		free(*word);
	vec_clear(&words);
}

const struct target fuzz_options = {"options", run};
