/* Writes a recording in another format. Each format is one exporter, in one file. */
#pragma once

#include "output.h"
#include "reader.h"
#include "task_choice.h"

/* Fill in the first part. */
struct export
{
	struct reader *reader; /* it may be NULL for a format that has only stalls */
	const char *source;    /* the reader's path */
	uint64_t from_ns, to_ns;
	struct task_choice tasks;
	bool is_off_cpu;		   /* of a profile */
	uint64_t since_wall_ns;		   /* of stalls */
	const struct stall_groups *groups; /* for the summary's page, which needs nothing else */
	const struct diff_page *diff;	   /* and so for the page of `diff` */

	struct output *out;	/* for a file */
	int dir_fd;		/* for a folder */
	const char *draft_path; /* for a format that needs its file's path */
	uint64_t events;	/* that went into it */
	struct error remark;	/* for the user; may be empty */
};

struct exporter {
	const char *name;
	const char *endings; /* of file names, each followed by a space */
	bool is_folder, needs_seeking, needs_path, is_profile, has_only_stalls, is_text;
	/* A failure to write stays in `out`. */
	int (*write)(struct export *export, struct error *err);
};

extern const struct exporter export_html, export_perf, export_perfetto, export_ctf, export_pprof,
	export_folded, export_lbk, export_stalls, export_sqlite, export_otlp, export_summary_page,
	export_diff_page;

/* Ends with NULL. */
extern const struct exporter *const exporters[];

/* To a path, where it appears whole or not at all; "-" is standard output. */
int export_to(const struct exporter *exporter, struct export *export, const char *path,
	      struct error *err);

/* The rest is for exporters. */

/* The chosen times, within those of the recording. */
uint64_t export_start_ns(const struct export *export);
uint64_t export_end_ns(const struct export *export);
/* Before this, the main file lacks some CPU's switches, so no thread's state is sure. */
uint64_t export_switches_from_ns(const struct export *export);
bool export_has_event(const struct export *export, const struct event *event);
bool export_has_task(const struct export *export, uint32_t pid, uint32_t tid);
/* Steps to the next chosen event or gap. Returns 1, 0 at the end or once writing has failed, or a
 * negative errno. */
int export_next(struct export *export, const struct event **ret, struct error *err);
/* Another reader of the same times, for these streams: a bit for each. */
int export_reopen(const struct export *export, unsigned streams, struct reader **ret,
		  struct error *err);

#define UNKNOWN_NAME "<...>"

static inline const char *thread_name(const struct thread *thread)
{
	return thread && thread->named ? thread->name : UNKNOWN_NAME;
}

static inline void output_bytes(struct output *out, const struct bytes *bytes)
{
	output_long(out, (const char *)bytes->data, bytes->size);
}
