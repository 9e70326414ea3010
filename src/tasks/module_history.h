/* When modules come and go, and the names of their code that is gone by the time of a snapshot. */
#pragma once

#include "summary.h"
#include "vec.h"

struct module_history;

/* NULL on a kernel without modules or BTF. */
struct module_history *module_history_new(void);
/* Both accept NULL. */
void module_history_free(struct module_history *history);
/* Appends what has been reported to a record string. */
void module_history_drain(struct module_history *history, struct bytes *records);
/* Readable when there is something. */
int module_history_fd(const struct module_history *history);
/* Adds the runs of its BPF programs that the kernel skipped. Accepts NULL. */
void module_history_count_skipped(const struct module_history *history, struct summary *summary);
