/* What the commands that talk to a recorder share. */
#pragma once

#include "command.h"
#include "control.h"
#include "runtime_dir.h"

/* For settings that begin with the folder's path. */
#define RUNTIME_DIR_OPTION                                                          \
	{                                                                           \
		"runtime-dir", 0, "DIR",                                            \
			"The recorder's runtime folder; also " RUNTIME_DIR_VARIABLE \
			"\n(that of your only running recorder)",                   \
			set_text, 0                                                 \
	}

/* Sends a request, with a reason if there is one. False after saying why it failed. */
static inline bool ask_recorder(const char *runtime_dir, const char *command, const char *reason,
				struct bytes *reply)
{
	AUTO_VALUE(bytes_clear) struct bytes request = {0};
	pairs_add(&request, "command", command);
	if (reason)
		pairs_add(&request, "reason", reason);
	struct error err;
	return control_call(runtime_dir, &request, reply, NULL, &err) == 0 || !report(&err);
}
