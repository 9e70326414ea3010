/* What the commands of `lookback probe` share. */
#pragma once

#include "build_choice.h"
#include "command.h"
#include "probe_output.h"

extern const struct command probe_cache_command, probe_list_command, probe_query_command,
	probe_add_command, probe_remove_command, probe_archive_command, probe_import_command,
	probe_script_command;

/* Resolves what the user has typed, and says what was forced. Exits on wrong usage. Clear
 * `resolved` also after a failure. */
int resolve_operand(const struct command *command, const char *typed,
		    const struct probe_options *options, enum probe_use use,
		    struct resolved *resolved, struct error *err);
