#include "unwinder.h"

extern const struct unwinder eh_frame_unwinder, signal_frame_unwinder, go_unwinder,
	runtime_unwinder, jit_unwinder, code_unwinder, frame_pointer_unwinder;

const struct unwinder *const unwinders[UNWINDERS_MAX] = {
	&eh_frame_unwinder, &signal_frame_unwinder,  &go_unwinder, &runtime_unwinder, &jit_unwinder,
	&code_unwinder,	    &frame_pointer_unwinder,
};
