/* Puts a page together from its template, the style, a script and its data, which is JSON. */
#pragma once

#include "export.h"
#include "json.h"

struct html_template {
	const unsigned char *html, *script;
	int (*write_data)(struct export *export, struct json *json, struct error *err);
};

int html_template_write(const struct html_template *template, struct export *export,
			struct error *err);
