/* Lets the members of the group `lookback` read what is stored in a folder that is theirs. */
#pragma once

#include <stdbool.h>

#define SHARING_GROUP "lookback"

/* Whether it is that group's, readable by it, and gives it new files through the setgid bit. */
bool folder_is_shared(int dir_fd);
/* Makes a file that we have just made in such a folder readable by the group. */
void share_new_file(int dir_fd, int fd);
