/* The option -o of the commands that can write a web page beside their text. */
#pragma once

#include "command.h"
#include "export.h"

/* Exits with a usage error if the path does not suit a page. Returns whether the page takes the
 * place of the text on standard output. Accepts NULL. */
bool page_output_check(const struct command *command, const char *path, bool is_json);
int page_output_write(const struct exporter *exporter, struct export *export, const char *path,
		      struct error *err);
