/* Keeps a file equal to some pages in memory. It finds what to write by reading the file. */
#pragma once

#include "page.h"

#define MIRROR_BATCH_PAGES 32

struct mirror_file {
	int fd, error;
	const struct page *old; /* what the file holds */
	size_t old_count;
	bool is_changed;
	uint64_t batch_slot;
	size_t batch_count;
	struct page batch[MIRROR_BATCH_PAGES];
};

/* Makes it if need be. Failures are kept for mirror_file_sync(). */
void mirror_file_open(struct mirror_file *file, int dir_fd, const char *name);
void mirror_file_close(struct mirror_file *file);

/* Whether the file has as much of a ring's page as there is. */
bool mirror_file_has(const struct mirror_file *file, uint64_t slot, const struct page *live);
/* 0 for a slot that was empty. */
uint64_t mirror_file_sequence(const struct mirror_file *file, uint64_t slot);
void mirror_file_put(struct mirror_file *file, uint64_t slot, const struct page *page);
/* The same, unless the file has these very bytes. */
void mirror_file_update(struct mirror_file *file, uint64_t slot, const struct page *page);
/* Makes all that has been put durable. Returns the first failure, as a negative errno. */
int mirror_file_sync(struct mirror_file *file);
