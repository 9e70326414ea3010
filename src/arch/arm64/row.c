#include "arm64.h"
#include "cleanup.h"

#include <elf.h>

static const char *const register_names[] = {"x0",  "x1",  "x2",  "x3",	 "x4",	"x5",  "x6",  "x7",
					     "x8",  "x9",  "x10", "x11", "x12", "x13", "x14", "x15",
					     "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23",
					     "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp"};
static const uint8_t argument_registers[] = {0, 1, 2, 3, 4, 5, 6, 7};

const struct arch arch_arm64 = {
	.name = "arm64",
	.machine = "aarch64",
	.elf_machine = EM_AARCH64,
	.library_folders = "/usr/lib/aarch64-linux-gnu:/usr/lib64:/usr/lib:/usr/local/lib",
	.register_names = register_names,
	.register_count = ARRAY_SIZE(register_names),
	.frame_register = ARM64_FRAME,
	.stack_register = ARM64_STACK,
	.argument_registers = argument_registers,
	.argument_register_count = ARRAY_SIZE(argument_registers),
	.pass_result = arm64_pass_result,
	.pass_argument = arm64_pass_argument,
	.decode = arm64_decode,
	.find_call = arm64_find_call,
	.ends_with_call = arm64_ends_with_call,
	.translate_operand = arm64_translate_operand,
	/* The kernel may be placed anywhere in the upper half of its addresses. */
	.kernel_start = 0xffff800000000000,
	.kernel_bytes = 0x7fffffffffff,
	.system_call_functions =
		(const char *const[]){"el0_svc", "do_el0_svc", "el0_svc_common",
				      "el0_svc_common.constprop.0", "invoke_syscall",
				      "invoke_syscall.constprop.0", "el0t_64_sync_handler",
				      "el0t_64_sync", NULL},
	.unique_functions = (const char *const[]){"__schedule", "schedule", "el0_svc",
						  "ret_from_fork", "el1h_64_irq", NULL},
	.interrupt_entry_prefix = "do_interrupt_handler",
};
