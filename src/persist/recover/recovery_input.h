/* All that one source holds of recordings whose recorder may be gone. It only reads. */
#pragma once

#include "scan.h"

/* In a boot's folder under --persist; see docs/format.md. */
#define BOOT_FOLDER_PREFIX "boot-"
#define MIRROR_SUFFIX ".pages"
/* It says that ftrace's persistent buffer has this boot's events, and they are added to it. */
#define UNREAD_BUFFER_NAME "unread-buffer" MIRROR_SUFFIX
#define BUFFER_NAME "buffer" MIRROR_SUFFIX
/* It says that the folder of rings holds copies. */
#define MIRRORED_RINGS_NAME "rings-are-mirrored"

/* What a recovery can learn from the running kernel. The caller supplies it, since it needs BPF. */
struct running_machine {
	/* As pins_visit_pages() and seed_tasks(). */
	void (*visit_pinned)(const char *runtime_dir,
			     void (*visit)(void *context, const struct page *pages, size_t count),
			     void *context);
	void (*read_tasks)(struct bytes *records);
};

struct recovery_input {
	struct page_collection collection;
	struct scan scan; /* the caller may set its progress callback */
	int rings_fd;	  /* a folder of programs' rings, or negative */
	uint64_t pins_ns; /* when pinned rings were copied; 0 if there were none */
	bool has_unread_buffer, has_mirrored_rings;
	const char *source; /* "dump", "core" or "rings"; NULL for a folder */
};

/* Close it also after a failure. */
int recovery_input_open(const char *scratch_dir, struct recovery_input *input, struct error *err);
void recovery_input_close(struct recovery_input *input);

int recovery_input_add_file(struct recovery_input *input, const char *path, struct error *err);
/* Its mirror, and the programs' rings in it or in its folder for them. */
int recovery_input_add_folder(struct recovery_input *input, const char *path, struct error *err);
void recovery_input_add_pins(struct recovery_input *input, const struct running_machine *machine,
			     const char *runtime_dir);

/* The boot of the most valuable ring in `rings_fd`. False if there is none. */
bool recovery_input_rings_boot(const struct recovery_input *input, uint8_t boot_id[16]);
/* Scans the files in `rings_fd` that are no readable rings of that boot, as it would a dump. */
void recovery_input_add_odd_rings(struct recovery_input *input);
