/* Makes one snapshot file of some contents. It may block, so it runs in a worker. */
#pragma once

#include "contents.h"
#include "worker.h"

/* Of any worker that writes a recording. It may have to read the kernel's symbols itself. */
#define CAN_SAVE (CAN_INSPECT | CAN(DAC_OVERRIDE) | CAN(SYSLOG))

struct saved {
	char path[PATH_MAX];
	uint64_t number, bytes, events;
};

/* Appends a pair for each member. */
void saved_encode(const struct saved *saved, struct bytes *pairs);

/* Takes over the state records. Returns when the file is durable under its final name. */
int save_snapshot(struct contents *contents, const char *dir, struct saved *ret, struct error *err);
/* The same into a file of the caller's, such as one in memory. `what` is for the message. */
int save_unstored(struct contents *contents, int fd, const char *what, struct error *err);
/* Stores such a file after all, with the summary that the contents have now. */
int save_copy(int fd, struct contents *contents, const char *dir, struct saved *ret,
	      struct error *err);
/* The last step of save_snapshot(), for a draft that has been written. */
int save_publish(struct draft *draft, struct contents *contents, struct saved *ret,
		 struct error *err);
