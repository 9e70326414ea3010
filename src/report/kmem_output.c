#include "kmem_output.h"

#include <inttypes.h>
#include <stdio.h>

#define COLUMNS "%11s %10s %10s %6s %10s %10s %10s %10s  %s"

static uint64_t waste_bytes(const struct kmem_figures *figures)
{
	return figures->granted_bytes - LESSER(figures->requested_bytes, figures->granted_bytes);
}

static void show_figures(const struct kmem_figures *figures, const char *title)
{
	char waste[16], live[64];
	struct error last;
	error_set(&last, figures->maybe_live ? "%s; up to %s more live" : "%s", title,
		  count_text(figures->maybe_live).text);
	snprintf(waste, sizeof(waste), "%.0f%%",
		 100.0 * (double)waste_bytes(figures) / (double)GREATER(figures->granted_bytes, 1));
	snprintf(live, sizeof(live), "%s%s",
		 figures->unseen_frees && figures->live && !figures->maybe_live ? "<=" : "",
		 count_text(figures->live).text);
	output_line(&results, COLUMNS, count_text(figures->allocations).text,
		    size_text(figures->requested_bytes).text,
		    size_text(figures->granted_bytes).text, waste,
		    count_text(figures->remote_frees).text, size_text(figures->peak_bytes).text,
		    live, size_text(figures->live_bytes).text, last.message);
}

static struct error title_of(const struct kmem_row *row)
{
	struct error title = {"?"};
	if (row->name && row->address)
		error_set(&title, "%s+%#" PRIx64 "%s%s%s", row->name, row->offset,
			  row->module ? " [" : "", row->module ? row->module : "",
			  row->module ? "]" : "");
	else if (row->name)
		error_set(&title, "%s", row->name);
	else if (row->address)
		error_set(&title, "%#" PRIx64, row->address);
	else if (row->object_bytes)
		error_set(&title, "? (of %" PRIu64 "-byte objects)", row->object_bytes);
	return title;
}

static void show_table(const struct kmem_allocator *allocator, const struct kmem_table *table,
		       const char *title, uint64_t rows)
{
	output_raw(&results, "\n");
	output_line(&results, COLUMNS, "ALLOCATIONS", "REQUESTED", "GRANTED", "WASTE", "OTHER CPU",
		    "PEAK", "LIVE", "LIVE BYTES", title);
	for (size_t i = 0; i < LESSER(table->rows.count, rows); i++)
		show_figures(&table->rows.items[i].figures,
			     title_of(&table->rows.items[i]).message);
	struct error total;
	error_set(&total, "in all %s", count_text(table->rows.count).text);
	show_figures(&allocator->total, table->rows.count > rows ? total.message : "in all");
}

static void show_remarks(const struct kmem_allocator *allocator, const char *things)
{
	const struct kmem_figures *total = &allocator->total;
	if (total->failures)
		output_line(&results, "%s allocations of %s failed.",
			    count_text(total->failures).text, things);
	if (allocator->older_frees)
		output_line(&results, "%s %s were freed whose allocation is not in the recording.",
			    count_text(allocator->older_frees).text, things);
	if (total->unseen_frees)
		output_line(
			&results,
			"%s %s were freed without an event, as bulk frees are; <= marks the rows where more may have been.",
			count_text(total->unseen_frees).text, things);
}

static void show_bounds(const struct kmem_report *report)
{
	if (report->missing_events)
		output_line(
			&results,
			"%s events are missing, so the totals are only lower bounds, and LIVE and PEAK may be too low: they count nothing from before a gap.",
			count_text(report->missing_events).text);
	if (report->ends_abruptly)
		output_line(
			&results,
			"The last segment is unfinished, so the totals are only lower bounds, and LIVE is an estimate.");
	if (report->coverage.lacks_allocations)
		output_line(
			&results,
			"Some allocations were filtered out or not recorded, so the totals are only lower bounds.");
	if (report->coverage.lacks_frees)
		output_line(
			&results,
			"Some frees were filtered out or not recorded, so LIVE and PEAK may be too high; record 'kmem:*'.");
	else if (report->is_scoped)
		output_line(
			&results,
			"Frees by tasks outside the scope were not recorded, so LIVE and PEAK may be too high; record with --all.");
}

static void show_text(const struct kmem_report *report, const struct kmem_choice *choice)
{
	output_line(&results, "Kernel allocations in %s, from %s to %s",
		    duration_text(report->end_ns - report->start_ns).text,
		    seconds_text(report->start_ns).text, seconds_text(report->end_ns).text);
	show_bounds(report);
	const struct kmem_allocator *slab = &report->slab, *pages = &report->pages;
	bool has_page_sites = pages->sites.rows.count > 1 ||
			      (pages->sites.rows.count && pages->sites.rows.items->address);
	if (report->coverage.has_slab && choice->with_sites)
		show_table(slab, &slab->sites, "SLAB CALL SITE", choice->rows);
	if (report->coverage.has_slab && choice->with_caches)
		show_table(slab, &slab->caches, "SLAB CACHE", choice->rows);
	if (has_page_sites && choice->with_sites)
		show_table(pages, &pages->sites, "PAGE CALL SITE", choice->rows);
	if (report->coverage.has_pages && choice->with_caches)
		show_table(pages, &pages->caches, "PAGE ORDER", choice->rows);

	output_raw(&results, "\n");
	output_line(&results, "OTHER CPU counts frees on another CPU than the allocation's.");
	if (choice->slab_objects_before)
		output_line(&results, "At the boot, " SLABS_BEFORE_TEXT ".",
			    count_text(strtoull(choice->slab_objects_before, NULL, 10)).text);
	show_remarks(slab, "slab objects");
	show_remarks(pages, "blocks of pages");
	if (pages->total.allocations && !has_page_sites && choice->with_sites)
		output_line(&results,
			    "For the call sites of pages, add -e kmem:mm_page_alloc/%sstack/.",
			    choice->is_streamed ? "stream," : "");
}

static void json_figures(struct json *json, const struct kmem_figures *figures)
{
	json_number(json, "allocations", figures->allocations);
	json_number(json, "failures", figures->failures);
	json_number(json, "requested_bytes", figures->requested_bytes);
	json_number(json, "granted_bytes", figures->granted_bytes);
	json_number(json, "waste_bytes", waste_bytes(figures));
	json_number(json, "frees", figures->frees);
	json_number(json, "remote_frees", figures->remote_frees);
	json_number(json, "unseen_frees", figures->unseen_frees);
	json_number(json, "peak_bytes", figures->peak_bytes);
	json_number(json, "live", figures->live);
	json_number(json, "live_bytes", figures->live_bytes);
	json_number(json, "live_requested_bytes", figures->live_requested_bytes);
	json_number(json, "maybe_live", figures->maybe_live);
	json_number(json, "maybe_live_bytes", figures->maybe_live_bytes);
}

static void json_table(struct json *json, const char *key, const struct kmem_table *table,
		       bool of_sites, uint64_t rows)
{
	json_open(json, key, "[");
	for (size_t i = 0; i < LESSER(table->rows.count, rows); i++) {
		const struct kmem_row *row = &table->rows.items[i];
		json_open(json, NULL, "{");
		json_string(json, of_sites ? "function" : "name", row->name);
		if (of_sites) {
			json_number_if(json, "function_offset", row->name, row->offset);
			json_string(json, "module", row->module);
			if (row->address)
				json_address(json, "address", row->address);
			else
				json_null(json, "address");
		} else if (row->object_bytes) {
			json_number(json, "object_bytes", row->object_bytes);
		}
		json_figures(json, &row->figures);
		json_close(json, "}");
	}
	json_close(json, "]");
}

static void json_allocator(struct json *json, const char *key,
			   const struct kmem_allocator *allocator, const char *caches_key,
			   const struct kmem_choice *choice)
{
	if (!allocator) {
		json_null(json, key);
		return;
	}
	json_open(json, key, "{");
	json_figures(json, &allocator->total);
	json_number(json, "older_frees", allocator->older_frees);
	json_table(json, "sites", &allocator->sites, true, choice->with_sites ? choice->rows : 0);
	json_table(json, caches_key, &allocator->caches, false,
		   choice->with_caches ? choice->rows : 0);
	json_close(json, "}");
}

static void show_json(const struct kmem_report *report, const struct kmem_choice *choice,
		      const char *path)
{
	static const char *const bounds[] = {"exact", "lower", "upper", "estimate"};
	struct json json = json_result();
	json_string(&json, "path", path);
	json_number(&json, "start_ns", report->start_ns);
	json_number(&json, "end_ns", report->end_ns);
	json_number(&json, "missing_events", report->missing_events);
	json_open(&json, "bounds", "{");
	json_string(&json, "allocations", bounds[report->allocations]);
	json_string(&json, "frees", bounds[report->frees]);
	json_string(&json, "live", bounds[report->live]);
	json_close(&json, "}");
	json_number_if(&json, "slab_objects_before", choice->slab_objects_before,
		       choice->slab_objects_before ? strtoull(choice->slab_objects_before, NULL, 10)
						   : 0);
	json_allocator(&json, "slab", report->coverage.has_slab ? &report->slab : NULL, "caches",
		       choice);
	json_allocator(&json, "pages", report->coverage.has_pages ? &report->pages : NULL, "orders",
		       choice);
	json_close(&json, "}");
}

static uint64_t rank(const struct kmem_figures *of, enum kmem_order order)
{
	uint64_t ranks[KMEM_ORDER_END] = {of->granted_bytes, of->allocations,
					  waste_bytes(of),   of->remote_frees,
					  of->peak_bytes,    of->live_bytes + of->maybe_live_bytes};
	return ranks[order];
}

static int highest_first(const void *left, const void *right, void *context)
{
	const struct kmem_row *a = left, *b = right;
	const enum kmem_order *order = context;
	uint64_t of_a = rank(&a->figures, *order), of_b = rank(&b->figures, *order);
	return COMPARE(of_b, of_a) ?: COMPARE(b->figures.allocations, a->figures.allocations);
}

void show_kmem(struct kmem_report *found, const struct reader *reader, struct kmem_choice choice,
	       const char *path, bool is_json)
{
	struct kmem_table *tables[] = {&found->slab.sites, &found->slab.caches, &found->pages.sites,
				       &found->pages.caches};
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		if (tables[i]->rows.count)
			qsort_r(tables[i]->rows.items, tables[i]->rows.count,
				sizeof(struct kmem_row), highest_first, &choice.order);
	const struct summary *first = &reader_parts(reader)->all.items[0]->summary;
	choice.slab_objects_before = first->slab_objects_before;
	choice.is_streamed = reader_summary(reader)->streamed & 1U << STREAM_TRACE;
	if (is_json)
		show_json(found, &choice, path);
	else
		show_text(found, &choice);
	say_notices(summary_is_boot(first) ? first : reader_summary(reader));
	struct extent extent = reader_extent(reader);
	if (choice.from_ns > extent.end_ns || choice.to_ns < extent.start_ns)
		say("note: no event is selected; the recording runs from %s to %s",
		    seconds_text(extent.start_ns).text, seconds_text(extent.end_ns).text);
	else if (found->start_ns > GREATER(choice.from_ns, extent.start_ns))
		say("note: before %s, events had been overwritten%s",
		    seconds_text(found->start_ns).text,
		    choice.is_streamed ? ", or rotated out; see --keep-size"
				       : "; /stream/ keeps them all");
}
