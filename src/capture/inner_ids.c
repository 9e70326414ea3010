#include "inner_ids.h"

#include "bpf_shared.h"
#include "inner_ids.skel.h"
#include "state_record.h"

struct inner_ids {
	struct inner_ids_bpf *bpf;
	struct ring_buffer *reports;
	struct bytes *records;
};

static int on_report(void *context, void *data, size_t size)
{
	(void)size;
	const struct inner_ids *ids = context;
	const struct inner_id *report = data;
	state_record_append(ids->records,
			    &(struct state_record){STATE_INNER_TID, report->time_ns,
						   .inner = {report->tid, report->inner_tid}});
	return 0;
}

struct inner_ids *inner_ids_new(void)
{
	struct inner_ids *ids = calloc(1, sizeof(*ids));
	if (!ids)
		return NULL;
	ids->bpf = inner_ids_bpf__open_and_load();
	if (ids->bpf && inner_ids_bpf__attach(ids->bpf) == 0)
		ids->reports = ring_buffer__new(bpf_map__fd(ids->bpf->maps.lb_inner_ids), on_report,
						ids, NULL);
	if (ids->reports)
		return ids;
	inner_ids_free(ids);
	return NULL;
}

void inner_ids_free(struct inner_ids *ids)
{
	if (!ids)
		return;
	ring_buffer__free(ids->reports);
	inner_ids_bpf__destroy(ids->bpf);
	free(ids);
}

void inner_ids_drain(struct inner_ids *ids, struct bytes *records)
{
	if (!ids)
		return;
	ids->records = records;
	ring_buffer__consume(ids->reports);
}
