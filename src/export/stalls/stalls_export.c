/* The format `stalls`: a line of flat JSON for each. */
#include "stalls_export.h"

#include "stall_reading.h"
#include "stall_rows.h"

struct taking {
	const struct export *export;
	void (*take)(void *context, const struct stall_row *row);
	void *context;
	int64_t count;
};

static bool take_if_chosen(void *context, const struct stall_row *row)
{
	struct taking *taking = context;
	const struct export *export = taking->export;
	const char *container = export->tasks.container;
	/* Times since boot mean nothing on another boot. */
	const char *boot_id = export->reader ? reader_summary(export->reader)->boot_id : NULL;
	if ((boot_id && strcmp(boot_id, row->boot_id) != 0) || row->start_ns > export->to_ns ||
	    row->start_ns + row->duration_ns < export->from_ns ||
	    !(export_has_task(export, (uint32_t)row->pid, (uint32_t)row->tid) ||
	      (container && place_is_called(row_place(row), container))))
		return true;
	taking->take(taking->context, row);
	taking->count++;
	return true;
}

int64_t export_each_stall(struct export *export,
			  void (*take)(void *context, const struct stall_row *row), void *context,
			  struct error *err)
{
	struct taking taking = {.export = export, .take = take, .context = context};
	struct stall_reading reading = {.filter.since_wall_ns = export->since_wall_ns,
					.take = take_if_chosen,
					.context = &taking};
	int r = stalls_read(&reading, (const char *[]){export->source, NULL}, export->reader, err);
	if (r == 0 && !reading.journal_files && !reading.snapshots && !export->reader)
		return fail(err, -ENOENT, "%s has no snapshot and no journal", export->source);
	if (r == 0 && !export->reader)
		say_unread_stalls(&reading);
	return r < 0 ? r : taking.count;
}

static void write_row(void *out, const struct stall_row *row)
{
	stall_row_json(out, row);
}

static int write_stalls(struct export *export, struct error *err)
{
	int64_t count = export_each_stall(export, write_row, export->out, err);
	export->events = (uint64_t)GREATER(count, 0);
	return (int)LESSER(count, 0);
}

const struct exporter export_stalls = {.name = "stalls",
				       .endings = ".jsonl .ndjson ",
				       .has_only_stalls = true,
				       .is_text = true,
				       .write = write_stalls};
