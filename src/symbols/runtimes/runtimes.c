#include "live_process.h"
#include "runtime.h"

extern const struct runtime python_runtime, jvm_runtime, v8_runtime;

const struct runtime *const runtimes[] = {&jvm_runtime, &v8_runtime, &python_runtime, NULL};

enum unwind_result runtime_step(void *data, struct unwind_frame *frame)
{
	(void)data;
	const struct live_process *process = frame->copy->process;
	return process && process->runtime && process->runtime->step
		       ? process->runtime->step(process->runtime_data, frame)
		       : UNWIND_DECLINED;
}

const struct unwinder runtime_unwinder = {.kinds = CODE_ANY, .infers = true, .step = runtime_step};
