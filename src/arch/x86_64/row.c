#include "cleanup.h"
#include "x86_64.h"

#include <elf.h>

static const char *const register_names[] = {"ax", "dx", "cx",	"bx",  "si",  "di",  "bp",  "sp",
					     "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"};
static const uint8_t argument_registers[] = {5, 4, 1, 2, 8, 9};

const struct arch arch_x86_64 = {
	.name = "x86-64",
	.machine = "x86_64",
	.elf_machine = EM_X86_64,
	.library_folders = "/usr/lib/x86_64-linux-gnu:/usr/lib64:/usr/lib:/usr/local/lib",
	.register_names = register_names,
	.register_count = ARRAY_SIZE(register_names),
	.frame_register = 6,
	.stack_register = 7,
	.argument_registers = argument_registers,
	.argument_register_count = ARRAY_SIZE(argument_registers),
	.call_pushes_bytes = 8,
	.pass_result = x86_64_pass_result,
	.pass_argument = x86_64_pass_argument,
	.decode = x86_64_decode,
	.find_call = x86_64_find_call,
	.ends_with_call = x86_64_ends_with_call,
	.translate_operand = x86_64_translate_operand,
	.kernel_start = 0xffffffff80000000,
	.kernel_bytes = 1 << 30,
	.system_call_functions = (const char *const[]){"do_syscall_64", "x64_sys_call",
						       "entry_SYSCALL_64_after_hwframe", NULL},
	.unique_functions =
		(const char *const[]){"__schedule", "schedule", "do_syscall_64", "ret_from_fork",
				      "asm_sysvec_apic_timer_interrupt", NULL},
	.interrupt_entry_prefix = "asm_",
};
