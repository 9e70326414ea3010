/* The folder through which a recorder is found. One recorder holds it at a time. */
#pragma once

#include "recorder_config.h"

#include <sys/types.h>

#define CONTROL_SOCKET_NAME "control"

struct runtime_dir {
	char *path; /* absolute; NULL while not held */
	int fd, lock_fd;
	bool created;
	bool is_left; /* its rings stay at the release; at first, true if it was left to us */
};

/* Removes the private folders that killed recorders have left. Returns whether there were any. */
bool runtime_dirs_sweep(void);
/* Sweeps first. With a NULL path, it makes a private folder. */
int runtime_dir_claim(const char *path, struct runtime_dir *ret, struct error *err);
/* Removes what we put there. Accepts one that is all zeros. */
void runtime_dir_release(struct runtime_dir *dir);

/*
 * The pid of the recorder that holds a folder: 0 for none, and -1 if it is not known. The holder
 * must not ask, since it would lose its lock.
 */
pid_t runtime_dir_holder(int dir_fd);
/* Tells clients that the holder is starting, reloading or cleaning up, and may long be silent. */
void runtime_dir_set_busy(const struct runtime_dir *dir, bool is_busy);
bool runtime_dir_is_busy(int dir_fd);

/* Whether a recorder has used it, and not cleaned up. */
bool runtime_dir_was_used(const char *path);

/*
 * The folder that the option or the environment names, or else that of the caller's only recorder.
 * The caller frees it.
 */
int runtime_dir_find(const char *option, char **ret, struct error *err);

/* Leaves anything else of that name alone. */
void remove_socket(int dir_fd, const char *name);
