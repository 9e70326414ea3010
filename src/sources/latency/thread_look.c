#include "thread_look.h"

#include "scheduler.skel.h"

#include <bpf/bpf.h>

bool look_at_thread(const struct latency *latency, uint32_t tid, struct thread_look *ret)
{
	union bpf_iter_link_info which = {.task.tid = tid};
	LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &which,
		    .iter_info_len = sizeof(which));
	AUTO_CLOSE int link = tid ? bpf_link_create(bpf_program__fd(latency->bpf->progs.lb_look_at),
						    0, BPF_TRACE_ITER, &options)
				  : -1;
	AUTO_CLOSE int thread = link < 0 ? -1 : bpf_iter_create(link);
	ssize_t bytes =
		thread < 0 ? 0 : read(thread, ret, offsetof(struct thread_look, frame_count));
	if (bytes < (ssize_t)offsetof(struct thread_look, frames))
		return false;
	ret->frame_count =
		((size_t)bytes - offsetof(struct thread_look, frames)) / sizeof(*ret->frames);
	return true;
}
