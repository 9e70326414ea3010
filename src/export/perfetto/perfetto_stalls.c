#include "perfetto_stalls.h"

#include "formatted.h"
#include "stall_rows.h"
#include "stalls_export.h"

struct writing {
	struct perfetto_trace *trace;
	const struct export *export;
	struct item item;
};

static void add_text(struct item *item, const char *name, const char *text)
{
	if (*text)
		item_add_text(item, name, text);
}

/* Stalls overlap in any way, and so each has its own track. Perfetto folds those of one name. */
static void add_slice(struct writing *writing, const struct stall_row *row, struct track track,
		      const char *name)
{
	perfetto_slice(writing->trace,
		       (struct mark){.time_ns = row->start_ns,
				     .track = perfetto_describe(writing->trace, track),
				     .name = name,
				     .values = writing->item.values,
				     .count = writing->item.count,
				     .flow = row->id},
		       row->start_ns + row->duration_ns);
}

/* A row says for how long a thread was in the chain, but not when. */
static void add_link(struct writing *writing, const struct stall_row *row, size_t step)
{
	const struct row_link *link = &row->links[step];
	if (!link->pid || !link->tid)
		return;
	struct item *item = &writing->item;
	struct hex_text id = hex_text(row->id);
	item_begin(item, "link", row->start_ns);
	item_add_text(item, "stall", id.text);
	item_add_number(item, "step", VALUE_UINT, step);
	item_add_number(item, "share_ns", VALUE_UINT, link->duration_ns);
	add_text(item, "waiting_for", link->waiting_for);
	add_text(item, "function", link->function);
	add_text(item, "file", link->file);
	if (link->line)
		item_add_number(item, "line", VALUE_UINT, link->line);
	struct track thread = perfetto_thread_track((uint32_t)link->pid, (uint32_t)link->tid, NULL);
	add_slice(writing, row,
		  (struct track){.kind = OF_SPAN,
				 .uuid = hash_words((uint64_t[]){STALLS_TRACK, row->id, step}, 3),
				 .parent = perfetto_describe(writing->trace, thread),
				 .name = "In a stall's chain"},
		  formatted("%s of this stall%s%s%s%s", duration_text(link->duration_ns).text,
			    *link->waiting_for ? ", waiting for " : "", link->waiting_for,
			    *link->function ? ", in " : "", link->function)
			  .text);
}

static void add_stall(void *context, const struct stall_row *row)
{
	struct writing *writing = context;
	/* A journal goes further back than the events. */
	if (row->start_ns + row->duration_ns < export_start_ns(writing->export) ||
	    row->start_ns > export_end_ns(writing->export))
		return;
	struct item *item = &writing->item;
	struct hex_text id = hex_text(row->id), fingerprint = hex_text(row->fingerprint);
	item_begin(item, "stall", row->start_ns);
	add_text(item, "verdict", row->verdict);
	add_text(item, "advice", row->advice);
	add_text(item, "kind", row->kind);
	add_text(item, "id", id.text);
	add_text(item, "fingerprint", fingerprint.text);
	item_add_number(item, "open", VALUE_UINT, row->open);
	add_slice(writing, row,
		  (struct track){.kind = OF_SPAN,
				 .uuid = hash_words((uint64_t[]){STALLS_TRACK, row->id}, 2),
				 .name = "Stalls"},
		  formatted("%s: %s", row->service, stall_row_title(row).message).text);
	for (size_t step = 0; step < row->link_count; step++)
		add_link(writing, row, step);
}

void perfetto_add_stalls(struct perfetto_trace *trace, struct export *export)
{
	struct writing writing = {.trace = trace, .export = export};
	struct error cause;
	/* The events of a file that has lost its summary are still worth having. */
	if (export_each_stall(export, add_stall, &writing, &cause) < 0)
		error_set(&export->remark, "it has no stalls: %s", cause.message);
}
