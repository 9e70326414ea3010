/* The pieces are a cgroup's path, what was found for it, a name to look for, a name among the
 * kubelet's logs, and a runtime's file. */
#include "fuzz.h"

#include "container_files.h"
#include "fileio.h"
#include "formatted.h"
#include "output.h"

#include <string.h>
#include <sys/stat.h>

static void run(struct cursor input)
{
	AUTO_FREE char *path = piece_text(&input);
	AUTO_FREE char *found = piece_text(&input);
	AUTO_FREE char *wanted = piece_text(&input);
	AUTO_FREE char *log = piece_text(&input);
	AUTO_FREE char *file = piece_text(&input);
	struct cgroup_names names = cgroup_names((struct recorded_cgroup){path, found});
	struct container_text text = container_text(place_names_of(&names), true);
	place_is_called(place_names_of(&names), wanted);
	CLAIM(!*names.container.pod || place_is_called(place_names_of(&names), text.text));

	static const char *const folders[] = {"var",
					      "var/log",
					      "var/log/containers",
					      "var/log/pods",
					      "var/lib",
					      "var/lib/containers",
					      "var/lib/containers/storage",
					      "var/lib/containers/storage/vfs-containers"};
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		mkdir(folders[i], 0700);
	if (!strchr(log, '/')) {
		mkdir(formatted("var/log/containers/%s", log).text, 0700);
		mkdir(formatted("var/log/pods/%s", log).text, 0700);
	}
	scratch_write("var/lib/containers/storage/vfs-containers/containers.json", file,
		      strlen(file));
	struct container container = cgroup_names((struct recorded_cgroup){path}).container;
	*container.name = '\0';
	AUTO_CLOSE int root_fd = open(".", O_PATH | O_CLOEXEC);
	container_find_names(root_fd, path, &container);
	CLAIM(text_is_plain(container.name) && text_is_plain(container.pod) &&
	      text_is_plain(container.namespace));
}

const struct target fuzz_container = {"container", run};
