/* One page that needs nothing else: the files in page/, with the recording's data. */
#include "explain_folder.h"
#include "html_data.h"
#include "html_stories.h"
#include "html_template.h"

static const unsigned char page_html[] = {
#include "page_html.inc"
	0};
static const unsigned char page_js[] = {
#include "page_js.inc"
	0};

static int write_page(struct export *export, struct error *err)
{
	const struct parts *parts = reader_parts(export->reader);
	if (parts->all.count > 1)
		error_set(&export->remark,
			  "the page's stalls, spans and threads' states are those of %s",
			  parts->main->path);
	return html_template_write(&(struct html_template){page_html, page_js, html_data_write},
				   export, err);
}

/* A folder's newest snapshot, such as that of the exit, may have come long after its stall. */
static int write_html(struct export *export, struct error *err)
{
	const struct parts *parts = reader_parts(export->reader);
	if (parts->all.count == 1)
		return write_page(export, err);
	AUTO_VALUE(folder_findings_clear) struct folder_findings all = {0};
	int r = explain_folder(export->reader, &all, err);
	const char *path = NULL;
	vec_each(explanation, &all.merged.stalls)
		if (!path && explanation->found.is_breach && stall_is_shown(export, explanation))
			path = explanation->path;
	if (r < 0 || !path || strcmp(path, parts->main->path) == 0)
		return r < 0 ? r : write_page(export, err);

	struct export one = *export;
	AUTO(reader_free) struct reader *reader = NULL;
	one.source = path;
	if ((r = export_reopen(&one, ~0U, &reader, err)) < 0)
		return r;
	reader_mark_gaps(one.reader = reader);
	r = write_page(&one, err);
	export->events = one.events;
	error_set(&export->remark, "the page shows %s, which has the longest stall", path);
	return r;
}

const struct exporter export_html = {"html", ".html .htm ", .write = write_html};
