/* What `run` and `daemon` share. */
#pragma once

#include "command.h"
#include "recorder_process.h"

/* Reads the options and the configuration. Exits on wrong usage, and after --check. */
struct arguments parse_recorder_arguments(struct recorder_process *process,
					  const struct command *command, char **argv);
