/* What a command is, how its arguments are read, and how it talks to the user. */
#pragma once

#include "option.h"
#include "reports.h"

#define EXIT_USAGE 2
#define PRIVATE_TEXT "snapshots are private to the user who recorded them, so try sudo"
/* In the row of an option: its member of the command's `struct settings`. */
#define SETTING(member) STORED_IN(struct settings, member)

struct arguments {
	char **operands; /* ends with NULL */
	size_t operand_count;
	bool json;
};

struct command {
	const char *name, *summary;
	struct {
		const char *usage;
		size_t least, most;
	} operands;
	const char *details, *example;
	const struct option *options; /* ends with an empty one */
	bool wraps_command; /* options end at the first operand, and wrong usage exits with 125 */
	bool shows_frames;  /* and so looks here for the names that a snapshot lacks */
	/* Returns the exit status. argv[0] is the first argument after the command's name. */
	int (*run)(char **argv);
	const struct command *const *subcommands; /* in place of `run`; ends with NULL */
};

extern const struct command run_command, daemon_command, snapshot_command, status_command,
	stop_command, reload_command, list_command, info_command, print_command, top_command,
	explain_command, summary_command, diff_command, kmem_command, export_command,
	recover_command, boot_command, probe_command, doctor_command;

/* Reads the options into `settings`. Exits after --help, and on wrong usage. Reorders argv. */
struct arguments parse_arguments(const struct command *command, char **argv, void *settings);

/* The same, but it only lists the options, since a recorder sets them anew at each reload. */
struct arguments collect_arguments(const struct command *command, char **argv,
				   given_options *given);

void print_help(const struct command *command);
int usage_status(const struct command *command);
/* Says what is wrong and where the help is, and exits. */
_Noreturn void usage_error(const struct command *command, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Flushes the results, and returns `status` unless that failed. */
int finish(int status);

/* Says the message, and returns EXIT_FAILURE. */
int report(const struct error *err);
/* Opens a snapshot, or says why not and returns NULL. */
struct reader *open_snapshot(const char *path);

/* The start of the row of a reader's option. */
#define CONTAINER_FILTER_OPTION                           \
	"container", .value = "NAME", .type = &text_type, \
		     .help = "Only this container, pod or unit of systemd's"
