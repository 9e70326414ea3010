#include "html_template.h"

#include "fileio.h"

#include <sys/mman.h>

static const unsigned char page_css[] = {
#include "page_css.inc"
	0};

/* Only a "<" could end the element that holds the data, and JSON has one only within a string. */
static void output_data(struct output *out, int fd)
{
	char block[4096];
	ssize_t size;
	for (off_t offset = 0; (size = pread(fd, block, sizeof(block), offset)) > 0;
	     offset += size) {
		for (const char *at = block, *end = block + size; at < end;) {
			const char *next = memchr(at, '<', (size_t)(end - at));
			output_long(out, at, (size_t)((next ? next : end) - at));
			output_raw(out, next ? "\\u003c" : "");
			at = next ? next + 1 : end;
		}
	}
}

int html_template_write(const struct html_template *template, struct export *export,
			struct error *err)
{
	AUTO_CLOSE int fd = memfd_create("lookback-page", MFD_CLOEXEC);
	if (fd < 0)
		return fail_memory(err);
	struct output data = {.fd = fd};
	int r = template->write_data(export, &(struct json){&data}, err);
	if (output_flush(&data) < 0)
		export->out->error = data.error;
	for (const char *at = (const char *)template->html; r == 0 && *at;) {
		const char *mark = strstr(at, "/*@");
		output_long(export->out, at, mark ? (size_t)(mark - at) : strlen(at));
		if (!mark)
			break;
		if (mark[3] == 'd')
			output_data(export->out, fd);
		else
			output_raw(export->out,
				   (const char *)(mark[3] == 'c' ? page_css : template->script));
		at = strchr(mark + 1, '/') + 1;
	}
	return r;
}
