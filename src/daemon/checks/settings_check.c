#include "settings_check.h"

#include "console.h"
#include "fileio.h"
#include "metrics.h"
#include "persist_dir.h"

static int check_places(const struct recorder_config *config, struct error *err)
{
	const char *folders[] = {config->saver.dir, config->runtime_dir};
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		int r = folders[i] ? check_folder(folders[i]) : 0;
		if (r < 0)
			return fail_code(err, r, "cannot write in %s", folders[i]);
	}
	int r = config->persist_dir ? persist_dir_check(config->persist_dir, err) : 0;
	return r < 0 ? r : metrics_check(&config->metrics, err);
}

static bool fails_alike(const struct recorder_settings *whole, size_t entry_count,
			const struct error *fault)
{
	AUTO_VALUE(recorder_settings_clear) struct recorder_settings part;
	struct error err;
	return recorder_settings_make_part(&part, whole->given, whole->config.pins_rings,
					   entry_count, &err) == 0 &&
	       (check_places(&part.config, &err) < 0 ||
		capture_check(&part.config.capture, &err) < 0) &&
	       strcmp(err.message, fault->message) == 0;
}

/* The checks see only settings, so this bisects the file for the line that causes the fault. */
void settings_locate_fault(const struct recorder_settings *settings, struct error *err)
{
	size_t without = 0, with = settings->file.entries.count;
	if (!with || !fails_alike(settings, with, err) || fails_alike(settings, without, err))
		return;
	while (with - without > 1) {
		size_t middle = (without + with) / 2;
		*(fails_alike(settings, middle, err) ? &with : &without) = middle;
	}
	error_set(err, "%s:%u: %s", settings->config.path,
		  settings->file.entries.items[with - 1].line, err->message);
}

int settings_check(const struct recorder_settings *settings, struct error *err)
{
	int r = check_places(&settings->config, err);
	if (r == 0) {
		r = capture_check(&settings->config.capture, err);
		if (r == -EPERM || r == -EACCES) {
			say("note: not checked against this machine: %s", err->message);
			return 0;
		}
	}
	if (r < 0)
		settings_locate_fault(settings, err);
	return r;
}

void settings_warn(const struct recorder_config *config)
{
	const char *warning = metrics_warning(&config->metrics);
	if (warning)
		say("warning: %s", warning);
}
