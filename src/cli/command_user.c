#include "command_user.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int command_user_find(const char *text, struct command_user *ret, struct error *err)
{
	unsigned long number = strtoul(text, NULL, 10);
	bool is_number = *text && !text[strspn(text, "0123456789")] && number < UINT32_MAX;
	const struct passwd *account = getpwnam(text) ?: is_number ? getpwuid((uid_t)number) : NULL;
	if (!account && !is_number)
		return fail(err, -ENOENT, "--user: there is no user %s; give a name or a number",
			    text);
	*ret = (struct command_user){account ? account->pw_uid : (uid_t)number,
				     account ? account->pw_gid : (gid_t)number};
	if (geteuid() && geteuid() != ret->uid)
		return fail(err, -EPERM, "--user needs root");
	snprintf(ret->name, sizeof(ret->name), "%s", account ? account->pw_name : "");
	snprintf(ret->home, sizeof(ret->home), "%s", account ? account->pw_dir : "");
	return 0;
}

int command_user_become(const struct command_user *user)
{
	if (geteuid())
		return 0;
	if ((*user->name ? initgroups(user->name, user->gid) : setgroups(0, NULL)) < 0 ||
	    setgid(user->gid) < 0 || setuid(user->uid) < 0 ||
	    setenv("HOME", *user->home ? user->home : "/", 1) < 0)
		return -1;
	if (!*user->name)
		return unsetenv("USER") ?: unsetenv("LOGNAME");
	return setenv("USER", user->name, 1) ?: setenv("LOGNAME", user->name, 1);
}
