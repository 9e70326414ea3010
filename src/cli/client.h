/* What the commands that talk to a recorder share. */
#pragma once

#include "command.h"
#include "control_call.h"
#include "runtime_dir.h"
#include "status_output.h"

/* The folder's path must be the first member of the command's settings. */
#define RUNTIME_DIR_OPTION                                                                 \
	"runtime-dir", .value = "DIR", .type = &text_type,                                 \
		       .help = "The recorder's runtime folder; also " RUNTIME_DIR_VARIABLE \
			       "\n(that of your only running recorder)"

/* control_call(), which also tries the runtime folder of the daemon's configuration. */
int call_recorder(const char *runtime_dir, const struct bytes *request, struct bytes *reply,
		  int *ret_fd, struct error *err);
/* Sends a request, with a reason if there is one. On failure it says why, and returns false. */
bool ask_recorder(const char *runtime_dir, const char *command, const char *reason,
		  struct bytes *reply);
/* Gets a snapshot that has the profiles and no history. */
int fetch_profiles(const char *runtime_dir, struct reader **ret, struct error *err);

#define NO_SERVICE_FOLDER_TEXT \
	"no recorder has saved anything in %s; start the service, or name a snapshot"
/* That of the running recorder, or else the one that the daemon would use. The caller frees it. */
char *service_folder(const char *runtime_dir);
