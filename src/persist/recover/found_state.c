#include "found_state.h"

#include "found_rings.h"
#include "state_log.h"

static bool is_whole(struct found version)
{
	each_found(page, version)
		if (page_is_damaged(page) || page->header.chain != version.count)
			return false;
	return true;
}

struct found found_fact(struct found recording, enum fact_kind kind)
{
	struct found facts = found_stream(recording, STREAM_FACTS), versions, newest = {0},
		     whole = {0};
	do
		versions = found_next_writer(&facts);
	while (versions.count && versions.pages->header.writer != kind);
	for (size_t first = 0; first < versions.count; first += newest.count) {
		newest = (struct found){versions.pages + first};
		while (first + newest.count < versions.count &&
		       newest.pages[newest.count].header.base_time ==
			       newest.pages->header.base_time)
			newest.count++;
		whole = is_whole(newest) ? newest : whole;
	}
	return whole.count ? whole : newest;
}

void found_fact_bytes(struct found recording, enum fact_kind kind, struct bytes *data)
{
	struct found fact = found_fact(recording, kind);
	fact_append(fact.pages, fact.count, data);
}

/* A state page's `events_before` is its place in its copy. */
static uint64_t copy_of(const struct page *page)
{
	return page->header.sequence - page->header.events_before;
}

struct found_state found_state_read(struct found recording, struct bytes *records)
{
	struct found all = found_stream(recording, STREAM_STATE);
	const struct page *first = NULL, *last = NULL;
	each_found(page, all) {
		if (page_is_damaged(page))
			continue;
		if (!page->header.events_before && page->header.chain == STATE_COPY_WHOLE)
			first = page;
		last = page;
	}
	struct found_state state = {.settled_ns = first ? first->header.base_time : 0,
				    .is_there = last};
	uint64_t copy = first ? copy_of(first) : last ? copy_of(last) : 0, next = 0;
	each_found(page, all) {
		if (copy_of(page) != copy)
			continue;
		state.missing_pages += page->header.events_before - next + page_is_damaged(page);
		next = page->header.events_before + 1;
		bytes_append(records, page->data, page->header.committed_bytes);
	}
	return state;
}

static void add_name(struct record *record, struct bytes *records)
{
	struct name_report report;
	if (record->tag != TAG_SIZED || record->type != NAME_RECORD ||
	    !cursor_copy(&record->body, &report, sizeof(report)))
		return;
	report.name[sizeof(report.name) - 1] = '\0';
	bool is_new = report.flags & NAME_IS_NEW;
	state_record_append(records, &(struct state_record){
					     .type = STATE_THREAD,
					     .time_ns = record->time,
					     .thread = {report.pid, report.tid, report.parent_pid,
							.flags = is_new ? THREAD_NEW : 0},
					     .text = {report.name}});
	if ((is_new && report.pid == report.tid) || (report.flags & NAME_IS_OF_EXEC))
		state_record_append(
			records, &(struct state_record){.type = STATE_SPACE,
							.time_ns = record->time,
							.space = {report.pid, report.parent_pid}});
}

bool found_names_read(struct found recording, uint64_t settled_ns, uint64_t until_ns,
		      struct bytes *records)
{
	struct found all = found_stream(recording, STREAM_NAMES);
	uint64_t complete_from_ns = 0;
	for (struct found ring; (ring = found_next_writer(&all)).count;) {
		struct ring_copy names = ring_mend(ring, until_ns).all;
		complete_from_ns = GREATER(complete_from_ns, names.complete_from_ns);
		for (size_t i = 0; i < names.page_count; i++) {
			struct record_walk walk = page_records(&names.pages[i]);
			for (struct record record = {0}; record_next(&walk, &record) > 0;)
				if (record.time > settled_ns)
					add_name(&record, records);
		}
	}
	/* Without a settled time, a gap would discard every name that was found. */
	bool has_gap = settled_ns && complete_from_ns > settled_ns;
	if (has_gap)
		state_record_append(records, &(struct state_record){.type = STATE_GAP,
								    .time_ns = settled_ns,
								    .gap = {complete_from_ns}});
	return has_gap;
}
