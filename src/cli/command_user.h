/* The user as whom `run --user` starts its command. */
#pragma once

#include "fail.h"

#include <limits.h>
#include <sys/types.h>

struct command_user {
	uid_t uid;
	gid_t gid;
	char name[LOGIN_NAME_MAX], home[PATH_MAX]; /* empty for a number that has no account */
};

/* Takes a name or a number. */
int command_user_find(const char *text, struct command_user *ret, struct error *err);
/* With its groups, HOME, USER and LOGNAME. Returns 0, or -1 with errno set. */
int command_user_become(const struct command_user *user);
