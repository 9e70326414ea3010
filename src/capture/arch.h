/* All that capture knows of the processor. Both BPF programs and their loaders include this. */
#pragma once

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)

/* x86 keeps stores in order, so holding the compiler back makes a store a release. */
#define bpf_order_stores() __asm__ volatile("" ::: "memory")

/* The per-CPU variable that holds the preempt counter: by itself, or as a member. */
#define PREEMPT_COUNT_VARIABLE "__preempt_count"
#define PREEMPT_COUNT_HOLDER "pcpu_hot"
#define PREEMPT_COUNT_MEMBER "preempt_count"
/* The top bit of the counter is a flag. */
#define PREEMPT_COUNT_BITS 0x7fffffffU

/* A thread's user registers, as the kernel saves them on entry. */
struct saved_registers {
	unsigned long long values[21];
};

enum {
	REGISTER_SECOND_ARGUMENT = 13,
	REGISTER_FIRST_ARGUMENT,
	REGISTER_SYSTEM_CALL,
	REGISTER_IP,
	REGISTER_CS,
	REGISTER_SP = 19
};

/* Where DWARF's registers 0 to 16 are among them. Number 16 is the instruction pointer. */
#define DWARF_REGISTER_PLACES                                            \
	{                                                                \
		10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16 \
	}
#define registers_are_native(registers) (((registers)->values[REGISTER_CS] & 0xffff) == 0x33)
#define REGISTER_IP_MEMBER rip
#define RED_ZONE_BYTES 128
#define RETURN_POPS_BYTES 8
#define is_kernel_address(address) ((long long)(address) < 0)

/* sti and popf. After sti, one more instruction runs before an interrupt can. */
#define may_enable_interrupts(byte) ((byte) == 0xfb || (byte) == 0x9d)
#define ENABLING_REACH_BYTES 8
/* The per-CPU variable in which KVM says how long the CPU was kept from running. */
#define STEAL_TIME_VARIABLE "steal_time"
#define is_virtual_machine()                    \
	({                                      \
		unsigned a, b, c = 0, d;        \
		__get_cpuid(1, &a, &b, &c, &d); \
		c >> 31;                        \
	})

#else
#error "lookback records on x86-64 only"
#endif
