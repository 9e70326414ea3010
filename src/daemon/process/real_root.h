/* A recorder that starts in the initramfs moves to the real root file system when init does. */
#pragma once

#include "loop.h"

#include <stdbool.h>

bool root_is_initramfs(void);
/* Checks from the loop until it has moved. Call it in each process that outlasts the initramfs. */
int real_root_follow(struct loop *loop, struct error *err);
