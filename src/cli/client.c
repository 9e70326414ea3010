#include "client.h"

#include "config_file.h"
#include "fileio.h"
#include "recorder_settings.h"

int call_recorder(const char *runtime_dir, const struct bytes *request, struct bytes *reply,
		  int *ret_fd, struct error *err)
{
	int r = control_call(runtime_dir, request, reply, ret_fd, err);
	AUTO_FREE char *configured = r == -ENOENT && !runtime_dir_chosen(runtime_dir)
					     ? config_daemon_value("runtime-dir")
					     : NULL;
	return configured ? control_call(configured, request, reply, ret_fd, err) : r;
}

bool ask_recorder(const char *runtime_dir, const char *command, const char *reason,
		  struct bytes *reply)
{
	AUTO_VALUE(bytes_clear) struct bytes request = {0};
	pairs_add(&request, "command", command);
	if (reason)
		pairs_add(&request, "reason", reason);
	struct error err;
	return call_recorder(runtime_dir, &request, reply, NULL, &err) == 0 || !report(&err);
}

int fetch_profiles(const char *runtime_dir, struct reader **ret, struct error *err)
{
	AUTO_VALUE(bytes_clear) struct bytes request = {0};
	AUTO_VALUE(bytes_clear) struct bytes reply = {0};
	AUTO_CLOSE int fd = -1;
	pairs_add(&request, "command", "profiles");
	int r = call_recorder(runtime_dir, &request, &reply, &fd, err);
	if (r == 0 && fd < 0)
		return fail(err, -EBADMSG, "the recorder sent no profiles");
	return r < 0 ? r : reader_open(fd_path(fd).text, ret, err);
}

char *service_folder(const char *runtime_dir)
{
	AUTO_VALUE(bytes_clear) struct bytes request = {0};
	AUTO_VALUE(bytes_clear) struct bytes reply = {0};
	struct error unused;
	pairs_add(&request, "command", "status");
	if (call_recorder(runtime_dir, &request, &reply, NULL, &unused) == 0 &&
	    pairs_text(&reply, "dir"))
		return strdup(pairs_text(&reply, "dir"));
	return config_daemon_value("dir") ?: strdup(DAEMON_DIR_DEFAULT);
}
