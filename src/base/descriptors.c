#include "descriptors.h"

#include "vec.h"

#include <sys/eventfd.h>
#include <sys/resource.h>

#define LEAST_DESCRIPTORS 32

int descriptors_prepare(struct error *err)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
	return descriptors_require(LEAST_DESCRIPTORS, err);
}

int descriptors_require(unsigned count, struct error *err)
{
	AUTO_VEC VEC(int) opened = {0};
	int r = 0;
	while (r == 0 && opened.count < count) {
		int fd = eventfd(0, EFD_CLOEXEC);
		r = fd < 0 ? negative_errno() : vec_push(&opened, fd) ? 0 : -ENOMEM;
		if (r < 0)
			close_fd(&fd);
	}
	vec_each(fd, &opened)
		close(*fd);
	return is_descriptor_shortage(r) ? fail_code(err, r, "too few file descriptors are left")
					 : 0;
}
