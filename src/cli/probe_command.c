#include "probe_command.h"

int resolve_operand(const struct command *command, const char *typed,
		    const struct probe_options *options, enum probe_use use,
		    struct resolved *resolved, struct error *err)
{
	struct probe_request request;
	if (probe_request_parse(typed, &request, err) < 0)
		usage_error(command, "%s", err->message);
	int r = probe_resolve(&request, options, use, resolved, err);
	if (r == 0 && *resolved->warning.message)
		say("warning: " FORCED_TEXT ": %s", resolved->warning.message);
	return r;
}

static const struct command *const subcommands[] = {
	&probe_cache_command,  &probe_list_command,   &probe_query_command,
	&probe_add_command,    &probe_remove_command, &probe_archive_command,
	&probe_import_command, &probe_script_command, NULL,
};

const struct command probe_command = {
	.name = "probe",
	.summary = "Cache functions' arguments, to probe machines without debuginfo",
	.details = "Build the cache where the debuginfo is, ship it, and record by name with\n"
		   "-e probe:NAME or -e probe:NAME@BINARY. The build-id is checked every time.",
	.example =
		"lookback probe cache vmlinux\n  lookback probe archive -o kernel.lbp vmlinux\n  sudo lookback probe import kernel.lbp",
	.subcommands = subcommands,
};
