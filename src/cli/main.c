#include "command.h"
#include "descriptors.h"
#include "late_names.h"
#include "page_layout.h"
#include "part.h"

#include <fcntl.h>
#include <stdio.h>

static const struct command *const commands[] = {
	&run_command,	  &daemon_command,  &snapshot_command, &status_command, &stop_command,
	&reload_command,  &list_command,    &info_command,     &print_command,	&top_command,
	&explain_command, &summary_command, &diff_command,     &kmem_command,	&export_command,
	&recover_command, &boot_command,    &probe_command,    &doctor_command, NULL,
};

/* "cache" for "probe cache". */
static const char *last_word(const struct command *command)
{
	const char *space = strrchr(command->name, ' ');
	return space ? space + 1 : command->name;
}

static void print_commands(FILE *to, const struct command *const *list)
{
	fprintf(to, "Commands:\n");
	for (; *list; list++)
		fprintf(to, "  %-10s%s\n", last_word(*list), (*list)->summary);
}

/* Lists the parent's subcommands, or all commands if it is NULL. */
static void print_overview(FILE *to, const struct command *parent)
{
	if (parent) {
		fprintf(to, "Usage: lookback %s COMMAND [OPTIONS]\n\n%s.\n\n%s\n\n", parent->name,
			parent->summary, parent->details);
		print_commands(to, parent->subcommands);
		fprintf(to,
			"\n`lookback %s COMMAND --help` gives a command's options.\n\nExample:\n  %s\n",
			parent->name, parent->example);
		return;
	}
	fprintf(to,
		"Usage: lookback COMMAND [OPTIONS]\n\n"
		"An always-on flight recorder for Linux. It keeps the last seconds of scheduling\n"
		"and CPU samples in memory, saves them when something stalls, and says why.\n\n");
	print_commands(to, commands);
	fprintf(to,
		"\n`lookback COMMAND --help` gives a command's options; `lookback --version` the "
		"version.\n\nExample:\n  sudo lookback run --slow runq=20ms -- make\n"
		"  sudo lookback list\n");
}

static const struct command *find_command(const struct command *parent, const char *name)
{
	struct suggestion suggestion = {.typed = name};
	for (const struct command *const *each = parent ? parent->subcommands : commands; *each;
	     each++) {
		if (strcmp(name, last_word(*each)) == 0)
			return *each;
		suggestion_consider(&suggestion, last_word(*each));
	}
	if (name[0] == '-')
		usage_error(parent, "the command comes first, and options such as %.64s after it",
			    name);
	if (suggestion.best)
		usage_error(parent, "unknown command '%.64s'; did you mean '%s'?", name,
			    suggestion.best);
	usage_error(parent, "unknown command '%.64s'", name);
}

static bool asks_for_help(const char *word)
{
	return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

static int dispatch(char **words)
{
	const struct command *command = NULL;
	bool helps = false;
	for (; *words && (!command || command->subcommands); words++) {
		if (asks_for_help(*words))
			helps = true;
		else
			command = find_command(command, *words);
	}
	if (!command || command->subcommands) {
		print_overview(helps ? stdout : stderr, command);
		return helps ? EXIT_SUCCESS : EXIT_USAGE;
	}
	if (helps) {
		print_help(command);
		return EXIT_SUCCESS;
	}
	struct error err;
	/* `run` raises the limit on descriptors after its fork, so that the child keeps its own. */
	if (!command->wraps_command && descriptors_prepare(&err) < 0)
		return report(&err);
	part_find_names = command->shows_frames ? late_names_find : NULL;
	return command->run(words);
}

/* If standard error were closed, a snapshot could be opened as descriptor 2 and get messages. */
static void occupy_standard_fds(void)
{
	int fd;
	do
		fd = open("/dev/null", O_RDWR);
	while (fd >= 0 && fd <= STDERR_FILENO);
	close_fd(&fd);
}

int main(int argc, char **argv)
{
	occupy_standard_fds();
	if (argc > 1 && (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0)) {
		printf("lookback %s (snapshot format %d)\n", LOOKBACK_VERSION, FORMAT_VERSION);
		return finish(EXIT_SUCCESS);
	}
	return finish(dispatch(argv + 1));
}
