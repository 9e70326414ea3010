#include "sharing.h"

#include "fileio.h"

#include <grp.h>
#include <string.h>
#include <sys/stat.h>

bool folder_is_shared(int dir_fd)
{
	struct stat status;
	if (fstat(dir_fd, &status) < 0 || (~status.st_mode & (S_ISGID | S_IRGRP)))
		return false;
	/* Not getgrgid(), which may wait for a directory server. */
	AUTO(fclose) FILE *groups = fopen("/etc/group", "re");
	for (const struct group *group; groups && (group = fgetgrent(groups));)
		if (strcmp(group->gr_name, SHARING_GROUP) == 0)
			return group->gr_gid == status.st_gid;
	return false;
}

void share_new_file(int dir_fd, int fd)
{
	/* Where modes cannot be set, the file stays its owner's. */
	if (folder_is_shared(dir_fd))
		fchmod(fd, 0640);
}
