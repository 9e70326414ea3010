#include "page_output.h"

#include <signal.h>

bool page_output_check(const struct command *command, const char *path, bool is_json)
{
	static const char *const other_endings[] = {".json", ".jsonl", ".txt", ".csv"};
	const char *ending = path ? strrchr(path, '.') : NULL;
	for (size_t i = 0; ending && i < ARRAY_SIZE(other_endings); i++)
		if (strcasecmp(ending, other_endings[i]) == 0)
			usage_error(
				command,
				"-o writes a web page, not a %s file; redirect the text or --json",
				other_endings[i]);
	bool is_result = path && strcmp(path, "-") == 0;
	if (is_json && is_result)
		usage_error(command, "--json and -o - would share standard output");
	return is_result;
}

int page_output_write(const struct exporter *exporter, struct export *export, const char *path,
		      struct error *err)
{
	signal(SIGXFSZ, SIG_IGN);
	int r = export_to(exporter, export, path, err);
	if (r == 0 && strcmp(path, "-") != 0)
		say("wrote %s", path);
	return r;
}
