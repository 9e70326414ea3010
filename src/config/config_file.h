/* The syntax of a configuration file, as lookback.conf(5) describes it. */
#pragma once

#include "fail.h"
#include "vec.h"

#define CONFIG_PATH_DEFAULT "/etc/lookback/lookback.conf"
#define CONFIG_VARIABLE "LOOKBACK_CONFIG"

struct config_entry {
	char *key;   /* in lower case, with dashes */
	char *value; /* NULL if the key stands alone */
	unsigned line;
};

/* All zeros is an empty one. Clear it also after a failure. */
struct config_file {
	VEC(struct config_entry) entries;
};

/* The daemon's file: the one that the environment names, the usual one if it exists, or NULL. */
const char *config_path_default(void);
int config_file_read(const char *path, struct config_file *file, struct error *err);
void config_file_clear(struct config_file *file);

/* What the daemon's file says of a key, or NULL, also if it cannot be read. The caller frees it. */
char *config_daemon_value(const char *key);
